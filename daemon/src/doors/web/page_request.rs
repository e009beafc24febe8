//! The project and path that a request is about, and the frame around its pages.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use ws_shared::change_name::ChangeName;
use ws_shared::git::ObjectId;
use ws_shared::problem::Problem;
use ws_shared::proto::note;
use ws_shared::text::one_line;

use super::Web;
use super::layout::{self, Failure, Page};
use super::session::Person;
use crate::access::ticket::Ticket;
use crate::doors::credentials::ticket_of;
use crate::project::read::files::LargeFiles;
pub use crate::project::read::files::parse_path;
use crate::storage::database::{ProjectRecord, Visitor};
use crate::storage::git::repository::ObjectReader;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn encoded(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The change whose files to show, if not the head.
    #[serde(skip)]
    pub at: Option<u64>,
    #[serde(rename = "at")]
    named_at: Option<ChangeName>,
    pub q: String,
    pub page: usize,
    pub before: u64,
    /// The timeline's mark as it was on its first page.
    pub seen: Option<u64>,
    /// Show Markdown as it is written.
    pub source: bool,
    /// The change that a form just made; 0 for none.
    saved: Option<u64>,
}

pub struct PageRequest {
    pub web: Arc<Web>,
    pub person: Person,
    pub ticket: Ticket,
    pub record: ProjectRecord,
    /// Empty for the root.
    pub path: String,
    pub options: Options,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Files,
    History,
    Conflicts,
}

impl FromRequestParts<Arc<Web>> for PageRequest {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<Web>) -> Result<Self, Response> {
        let request = async {
            let wrong =
                |why: String| Problem::invalid(format!("that is not a page's address: {why}"), "check the link");
            let Path(mut names) = Path::<HashMap<String, String>>::from_request_parts(parts, web)
                .await
                .map_err(|error| wrong(error.body_text()))?;
            let Query(mut options) =
                Query::<Options>::try_from_uri(&parts.uri).map_err(|error| wrong(error.body_text()))?;
            let ticket = ticket_of(&web.signer, &parts.headers)?;
            let person = Person::of(&web.signer, &parts.headers, &ticket.actor.user)?;
            let record = web.replica.readable(&ticket.project_id).await?;
            options.at = web.replica.number_if_given(&ticket.project_id, options.named_at.take()).await?;
            let path = names.remove("path").unwrap_or_default().trim_end_matches('/').to_owned();
            if !path.is_empty() {
                parse_path(&path)?;
            }
            Ok::<_, Failure>(Self { web: web.clone(), person, ticket, record, path, options })
        };
        request.await.map_err(IntoResponse::into_response)
    }
}

impl PageRequest {
    pub fn url(&self, view: &str, path: &str) -> String {
        format!("/p/{}/{view}{}{}", self.ticket.project, if path.is_empty() { "" } else { "/" }, encoded(path))
    }

    /// It stays at the change that this page shows.
    pub fn url_here(&self, view: &str, path: &str) -> String {
        self.url(view, path) + &self.options.at.map(|at| format!("?at={at}")).unwrap_or_default()
    }

    pub fn change_url(&self, number: u64) -> String {
        self.url("changes", &number.to_string())
    }

    pub fn inside(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) }
    }

    pub fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub fn at(&self) -> u64 {
        self.options.at.unwrap_or(self.record.head.change)
    }

    pub fn may_write(&self) -> bool {
        self.ticket.require_write().is_ok()
    }

    /// Whether the page shows the files as they are, to someone who may change them.
    pub fn is_editable(&self) -> bool {
        self.may_write() && self.options.at.is_none()
    }

    pub async fn tree(&self, at: u64) -> Result<ObjectId> {
        Ok(self.web.replica.trees_at(&self.record, &[at]).await?[0])
    }

    pub async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ObjectReader, &mut LargeFiles) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.web.replica.with_files(&self.ticket.project_id, work).await
    }

    pub fn visitor(&self) -> Visitor {
        Visitor::Browser(self.ticket.actor.clone())
    }

    /// What a form needs: the session's secret, and the change that it builds on.
    pub fn fields(&self, at: u64) -> Markup {
        html! { (self.person.csrf_field()) input type="hidden" name="at" value=(at); }
    }

    /// A button that posts at once.
    pub fn action(&self, url: &str, at: u64, label: &str) -> Markup {
        html! { form method="post" action=(url) { (self.fields(at)) button { (label) } } }
    }

    pub fn crumbs(&self, view: &str) -> Markup {
        let folders = self.path.match_indices('/').map(|(end, _)| &self.path[..end]);
        let name = |path: &str| one_line(path.rsplit('/').next().unwrap_or(path)).into_owned();
        html! { nav .crumbs aria-label="Path" {
         @if self.path.is_empty() { strong { "All files" } } @else {
          a href=(self.url_here(view, "")) { "All files" }
          @for folder in folders { span { "/" } a href=(self.url_here(view, folder)) { (name(folder)) } }
          span { "/" } strong { (name(&self.path)) }
         }
        } }
    }

    pub async fn page(&self, tab: Tab, title: &str, content: Markup) -> Result<Page, Failure> {
        let (project, replica) = (&self.record.project, &self.web.replica);
        let has_news =
            replica.last_visit(&project.id, &self.visitor()).await?.is_some_and(|seen| seen < self.record.head.change);
        let (conflicts, saved) = (replica.conflict_copies(&self.record).await?.len(), self.saved().await?);
        let link = |own, view, label: Markup| html! { a href=(self.url(view, "")) aria-current=[(tab == own).then_some("page")] { (label) } };
        let title = if title.is_empty() { project.name.clone() } else { format!("{title} · {}", project.name) };
        Ok(layout::page(
            &title,
            Some(&self.person),
            html! {
             header .project {
              h1 { (project.name) @if project.kind != "project" { " " span .tag { (project.kind) } } @if !self.may_write() { " " span .tag { "read-only" } } }
              form role="search" action=(self.url("search", "")) {
               input type="search" name="q" value=(self.options.q) aria-label="Search this project" placeholder="Search" required;
              }
              nav .tabs aria-label="Project" {
               (link(Tab::Files, "files", html! { "Files" }))
               (link(Tab::History, "history", html! { "Timeline" @if has_news { " " span .dot role="img" aria-label="has new changes" {} } }))
               (link(Tab::Conflicts, "conflicts", html! { "Conflicts" @if conflicts > 0 { " " span .tag.warn { (conflicts) } } }))
              }
             }
             (saved)
             (content)
            },
        ))
    }

    async fn saved(&self) -> Result<Markup> {
        let Some(number) = self.options.saved else { return Ok(html! {}) };
        let Some(change) = self.web.replica.find_change(&self.ticket.project_id, number).await? else {
            return Ok(html! { p .notice role="status" { "Nothing needed to change." } });
        };
        let copies: Vec<_> = change.notes.iter().filter(|one| one.kind == note::CONFLICT).collect();
        Ok(html! {
         p .notice.good role="status" { "Saved as " a href=(self.change_url(number)) { "change " (number) } "." }
         (layout::notes(&change, |one| one.kind != note::CONFLICT))
         @for one in copies {
          p .notice.warn { "Your edit could not be merged into " code { (one_line(&one.path)) } ", so it is kept beside it. " a href=(self.url("conflicts", "")) { "Compare the two" } "." }
         }
        })
    }
}
