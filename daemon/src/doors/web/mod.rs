//! The web page. It is rendered here, and works without script; `page.js` only makes it more pleasant.

mod change;
mod conflicts;
mod download;
mod editor;
mod failure;
mod folder;
mod fork;
mod form;
mod frame;
mod guard;
mod layout;
mod lobby;
mod organize;
mod page_request;
mod picks;
mod presence;
mod search;
mod show;
mod tags;
mod timeline;
mod undo;
mod upload;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware;
use axum::routing::{MethodRouter, any, get, post};

use crate::access::signer::Signer;
use crate::project::Replica;
pub use failure::refusal;
pub use lobby::session::{ask_to_sign_in, signed_in_token};
pub use lobby::{Lobby, routes as lobby_routes};

/// An edited text of 1 MiB, every byte of it percent-encoded, and then some.
const MAX_FORM_BYTES: usize = 16 << 20;

/// The pages of one project, which a replica serves.
pub struct Web {
    signer: Signer,
    replica: Arc<Replica>,
}

pub fn project_routes(replica: Arc<Replica>, signer: Signer) -> Router {
    let with_path: [(&str, MethodRouter<Arc<Web>>); 16] = [
        ("files", get(folder::browse)),
        ("raw", get(download::file)),
        ("zip", get(download::zip)),
        ("search", get(search::page)),
        ("history", get(timeline::page)),
        ("conflicts", get(conflicts::page)),
        ("new", get(editor::new_page).post(editor::create)),
        ("edit", get(editor::page).post(editor::save)),
        ("upload", post(upload::receive).layer(DefaultBodyLimit::disable())),
        ("check-upload", post(upload::check)),
        ("new-folder", post(organize::make_folder)),
        ("move", get(organize::move_page).post(organize::move_them)),
        ("delete", get(organize::delete_page).post(organize::delete)),
        ("restore", get(undo::restore_page).post(undo::restore)),
        ("keep", post(conflicts::keep)),
        ("combine", get(conflicts::combine_page).post(conflicts::combine)),
    ];
    let mut router = Router::new()
        .route("/p/{project}", get(folder::browse))
        .route("/p/{project}/", get(folder::browse))
        .route("/p/{project}/changes/{number}", get(change::page).post(undo::revert_at_once))
        .route("/p/{project}/session", get(change::session_page))
        .route("/p/{project}/undo", get(undo::revert_page).post(undo::revert))
        .route("/p/{project}/seen", post(timeline::mark_seen))
        .route("/p/{project}/tags", post(tags::create))
        .route("/p/{project}/merge", get(fork::page).post(fork::merge))
        .route("/p/{project}/pulse", get(presence::pulse))
        .route("/p/{project}/{*unknown}", any(failure::no_such_page));
    for (view, handlers) in with_path {
        router = router
            .route(&format!("/p/{{project}}/{view}"), handlers.clone())
            .route(&format!("/p/{{project}}/{view}/"), handlers.clone())
            .route(&format!("/p/{{project}}/{view}/{{*path}}"), handlers);
    }
    let web = Arc::new(Web { signer, replica });
    router
        .route_layer(middleware::from_fn_with_state(web.clone(), failure::show_in_project))
        .route_layer(middleware::from_fn(guard::guard))
        .route_layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(web)
}
