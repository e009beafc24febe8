//! One change, or all of a session's, with the diff.

use std::collections::BTreeMap;

use anyhow::Result;
use axum::extract::Path;
use maud::{Markup, html};
use ws_shared::attributes;
use ws_shared::change_name::ChangeName;
use ws_shared::git::diff::{Diff, Difference};
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Change, LogRequest};
use ws_shared::text::{count, one_line};

use super::failure::{self, Failure};
use super::frame::Tab;
use super::layout::{self, Page};
use super::page_request::{PageRequest, parse_path, with};
use super::show::diff::{self, Side};
use super::{tags, timeline};
use crate::project::read::compare::{ChangedFile, changed_files};

const FILES_PER_PAGE: usize = 20;
const MOST_CHANGES: u64 = 2000;

/// What some changes did to one path.
#[derive(Clone, Copy)]
struct Span {
    /// The changes after which it was as before, and as afterwards.
    ends: [u64; 2],
    has_others_work: bool,
}

pub async fn page(request: PageRequest, Path((_, name)): Path<(String, ChangeName)>) -> Result<Page, Failure> {
    let (replica, id) = (&request.web.replica, &request.ticket.project_id);
    let changes = [replica.named_change(id, name).await?];
    let ([change], diffs) = (&changes, diffs(&request, &changes, request.change_url(changes[0].number)).await);
    let (number, reverted) = (change.number, replica.reverted(id, &changes).await?.remove(&change.number));
    let details = change.message.split_once('\n').map_or("", |(_, rest)| rest.trim());
    request.page(Tab::History, &format!("Change {number}"), html! {
     div .row {
      div .grows {
       h2 .subject { (one_line(change.subject())) (layout::tags(change)) (timeline::reverted_mark(&request, reverted.as_ref())) }
       p .quiet {
        (layout::author(&change.actor())) " · " (layout::when(change.time)) " · change " (number)
        @if !change.session.is_empty() { " · session " a href=(with(&request.url("session", ""), "session", &change.session)) { code { (one_line(&change.session)) } } }
       }
      }
      div .tools { @if diffs.is_ok() {
       a .button href=(with(&request.url("files", ""), "at", number)) { "Files at this point" }
       @if request.may_write() {
        details .menu #tags name="menu" { summary .button { "Tag" } (tags::form(&request, number, "A name for the files after this change")) }
        @if change.path_count > 0 && reverted.is_none_or(|one| one.is_partial) { (request.action(&request.change_url(number), number, "Revert")) }
       }
      } }
     }
     @if !details.is_empty() { p .message { (details) } }
     (layout::notes(change, |_| true))
     (or_paths(diffs, &changes))
    }).await
}

pub async fn session_page(request: PageRequest) -> Result<Page, Failure> {
    let label = &request.options.session;
    let filter = LogRequest { session: label.clone(), limit: MOST_CHANGES, ..LogRequest::default() };
    let changes =
        request.web.replica.log(&request.ticket.project_id, &request.ticket.actor, filter).await?.all().await?;
    let Some((last, first)) = changes.first().zip(changes.last()).filter(|_| !label.is_empty()) else {
        return Err(Problem::new(Code::NotFound, "no change has that session", "choose one in the timeline").into());
    };
    let diffs = diffs(&request, &changes, with(&request.url("session", ""), "session", label)).await;
    request.page(Tab::History, "Session", html! {
     div .row {
      div .grows {
       h2 .subject { "Session " (one_line(label)) }
       p .quiet { (layout::author(&last.actor())) " · started " (layout::when(first.time)) " · " a href=(with(&request.url("history", ""), "session", label)) { (count(changes.len(), "change")) } }
      }
      @if request.may_write() { a .button href=(with(&request.url("undo", ""), "session", label)) { "Undo session" } }
     }
     @if changes.len() as u64 == MOST_CHANGES { p .notice { "These are only its last " (MOST_CHANGES) " changes." } }
     (or_paths(diffs, &changes))
    }).await
}

