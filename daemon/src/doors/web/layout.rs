//! What every page has, and the small pieces that many do.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use ws_shared::problem::Problem;
use ws_shared::proto::{Actor, Change, Note};
use ws_shared::text::{count, one_line};
use ws_shared::time;

use super::session::Person;
use crate::doors::failure::{self, HttpFailure};

pub type Page = Html<String>;

pub fn page(title: &str, person: Option<&Person>, content: Markup) -> Page {
    Html(
        html! {
         (DOCTYPE)
         html lang="en" {
          head {
           meta charset="utf-8";
           meta name="viewport" content="width=device-width, initial-scale=1";
           meta name="color-scheme" content="light dark";
           title { (one_line(title)) " · Workspaces" }
           link rel="stylesheet" href="/style.css";
           link rel="icon" href="/icon.svg";
          }
          body {
           a .skip href="#content" { "Skip to the content" }
           header .top {
            a .brand href="/" { img src="/icon.svg" alt="" width="22" height="22"; "Workspaces" }
            @if let Some(person) = person {
             form method="post" action="/sign-out" {
              span .quiet { (person.user) }
              (person.csrf_field())
              button .plain { "Sign out" }
             }
            }
           }
           main #content { (content) }
          }
         }
        }
        .into_string(),
    )
}

/// The server's messages are written for a terminal: in lower case, and with commands in backticks.
pub fn sentence(message: &str) -> Markup {
    let mut text = one_line(message).into_owned();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    html! { @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } "." }
}

pub fn notice(problem: &Problem) -> Markup {
    html! { p .notice.bad role="alert" { strong { (sentence(&problem.message)) } " " (sentence(&problem.hint)) } }
}

pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { div .empty { h2 { (title) } p .quiet { (advice) } } }
}

pub fn author(actor: &Actor) -> Markup {
    html! { span .author { @if actor.agent.is_empty() { strong { (actor.user) } } @else { strong { (actor.agent) } " " span .tag.agent { "agent" } " for " (actor.user) } } }
}

pub fn tags(change: &Change) -> Markup {
    html! { @for name in &change.tags { " " span .tag title="A tag" { (name) } } }
}

/// What came of the change's edits, where that was not simply that they were saved.
pub fn notes(change: &Change, is_shown: impl Fn(&Note) -> bool) -> Markup {
    let told = change.notes.iter().filter(|one| is_shown(one));
    let texts = told.filter_map(|one| one.describe(&change.party(), |name| format!("‘{}’", one_line(name))));
    html! { @for text in texts { p .notice.warn { (text) } } }
}

pub fn when(moment: u64) -> Markup {
    let (minutes, exact) = (time::now().saturating_sub(moment) as usize / 60_000, time::rfc3339(moment));
    let text = match minutes {
        0 => "just now".into(),
        1..60 => count(minutes, "minute") + " ago",
        60..1440 => count(minutes / 60, "hour") + " ago",
        _ => exact[..16].replace('T', " ") + " UTC",
    };
    html! { time datetime=(exact) title=(exact) { (text) } }
}

/// Links to the pages before and after, where there are any.
pub fn pager(previous: Option<(&str, String)>, next: Option<(&str, String)>) -> Markup {
    html! { @if previous.is_some() || next.is_some() {
     nav .pager aria-label="Pages" {
      @if let Some((label, url)) = previous { a .button rel="prev" href=(url) { "← " (label) } }
      @if let Some((label, url)) = next { a .button rel="next" href=(url) { (label) " →" } }
     }
    } }
}

/// For a list that is cut into pages of `size`, counted from 1. `url` ends where the number goes.
pub fn paged<'a, T>(all: &'a [T], size: usize, page: usize, url: &str) -> (&'a [T], Markup) {
    let pages = all.len().div_ceil(size).max(1);
    let page = page.clamp(1, pages);
    let links = pager(
        (page > 1).then(|| ("Previous", format!("{url}{}", page - 1))),
        (page < pages).then(|| ("Next", format!("{url}{}", page + 1))),
    );
    (
        all.chunks(size).nth(page - 1).unwrap_or_default(),
        html! { (links) @if pages > 1 { p .quiet.centered { "Page " (page) " of " (pages) } } },
    )
}

pub struct Failure(pub Problem);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(failure::problem(error.into()))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let content = html! { section .narrow { h1 { "That did not work" } (notice(&self.0)) p { "Go back, or " a href="/" { "to your projects" } "." } } };
        (HttpFailure(self.0).into_response().status(), page("Error", None, content)).into_response()
    }
}
