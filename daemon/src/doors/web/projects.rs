use std::sync::Arc;

use axum::extract::{Query, State};
use maud::html;
use serde::Deserialize;
use ws_shared::settings::rounded_size;
use ws_shared::text::{count, one_line};

use super::Lobby;
use super::layout::{self, Failure, Page};
use super::session::SignedIn;

#[derive(Deserialize)]
pub struct Position {
    after: Option<String>,
}

pub async fn page(
    State(lobby): State<Arc<Lobby>>,
    SignedIn(person, token): SignedIn,
    Query(position): Query<Position>,
) -> Result<Page, Failure> {
    let (records, next) = lobby.control.projects_after(&token, position.after.as_deref()).await?;
    let mut projects = Vec::new();
    for record in records {
        let last = lobby.control.last_change(&record).await?;
        projects.push((record.project.value, record.head.usage.unwrap_or_default(), last));
    }
    Ok(layout::page(
        "Projects",
        Some(&person),
        html! {
         h1 { "Projects" }
         @if projects.is_empty() {
          (layout::empty("No projects yet", html! { "An admin makes one with " code { "wsctl project create NAME" } ", and gives you a token for it." }))
         }
         ul .cards {
          @for (project, usage, last) in &projects {
           li { a .card href={ "/p/" (project.name) } {
            h2 { (project.name) @if project.kind != "project" { " " span .tag { (project.kind) } } }
            p .quiet { (count(usage.files as usize, "file")) " · " (rounded_size(usage.inline_bytes + usage.lfs_bytes)) }
            @if let Some(change) = last {
             p .clipped { (one_line(change.subject())) }
             p .quiet { (layout::author(&change.actor())) " · " (layout::when(change.time)) }
            } @else { p .quiet { "Nothing here yet" } }
           } }
          }
         }
         (layout::pager(position.after.map(|_| ("First", "/".into())), next.map(|name| ("Next", format!("/?after={name}")))))
        },
    ))
}
