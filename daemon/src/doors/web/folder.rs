//! A folder's entries, and the frame around a file.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};
use serde::Deserialize;
use ws_shared::attributes;
use ws_shared::git::tree::{Node, Tree};
use ws_shared::git::{ObjectId, Version};
use ws_shared::proto::Change;
use ws_shared::settings::rounded_size;
use ws_shared::text::{count, one_line};

use super::failure::Failure;
use super::frame::Tab;
use super::layout::{self, Page};
use super::organize::PLACEHOLDER;
use super::page_request::{PageRequest, parse_path, with};
use super::picks::pick;
use super::show::{self, markdown};
use super::upload;
use crate::project::read::conflicts::set_aside;
use crate::project::read::files;

const PER_PAGE: usize = 200;

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Column {
    #[default]
    Name,
    Changed,
    Size,
}

impl Column {
    pub fn key(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Changed => "changed",
            Self::Size => "size",
        }
    }
}

struct Entry {
    name: String,
    /// None for a folder.
    file: Option<Version>,
    size: Option<u64>,
    change: Option<u64>,
}

pub async fn browse(request: PageRequest) -> Result<Page, Failure> {
    let (tools, body) = match request.find(request.at(), &request.path).await? {
        Node::File(version) => show::file::view(&request, version).await?,
        node => (tools(&request), listing(&request, node.folder().unwrap_or(ObjectId::EMPTY_TREE)).await?),
    };
    request.page(Tab::Files, &request.path, html! {
     @if let Some(at) = request.options.at {
      div .notice.row {
       span { "This is how it was after " a href=(request.change_url(at)) { "change " (at) } ". " a href=(request.url("files", &request.path)) { "See it as it is now" } "." }
       @if request.may_write() { (request.action(&request.url("restore", &request.path), at, "Restore this version")) }
      }
     }
     div .row {
      (request.crumbs("files"))
      div .tools {
       (tools)
       @if !request.path.is_empty() {
        details .menu name="menu" {
         summary .button { "More" }
         div .items {
          a href=(request.url("history", &request.path)) { "History" }
          @if request.is_editable() { (actions(&request, &request.path, "")) }
         }
        }
       }
      }
     }
     (body)
    }).await
}

/// `query` picks an entry of the folder at `path`, or is empty for what is at `path` itself.
fn actions(request: &PageRequest, path: &str, query: &str) -> Markup {
    let url = |view| request.url(view, path) + query;
    html! { a href=(with(&url("move"), "rename", true)) { "Rename" } a href=(url("move")) { "Move" } a .harmful href=(url("delete")) { "Delete" } }
}

fn tools(request: &PageRequest) -> Markup {
    html! {
     @if request.is_editable() {
      details .menu #upload name="menu" { summary .button.primary { "Upload" } (upload::form(request, false)) }
      a .button href=(request.url("new", &request.path)) { "New file" }
      details .menu #new-folder name="menu" {
       summary .button { "New folder" }
       form .stack method="post" action=(request.in_place(request.url("new-folder", &request.path))) {
        (request.fields(request.head()))
        label for="folder-name" { "Name of the folder" }
        input #folder-name name="name" required;
        button .primary { "Create" }
       }
      }
     }
     a .button href=(request.url_here("zip", &request.path)) { "Download" }
    }
}

/// Orders as a person would: in any case, and `invoice-2` before `invoice-10`.
fn natural(name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len() + 4);
    for run in name.to_lowercase().as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
            key.extend([b'0', digits.len() as u8].iter().chain(digits));
        } else {
            key.extend(run);
        }
    }
    key
}

async fn with_sizes(request: &PageRequest, mut entries: Vec<Entry>) -> anyhow::Result<Vec<Entry>> {
    request
        .with_files(move |objects, _| {
            for entry in entries.iter_mut().filter(|entry| entry.size.is_none()) {
                entry.size = entry.file.map(|version| files::size_of(objects, version)).transpose()?;
            }
            Ok(entries)
        })
        .await
}

/// In order, and whether every one's last change is known.
async fn entries(request: &PageRequest, folder: ObjectId) -> anyhow::Result<(Vec<Entry>, bool)> {
    let (is_root, column, is_reversed) = (request.path.is_empty(), request.options.sort, request.options.reverse);
    let listed = request.with_files(move |objects, _| {
        let entry =
            |name: &[u8], file| Entry { name: String::from_utf8_lossy(name).into(), file, size: None, change: None };
        let mut entries =
            Vec::from_iter(Tree::load(objects, folder)?.entries().map(|one| entry(one.name, one.node.file())));
        // The list of LFS files is Git's business, and so is what keeps an empty folder.
        let is_placeholder =
            |one: &Entry| one.name == PLACEHOLDER && one.file.is_some_and(|file| file.id == ObjectId::EMPTY_BLOB);
        entries.retain(|one| !(is_root && one.name == attributes::FILE || is_placeholder(one)));
        entries.sort_by_cached_key(|one| natural(&one.name));
        Ok(entries)
    });
    let (mut entries, mut is_known) = (listed.await?, true);
    if request.options.at.is_none() {
        let changes;
        (changes, is_known) = request
            .web
            .replica
            .last_changes(&request.record, entries.iter().map(|one| request.inside(&one.name)))
            .await;
        entries.iter_mut().zip(changes).for_each(|(entry, change)| entry.change = change);
    }
    match column {
        Column::Name => {}
        Column::Changed => entries.sort_by_key(|one| Reverse(one.change)),
        Column::Size => {
            entries = with_sizes(request, entries).await?;
            entries.sort_by_key(|one| Reverse(one.size));
        }
    }
    if is_reversed {
        entries.reverse();
    }
    entries.sort_by_key(|one| column != Column::Changed && one.file.is_some());
    Ok((entries, is_known))
}

