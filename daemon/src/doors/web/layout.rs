//! What every page has, and the small pieces that many do.

use std::ops::Range;

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};
use ws_shared::proto::{Actor, Change, Note, PathChange, op};
use ws_shared::text::{count, one_line};
use ws_shared::time;

use super::lobby::session::Person;
use super::page_request::with;

pub const MOST_LISTED: usize = 20;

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
           script type="module" src="/page.js" {}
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
    if text.is_empty() {
        return html! {};
    }
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    html! { @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } "." }
}

/// The first lines of a list, and how many more it has.
pub fn some_of(lines: Vec<Markup>) -> Markup {
    html! { ul .paths { @for line in lines.iter().take(MOST_LISTED) { li { (line) } } @if lines.len() > MOST_LISTED { li .quiet { "and " (lines.len() - MOST_LISTED) " more" } } } }
}

pub fn path_label(one: &PathChange) -> Markup {
    let (class, verb) = match one.op.as_str() {
        op::ADD => ("add", "added"),
        op::DELETE => ("delete", "deleted"),
        op::MOVE => ("move", "moved"),
        _ => ("modify", "edited"),
    };
    html! { span .op.(class) { (verb) } " " code { @if !one.from.is_empty() { (one_line(&one.from)) " → " } (one_line(&one.path)) } }
}

pub fn to_copy(label: &str, text: &str) -> Markup {
    html! { div .to-copy { input readonly value=(text) aria-label=(label); button type="button" data-copy data-with-script hidden { "Copy" } } }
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

/// The script makes it local.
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

/// The part of a list that is on a page of `size`, counted from 1, and the links to the others.
pub fn paged(all: usize, size: usize, page: usize, url: &str) -> (Range<usize>, Markup) {
    let pages = all.div_ceil(size).max(1);
    let page = page.clamp(1, pages);
    let links = pager(
        (page > 1).then(|| ("Previous", with(url, "page", page - 1))),
        (page < pages).then(|| ("Next", with(url, "page", page + 1))),
    );
    (
        (page - 1) * size..all.min(page * size),
        html! { (links) @if pages > 1 { p .quiet.centered { "Page " (page) " of " (pages) } } },
    )
}
