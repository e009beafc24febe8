//! Accepting an invitation. Opening its link does not spend it, as chat programs open links by themselves.

use std::sync::Arc;

use axum::Form;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use maud::html;
use ws_shared::problem::Problem;
use ws_shared::proto::role;
use ws_shared::random;

use super::{Lobby, Named};
use crate::doors::web::failure::Failure;
use crate::doors::web::layout::{self, Page};

const ATTEMPT_BYTES: usize = 16;

pub async fn page(State(lobby): State<Arc<Lobby>>, Path(code): Path<String>) -> Result<Page, Failure> {
    let invitation = lobby.control.open_invitation(&code).await?;
    let rights = if invitation.grant.role == role::WRITE { "read and change" } else { "read" };
    Ok(layout::page(
        "Invitation",
        None,
        html! { section .narrow {
         h1 { "Join " (invitation.grant.project) }
         p { strong { (invitation.inviter) } " invites you, as " strong { (invitation.user) } ", to " (rights) " its files." }
         form .stack method="post" { input type="hidden" name="attempt" value=(random::hex::<ATTEMPT_BYTES>()?); button .primary autofocus { "Accept" } }
         p .quiet { "This link works once." }
        } },
    ))
}

pub async fn accept(
    State(lobby): State<Arc<Lobby>>,
    Path(code): Path<String>,
    headers: HeaderMap,
    Form(given): Form<Named>,
) -> Result<Response, Failure> {
    if given.attempt.len() != 2 * ATTEMPT_BYTES {
        return Err(Problem::invalid("that form is not valid", "open the invitation's link again").into());
    }
    let created = lobby.control.accept_invitation(&code, &given.attempt).await?;
    let token = created.token.unwrap_or_default();
    let project = token.grants.first().map(|grant| grant.project.clone()).unwrap_or_default();
    let (person, cookie) = lobby.start_session(&headers, token).await?;
    let content = html! { section .narrow {
     h1 { "Welcome, " (person.user) }
     p { "This token is your password, for signing in again or on another device. Keep it now: it is not shown again." }
     (layout::to_copy("Your token", &created.secret))
     p { a .button.primary href={ "/p/" (project) } { "Open " (project) } }
    } };
    Ok((cookie, layout::page("Welcome", Some(&person), content)).into_response())
}