async fn listing(request: &PageRequest, folder: ObjectId) -> Result<Markup, Failure> {
    let (mut all, is_known) = entries(request, folder).await?;
    let readme = all.iter().find_map(|one| one.file.filter(|_| one.name.eq_ignore_ascii_case("readme.md")));
    let readme = match readme {
        Some(version) => show::preview(request, parse_path("README.md")?, version, show::MAX_SHOWN_BYTES).await?.text,
        None => None,
    };
    let (total, sorted) = (all.len(), request.sorted(request.url_here("files", &request.path)));
    let (range, pages) = layout::paged(total, PER_PAGE, request.options.page, &sorted);
    let shown = with_sizes(request, all.drain(range).collect()).await?;
    let mut changes = HashMap::new();
    for number in BTreeSet::from_iter(shown.iter().filter_map(|one| one.change)) {
        changes.extend(
            request.web.replica.find_change(&request.ticket.project_id, number).await?.map(|change| (number, change)),
        );
    }
    let copies = request.web.replica.conflict_copies(&request.ticket, &request.record).await?;
    let copies = BTreeSet::from_iter(copies.iter().map(|copy| set_aside(copy).to_string()));
    Ok(html! { div data-live="listing" data-incomplete[!is_known] {
     @if total == 0 {
      (layout::empty("No files yet", html! { (if request.is_editable() { "Drop files or folders here, upload them, or write a new one." } else { "Files appear here as soon as someone saves them." }) }))
     } @else {
      form #picking action=(request.url("zip", &request.path)) {
       (request.place_fields())
       table .panel.listing {
        thead { tr {
         th .pick { input type="checkbox" data-pick-all hidden aria-label="Select all"; }
         (heading(request, Column::Name, "Name")) (heading(request, Column::Changed, "Last change")) (heading(request, Column::Size, "Size")) th .more {}
        } }
        tbody { @for entry in &shown { (row(request, entry, entry.change.and_then(|number| changes.get(&number)), copies.contains(&request.inside(&entry.name)))) } }
       }
       div .selection {
        strong data-picked { "Selected" }
        button { "Download" }
        @if request.is_editable() {
         button formaction=(request.url("move", &request.path)) { "Move" }
         button .danger formaction=(request.url("delete", &request.path)) { "Delete" }
        }
       }
      }
      (pages)
      @if total > PER_PAGE { p .quiet.centered { (count(total, "item")) } }
     }
     @if let Some(readme) = readme { article .panel.prose { (markdown::render(request, &request.path, &ws_shared::text::decode(&readme))) } }
    } })
}

fn heading(request: &PageRequest, column: Column, label: &str) -> Markup {
    let (is_sorted, is_reversed) = (request.options.sort == column, request.options.reverse);
    let url = with(
        &with(&request.url_here("files", &request.path), "sort", column.key()),
        "reverse",
        is_sorted && !is_reversed,
    );
    let order = is_sorted.then_some(if is_reversed == (column == Column::Name) { "descending" } else { "ascending" });
    html! { th .(column.key()) aria-sort=[order] { a href=(url) { (label) } } }
}

fn row(request: &PageRequest, entry: &Entry, change: Option<&Change>, is_copy: bool) -> Markup {
    let (name, path) = (one_line(&entry.name), request.inside(&entry.name));
    html! { tr {
     td .pick { input type="checkbox" name="pick" value=(pick(&entry.name)) aria-label={ "Select " (name) }; }
     td .name {
      a .(if entry.file.is_some() { "file" } else { "folder" }) href=(request.url_here("files", &path)) { span { (name) } }
      @if is_copy { a .tag.warn href=(request.url("conflicts", "")) { "conflict copy" } }
     }
     td .changed.quiet { @if let Some(change) = change {
      a href=(request.change_url(change.number)) title=(one_line(change.subject())) { (layout::author(&change.actor())) " · " (layout::when(change.time)) }
     } }
     td .size.quiet { (entry.size.map(rounded_size).unwrap_or_default()) }
     td .more { details .menu name="menu" {
      summary aria-label={ "Actions for " (name) } { "⋯" }
      div .items {
       a href=(request.url_here(if entry.file.is_some() { "raw" } else { "zip" }, &path)) { "Download" }
       a href=(request.url("history", &path)) { "History" }
       @if request.is_editable() { (actions(request, &request.path, &request.in_place(with("", "pick", pick(&entry.name))))) }
      }
     } }
    } }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_ordered_as_a_person_would() {
        let mut names = ["invoice-10", "Invoice-2", "b", "invoice-002b", "invoice", "A"];
        names.sort_by_key(|name| super::natural(name));
        assert_eq!(names, ["A", "b", "invoice", "Invoice-2", "invoice-002b", "invoice-10"]);
    }
}
