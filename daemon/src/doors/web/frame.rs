//! What is around each page of a project: its name, the search box and the tabs.

use maud::{Markup, html};

use super::layout::{self, Page};
use super::lobby::session::Person;
use crate::access::ticket::Ticket;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tab {
    #[default]
    None,
    Files,
    History,
    Conflicts,
    Merge,
    People,
}

#[derive(Default)]
pub struct Frame<'a> {
    pub project: &'a str,
    pub tab: Tab,
    /// Unless it is the usual one.
    pub kind: Option<&'a str>,
    pub is_read_only: bool,
    pub is_admin: bool,
    pub is_fork: bool,
    pub has_news: bool,
    pub conflicts: usize,
    pub query: &'a str,
}

impl<'a> Frame<'a> {
    pub fn of(ticket: &'a Ticket, tab: Tab) -> Self {
        let (is_read_only, is_fork) = (ticket.require_write().is_err(), ticket.in_source.is_some());
        Self { project: &ticket.project, tab, is_read_only, is_admin: ticket.is_admin, is_fork, ..Self::default() }
    }

    pub fn around(&self, title: &str, person: Option<&Person>, content: Markup) -> Page {
        let url = |view: &str| format!("/p/{}/{view}", self.project);
        let link = |tab, url: String, label: Markup| html! { a href=(url) aria-current=[(self.tab == tab).then_some("page")] { (label) } };
        let title = if title.is_empty() { self.project.to_owned() } else { format!("{title} · {}", self.project) };
        layout::page(
            &title,
            person,
            html! {
             header .project data-pulse-url=(url("pulse")) {
              div .row {
               h1 { (self.project) @if let Some(kind) = self.kind { " " span .tag { (kind) } } @if self.is_read_only { " " span .tag { "read-only" } } }
               form .search role="search" action=(url("search")) {
                input type="search" name="q" value=(self.query) aria-label="Search names and content" placeholder="Search names and content" required;
               }
              }
              nav .tabs aria-label="Project" data-live="tabs" {
               (link(Tab::Files, url("files"), html! { "Files" }))
               (link(Tab::History, url("history"), html! { "Timeline" @if self.has_news { " " span .dot role="img" aria-label="has new changes" {} } }))
               (link(Tab::Conflicts, url("conflicts"), html! { "Conflicts" @if self.conflicts > 0 { " " span .tag.warn { (self.conflicts) } } }))
               @if self.is_fork { (link(Tab::Merge, url("merge"), html! { "Merge" })) }
               @if self.is_admin { (link(Tab::People, format!("/people/{}", self.project), html! { "People" })) }
              }
             }
             (content)
            },
        )
    }
}
