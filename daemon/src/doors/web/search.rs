//! One box for names and content.

use std::ops::ControlFlow;

use anyhow::Result;
use maud::{Markup, html};
use ws_search::{Found, Hit, Snippet};
use ws_shared::git::diff::walk_files;
use ws_shared::profile::is_filler;
use ws_shared::proto::SearchRequest;
use ws_shared::text::{count, one_line};

use super::failure::Failure;
use super::frame::Tab;
use super::layout::{self, Page};
use super::organize::PLACEHOLDER;
use super::page_request::{PageRequest, with};

const RESULTS: usize = 20;
/// So many letters of a word stand for all its endings.
const STEM: usize = 5;

/// The files and folders whose names hold each of the words, even in part.
async fn named_so(request: &PageRequest, words: Vec<String>) -> Result<Vec<(String, bool)>> {
    let tree = request.record.head.tree_id()?;
    request
        .with_files(move |objects, _| {
            let mut found = Vec::new();
            let _ = walk_files(objects, None, tree, &mut |file, _| {
                let path = file.as_str();
                for own in path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]) {
                    let name = own.rsplit('/').next().unwrap_or(own).to_lowercase();
                    if name != PLACEHOLDER
                        && words.iter().all(|word| name.contains(word))
                        && !found.iter().any(|(other, _)| other == own)
                    {
                        found.push((own.to_owned(), own == path));
                    }
                }
                Ok(if found.len() > RESULTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
            Ok(found)
        })
        .await
}

fn marked(text: &str, words: &[String]) -> Markup {
    let is_wanted = |run: &str| {
        let run = run.to_lowercase();
        words.iter().any(|word| {
            !is_filler(word)
                && run.starts_with(&String::from_iter(word.trim_end_matches('s').chars().take(STEM)))
                && word.len() > 1
        })
    };
    let letters = Vec::from_iter(text.chars());
    let runs = letters.chunk_by(|one, next| one.is_alphanumeric() == next.is_alphanumeric()).map(String::from_iter);
    html! { @for run in runs { @if is_wanted(&run) { mark { (run) } } @else { (run) } } }
}

fn place(request: &PageRequest, hit: &Hit, snippet: &Snippet) -> (String, String) {
    let url = request.url("files", &hit.path);
    match (snippet.page, &hit.text) {
        (Some(page), _) => (format!("{}#page-{page}", with(&url, "page", page)), format!("page {page}")),
        (None, Some(_)) => (url, String::new()),
        (None, None) => (format!("{}#L{}", with(&url, "source", true), snippet.line), format!("line {}", snippet.line)),
    }
}

pub async fn page(request: PageRequest) -> Result<Page, Failure> {
    let query = request.options.q.trim();
    let words = Vec::from_iter(query.split_whitespace().map(str::to_lowercase));
    let wanted = SearchRequest { query: query.into(), limit: RESULTS as u32, within: request.path.clone() };
    let Found { mut hits, without_text } = match query.contains(char::is_alphanumeric) {
        true => request.web.replica.search(&request.ticket.project_id, wanted).await?,
        false => Found { hits: Vec::new(), without_text: 0 },
    };
    let names = if words.is_empty() { Vec::new() } else { named_so(&request, words).await? };
    hits.retain(|hit| {
        !hit.path.ends_with(PLACEHOLDER)
            && (!hit.snippets.is_empty() || names.iter().all(|(path, _)| *path != hit.path))
    });
    let words = Vec::from_iter(query.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase));
    request.page(Tab::None, "Search", html! {
     @if without_text > 0 { p .notice { "The text of " (count(without_text, "document")) " is still being read, and was not searched." } }
     @if hits.is_empty() && names.is_empty() { (layout::empty("Nothing found", html! { "Try other words." })) }
     @if !names.is_empty() {
      h2 .day { "Names" }
      ul .panel.names {
       @for (path, is_file) in names.iter().take(RESULTS) { li { a .(if *is_file { "file" } else { "folder" }) href=(request.url("files", path)) { span { (one_line(path)) } } } }
       @if names.len() > RESULTS { li .quiet { "There are more. Type more of the name." } }
      }
     }
     @if !hits.is_empty() { h2 .day { "Content" } }
     @for hit in &hits { section .panel.hit {
      a .file href=(request.url("files", &hit.path)) { strong { (one_line(&hit.path)) } }
      @for snippet in &hit.snippets {
       @let (url, label) = place(&request, hit, snippet);
       a .snippet href=(url) { span .quiet { (label) } span { (marked(&snippet.text, &words)) } }
      }
     } }
    }).await
}
