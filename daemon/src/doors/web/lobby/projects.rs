use std::sync::Arc;

use axum::Form;
use axum::extract::{Query, State};
use axum::response::Redirect;
use maud::html;
use serde::Deserialize;
use ws_shared::proto::Project;
use ws_shared::settings::rounded_size;
use ws_shared::text::{count, one_line};
use ws_shared::time;

use super::session::SignedIn;
use super::{Lobby, Named};
use crate::doors::web::failure::Failure;
use crate::doors::web::layout::{self, Page};

/// In milliseconds. An empty project this new was made by the first click of two.
const JUST_MADE: u64 = 10_000;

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
         div .row {
          h1 { "Projects" }
          @if let Some(prefix) = token.admin_scope() { details .menu #new-project name="menu" {
           summary .button.primary { "New project" }
           form .stack method="post" action="/projects" {
            (person.csrf_field())
            label for="name" { "Its name" }
            input #name name="name" value=(prefix) required pattern="[A-Za-z0-9][A-Za-z0-9._\\-]*" title="Letters, digits, dots and dashes, and no spaces" placeholder="market-study";
            button .primary { "Create" }
           }
          } }
         }
         @if projects.is_empty() {
          (layout::empty("No projects yet", html! { (if token.admin_scope().is_some() { "Make the first one with the button above." } else { "Ask an admin to invite you to one." }) }))
         }
         ul .cards {
          @for (project, usage, last) in &projects {
           li { a .card href={ "/p/" (project.name) } {
            h2 { (project.name) @if project.kind != "project" { " " span .tag { (project.kind) } } @if let Some(origin) = &project.forked_from { " " span .tag { "fork of " (origin.project) } } }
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

pub async fn create(
    State(lobby): State<Arc<Lobby>>,
    SignedIn(person, token): SignedIn,
    Form(given): Form<Named>,
) -> Result<Redirect, Failure> {
    person.check_csrf(&given.csrf)?;
    let name = given.name.trim();
    if let Err(error) = lobby.control.create_project(&token, Project { name: name.into(), ..Project::default() }).await
    {
        let found = lobby.control.reach(&token, name).await.ok().filter(|_| token.administers(name));
        found
            .filter(|(own, _)| own.head.change == 0 && time::now().saturating_sub(own.project.created) < JUST_MADE)
            .ok_or(error)?;
    }
    Ok(Redirect::to(&format!("/p/{name}")))
}
