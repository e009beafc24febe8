//! One change, with its diff.

use axum::extract::Path;
use maud::{Markup, html};
use ws_shared::change_name::ChangeName;
use ws_shared::git::diff::Diff;
use ws_shared::merge::unified::{self, Line};
use ws_shared::proto::Change;
use ws_shared::settings::rounded_size;
use ws_shared::text::one_line;

use super::file::{MAX_SHOWN_BYTES, decode, image_type};
use super::layout::{self, Failure, Page};
use super::page_request::{PageRequest, Tab, parse_path};
use super::timeline::path_label;
use crate::doors::failure;
use crate::project::read::compare::{ChangedFile, changed_files};
use crate::project::read::files::Preview;

const FILES_PER_PAGE: usize = 20;
const MAX_LINES: usize = 1500;

pub async fn page(request: PageRequest, Path((_, name)): Path<(String, ChangeName)>) -> Result<Page, Failure> {
    let change = request.web.replica.named_change(&request.ticket.project_id, name).await?;
    let number = change.number;

    let (is_kept, diffs) = match diffs(&request, &change).await {
        Ok(diffs) => (true, diffs),
        Err(error) => (
            false,
            html! { (layout::notice(&failure::problem(error))) ul .paths { @for one in &change.paths { li { (path_label(one)) } } } },
        ),
    };
    let details = change.message.split_once('\n').map_or("", |(_, rest)| rest.trim());
    let notes = layout::notes(&change, |_| true);
    request.page(Tab::History, &format!("Change {number}"), html! {
  div .row {
   div .grows {
    h2 .subject { (one_line(change.subject())) (layout::tags(&change)) }
    p .quiet { (layout::author(&change.actor())) " · " (layout::when(change.time)) " · change " (number) @if !change.session.is_empty() { " · session " code { (one_line(&change.session)) } } }
   }
   div .tools { @if is_kept {
    a .button href={ (request.url("files", "")) "?at=" (number) } { "Files at this point" }
    @if request.may_write() && change.path_count > 0 { (request.action(&request.change_url(number), 0, "Revert")) }
   } }
  }
  @if !details.is_empty() { p .message { (details) } }
  (notes)
  (diffs)
 }).await
}

async fn diffs(request: &PageRequest, change: &Change) -> anyhow::Result<Markup> {
    let (number, page) = (change.number, request.options.page);
    let (trees, url) = (
        request.web.replica.trees_at(&request.record, &[number, number - 1]).await?,
        format!("{}?page=", request.change_url(number)),
    );
    let (files, pages) = request
        .with_files(move |objects, large| {
            let mut all = changed_files(objects, &Diff::between(objects, trees[1], trees[0])?.files, "");
            all.sort_by_key(|file| file.change.path == ws_shared::attributes::FILE);
            let (shown, pages) = layout::paged(&all, FILES_PER_PAGE, page, &url);
            let mut compare = |file: &ChangedFile| {
                let previews =
                    file.has_new_content().then(|| file.previews(objects, large, MAX_SHOWN_BYTES)).transpose()?;
                Ok((file.clone(), previews.map(|previews| compared(&previews))))
            };
            Ok((shown.iter().map(&mut compare).collect::<anyhow::Result<Vec<_>>>()?, pages))
        })
        .await?;
    Ok(html! {
     @if files.is_empty() { (layout::empty("No file changed", html! { "This change only tells of something, or is about the project's history, or its files were purged." })) }
     @for (file, compared) in files {
      @let path = &file.change.path;
      section .panel.changed {
       header .row {
        span .grows { (path_label(&file.change)) }
        div .tools {
         @if file.after.is_some() { a .button href={ (request.url("files", path)) "?at=" (number) } { "View" } }
         @if request.may_write() && file.before.is_some() && file.change.from.is_empty() { (request.action(&request.url("restore", path), number - 1, "Restore as before")) }
        }
       }
       @if image_type(&parse_path(path)?).is_some() && compared.is_some() {
        div .sides { @for (version, at, label) in [(file.before, number - 1, "Before"), (file.after, number, "After")] {
         @if version.is_some() { figure .picture { img src={ (request.url("raw", path)) "?at=" (at) } alt=(label); figcaption .quiet { (label) } } }
        } }
       } @else if let Some(compared) = compared { (compared) }
       @else if file.change.from.is_empty() { p .quiet.padded { "Only whether it can be run changed." } }
      }
     }
     (pages)
    })
}

fn compared([old, new]: &[Preview; 2]) -> Markup {
    let Some((old_text, new_text)) = old.whole_text().map(decode).zip(new.whole_text().map(decode)) else {
        return html! { p .quiet.padded { "Large or not text: " (rounded_size(old.size)) " before, " (rounded_size(new.size)) " after." } };
    };
    let Some(aligned) = unified::try_align(old_text.as_bytes(), new_text.as_bytes()) else {
        return html! { p .quiet.padded { (unified::NOT_SHOWN) } };
    };
    let sections = unified::sections(&aligned);
    if sections.is_empty() {
        return html! { p .quiet.padded { "No line reads differently: the file is empty, or only its encoding changed. " code { "wsctl diff" } " shows the bytes." } };
    }
    let rows: Vec<_> = sections.iter().flat_map(|section| section.iter().map(Some).chain([None])).collect();
    html! {
     div .scrolls tabindex="0" { table .code { @for row in rows.iter().take(rows.len().saturating_sub(1).min(MAX_LINES)) {
      @match row {
       Some(line) => tr .(class(line)) { td .number { (line.old.map(|number| html! { (number) }).unwrap_or_default()) } td .number { (line.new.map(|number| html! { (number) }).unwrap_or_default()) } td .line { (text_of(line)) } },
       None => tr .gap { td colspan="3" { "⋯" } },
      }
     } } }
     @if rows.len() > MAX_LINES + 1 { p .quiet.padded { "And " (rows.len() - MAX_LINES - 1) " more lines, which " code { "wsctl diff" } " shows." } }
    }
}

pub fn class(line: &Line) -> &'static str {
    match (line.old, line.new) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "same",
    }
}

pub fn text_of(line: &Line) -> String {
    String::from_utf8_lossy(line.text).trim_end_matches(['\r', '\n']).to_owned()
}
