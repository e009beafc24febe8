//! The project and path that a request is about, and the links from its page.

use std::collections::{BTreeSet, HashMap};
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
use ws_shared::git::tree::Node;
use ws_shared::problem::Problem;
use ws_shared::proto::note;
use ws_shared::text::{count, one_line};

use super::Web;
use super::failure::Failure;
use super::folder::Column;
use super::frame::{Frame, Tab};
use super::layout::{self, Page};
use super::lobby::session::Person;
use super::picks;
use crate::access::ticket::Ticket;
use crate::doors::credentials::ticket_of;
use crate::project::read::conflicts::set_aside;
pub use crate::project::read::files::parse_path;
use crate::project::read::files::{self, LargeFiles};
use crate::storage::database::ProjectRecord;
use crate::storage::git::repository::ObjectReader;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn encoded(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// The URL with another value for one key of its query.
pub fn with(url: &str, key: &str, value: impl ToString) -> String {
    let (start, query) = url.split_once('?').unwrap_or((url, ""));
    let others = query.split('&').filter(|pair| !pair.is_empty() && pair.split('=').next() != Some(key));
    format!("{start}?{}{key}={}", String::from_iter(others.flat_map(|pair| [pair, "&"])), encoded(&value.to_string()))
}

/// What a query may say, on any page.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The change whose files to show, if not the head.
    #[serde(skip)]
    pub at: Option<u64>,
    #[serde(rename = "at")]
    pub named_at: Option<ChangeName>,
    pub page: usize,
    pub sort: Column,
    pub reverse: bool,
    /// It comes from a folder's form, so it is about what is picked there, even if that is nothing.
    pub picking: bool,
    pub q: String,
    /// Show a file as it is written, or let the browser show a PDF.
    pub source: bool,
    pub inline: bool,
    /// The timeline's filters.
    pub before: u64,
    pub user: String,
    pub agent: String,
    pub session: String,
    pub path: String,
    /// The editor's: the change that it started from, and its draft.
    pub base: Option<u64>,
    pub draft: Option<String>,
    /// What a preview is of.
    pub change: Option<u64>,
    pub exact: bool,
    pub rename: bool,
    pub to: Option<String>,
    /// A form was not done, as what it showed had changed.
    changed: bool,
    /// The change that a form just made, or 0 for none, and how many files it could not undo.
    saved: Option<u64>,
    left: usize,
    /// What it deleted has files that it did not show.
    kept: bool,
}

pub struct PageRequest {
    pub web: Arc<Web>,
    pub person: Person,
    pub ticket: Ticket,
    pub record: ProjectRecord,
    /// Empty for the root.
    pub path: String,
    pub options: Options,
    /// Names in the folder at `path`. See `picks`.
    pub picked: Vec<String>,
    /// Its URL from the path on, without what only tells of the last form.
    pub address: String,
}

impl FromRequestParts<Arc<Web>> for PageRequest {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<Web>) -> Result<Self, Response> {
        let request = async {
            let wrong = || Problem::invalid("that is not a page's address", "check the link");
            let Path(mut names) =
                Path::<HashMap<String, String>>::from_request_parts(parts, web).await.map_err(|_| wrong())?;
            let Query(mut options) = Query::<Options>::try_from_uri(&parts.uri).map_err(|_| wrong())?;
            let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(&parts.uri).map_err(|_| wrong())?;
            let picks = Vec::from_iter(pairs.into_iter().filter(|(key, _)| key == "pick").map(|(_, pick)| pick));
            let address = parts
                .uri
                .path_and_query()
                .map_or("", |own| own.as_str())
                .replace("&changed=true", "")
                .replace("?changed=true", "");
            let ticket = ticket_of(&web.signer, &parts.headers)?;
            let person = Person::of(&web.signer, &parts.headers, &ticket.actor.user)?;
            let record = web.replica.readable(&ticket.project_id).await?;
            options.at = web.replica.number_if_given(&ticket.project_id, options.named_at.clone()).await?;
            let path = names.remove("path").unwrap_or_default().trim_end_matches('/').to_owned();
            if !path.is_empty() {
                parse_path(&path)?;
            }
            let request = Self { web: web.clone(), person, ticket, record, path, options, picked: Vec::new(), address };
            Ok::<_, Failure>(Self { picked: picks::names(&request, picks).await?, ..request })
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

    /// With the order of the folder's list.
    pub fn sorted(&self, url: String) -> String {
        let Options { sort, reverse, .. } = self.options;
        if sort == Column::Name && !reverse { url } else { with(&with(&url, "sort", sort.key()), "reverse", reverse) }
    }

    /// With its page too, so that an action comes back to the same place.
    pub fn in_place(&self, url: String) -> String {
        self.sorted(if self.options.page > 1 { with(&url, "page", self.options.page) } else { url })
    }

    /// The same, for a form that makes the query.
    pub fn place_fields(&self) -> Markup {
        let Options { sort, reverse, page, at, .. } = self.options;
        let fields = [
            ("picking", true.to_string()),
            ("sort", sort.key().into()),
            ("reverse", reverse.to_string()),
            ("page", page.to_string()),
        ];
        html! { @for (name, value) in fields.into_iter().chain(at.map(|at| ("at", at.to_string()))) { input type="hidden" name=(name) value=(value); } }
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

    pub fn head(&self) -> u64 {
        self.record.head.change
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

    pub async fn find(&self, at: u64, path: &str) -> Result<Node> {
        let (tree, path) = (self.tree(at).await?, path.to_owned());
        self.with_files(move |objects, _| files::find(objects, tree, &path, at)).await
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
        let copies = replica.conflict_copies(&self.ticket, &self.record).await?;
        let frame = Frame {
            kind: Some(project.kind.as_str()).filter(|kind| *kind != ws_shared::settings::PROJECT),
            has_news: replica.has_unseen(&self.record, &self.ticket.actor).await?,
            conflicts: BTreeSet::from_iter(copies.iter().map(set_aside)).len(),
            query: &self.options.q,
            ..Frame::of(&self.ticket, tab)
        };
        Ok(frame.around(
            title,
            Some(&self.person),
            html! { div .outcome data-head=(self.head()) { (self.outcome().await?) } (content) },
        ))
    }

    /// Of the form that led here.
    async fn outcome(&self) -> Result<Markup> {
        let number = match self.options.saved {
            _ if self.options.changed => {
                return Ok(
                    html! { p .notice.bad role="alert" { "Nothing was changed, as someone changed this while you were looking. This is how it is now." } },
                );
            }
            Some(0) => return Ok(html! { p .notice role="status" { "Nothing needed to change." } }),
            Some(number) => number,
            None => return Ok(html! {}),
        };
        let change = self.web.replica.find_change(&self.ticket.project_id, number).await?;
        let Some(change) = change.filter(|change| change.actor() == self.ticket.actor) else { return Ok(html! {}) };
        let copies: Vec<_> = change.notes.iter().filter(|one| one.kind == note::CONFLICT).collect();
        Ok(html! {
         p .notice.good role="status" { "Saved as " a href=(self.change_url(number)) { "change " (number) } "." }
         @if self.options.left > 0 { p .notice.warn { (count(self.options.left, "file")) " could not be undone, and stayed as is." } }
         @if self.options.kept { p .notice.warn { "Files that someone added meanwhile were not deleted." } }
         (layout::notes(&change, |one| one.kind != note::CONFLICT))
         @for one in copies {
          p .notice.warn { "Your edit could not be merged into " code { (one_line(&one.path)) } ", so it is kept beside it. " a href=(self.url("conflicts", "")) { "Compare the two" } "." }
         }
        })
    }
}