/// Once its trees are compacted away, the listed paths are all that is known.
fn or_paths(diffs: Result<Markup>, changes: &[Change]) -> Markup {
    diffs.unwrap_or_else(|error| {
        html! {
         (failure::notice(&Failure::from(error).0))
         (layout::some_of(changes.iter().flat_map(|change| &change.paths).map(layout::path_label).collect()))
        }
    })
}

/// `changes` are newest first.
async fn changed(request: &PageRequest, changes: &[Change]) -> Result<(Vec<ChangedFile>, BTreeMap<WsPath, Span>)> {
    let ends = Vec::from_iter(changes.iter().rev().flat_map(|change| [change.number - 1, change.number]));
    let trees = request.web.replica.trees_at(&request.record, &ends).await?;
    request
        .with_files(move |objects, _| {
            let (mut all, mut spans) = (BTreeMap::<WsPath, Difference>::new(), BTreeMap::<WsPath, Span>::new());
            for (trees, ends) in trees.chunks(2).zip(ends.chunks(2)) {
                for file in Diff::between(objects, trees[0], trees[1])?.files {
                    let span =
                        spans.entry(file.path.clone()).or_insert(Span { ends: [ends[0]; 2], has_others_work: false });
                    let so_far =
                        all.entry(file.path.clone()).or_insert(Difference { after: file.before, ..file.clone() });
                    *span = Span {
                        ends: [span.ends[0], ends[1]],
                        has_others_work: span.has_others_work || so_far.after != file.before,
                    };
                    so_far.after = file.after;
                }
            }
            let mut files =
                changed_files(objects, &Vec::from_iter(all.into_values().filter(|file| file.before != file.after)), "");
            // The list of LFS files is Git's business.
            if files.len() > 1 {
                files.retain(|file| file.change.path != attributes::FILE);
            }
            Ok((files, spans))
        })
        .await
}

async fn diffs(request: &PageRequest, changes: &[Change], url: String) -> Result<Markup> {
    let ((mut files, spans), only) = (changed(request, changes).await?, &request.options.path);
    // Reading must work on a full disk too.
    request.web.replica.note_opened(&request.ticket.project_id, &request.ticket.actor, changes).await.ok();
    files.retain(|file| only.is_empty() || file.change.path == *only);
    let (range, pages) = layout::paged(files.len(), FILES_PER_PAGE, request.options.page, &url);
    let mut sections = Vec::new();
    for file in &files[range] {
        let (new, old) = (
            parse_path(&file.change.path)?,
            parse_path(if file.change.from.is_empty() { &file.change.path } else { &file.change.from })?,
        );
        let (before, after, is_mixed) = (spans[&old].ends[0], spans[&new].ends[1], spans[&new].has_others_work);
        let sides = [
            Side { path: old, version: file.before, at: before },
            Side { path: new.clone(), version: file.after, at: after },
        ];
        let whole = with(&url, "path", &new);
        let extent =
            if only.is_empty() { diff::Extent::Start(whole) } else { diff::Extent::Page(request.options.page, whole) };
        sections.push(html! { section .panel.changed {
         header .row {
          span .grows { (layout::path_label(&file.change)) @if is_mixed { " " span .tag.warn { "with others' edits in between" } } }
          div .tools {
           @if file.after.is_some() { a .button href=(with(&request.url("files", new.as_str()), "at", after)) { "View" } }
           @if request.may_write() && file.before.is_some() && file.change.from.is_empty() { (request.action(&request.url("restore", new.as_str()), before, "Restore as before")) }
          }
         }
         @if file.has_new_content() { (diff::render(request, sides, extent).await?) }
         @else if file.change.from.is_empty() { p .quiet.padded { "Only whether it can be run changed." } }
        } });
    }
    Ok(html! {
     @if sections.is_empty() { (layout::empty("No file differs", html! { "This only tells of something, or is about the project's history, or what it changed was undone or purged." })) }
     @for section in sections { (section) }
     (pages)
    })
}
