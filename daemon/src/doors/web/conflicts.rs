//! Open conflicts, side by side, and settling them. A choice holds only for the two versions that were shown.

use std::collections::BTreeMap;

use anyhow::Result;
use axum::Form;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use ws_shared::git::tree::Node;
use ws_shared::merge::unified;
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Change, LogRequest};
use ws_shared::text::{count, one_line};

use super::editor::text_area;
use super::failure::{self, Failure};
use super::form::{Fields, Step, Writing, or_ask_again};
use super::frame::Tab;
use super::layout::{self, Page};
use super::page_request::{PageRequest, parse_path};
use super::show::diff::{self, Side};
use crate::project::edit::typing::Typed;
use crate::project::read::conflicts::{conflict_of, set_aside};
use crate::project::read::files;

const PER_PAGE: usize = 10;
const MARKS: [&str; 3] = ["<<<<<<< in place", "=======", ">>>>>>> the other version"];

/// What is in place, then the copy. Each may be a folder.
async fn pair(request: &PageRequest, copy: &WsPath) -> Result<[WsPath; 2]> {
    let copy = set_aside(copy);
    Ok([request.web.replica.original_beside(&request.ticket, &copy).await?, copy])
}

async fn last_change(request: &PageRequest, path: &WsPath) -> Result<Option<Change>> {
    let filter = LogRequest { path: path.to_string(), limit: 1, ..LogRequest::default() };
    Ok(request.web.replica.log(&request.ticket.project_id, &request.ticket.actor, filter).await?.all().await?.pop())
}

pub async fn page(request: PageRequest) -> Result<Page, Failure> {
    let copies = request.web.replica.conflict_copies(&request.ticket, &request.record).await?;
    let copies = Vec::from_iter(BTreeMap::from_iter(copies.iter().map(|copy| (set_aside(copy), copy))).into_values());
    let (range, pages) = layout::paged(copies.len(), PER_PAGE, request.options.page, &request.url("conflicts", ""));
    let mut sections = Vec::new();
    for copy in &copies[range] {
        sections.push(section(&request, copy).await?);
    }
    request.page(Tab::Conflicts, "Conflicts", html! {
     @if sections.is_empty() { (layout::empty("No open conflicts", html! { "When two edits cannot be merged, both are kept, and you choose here." })) }
     @for section in sections { (section) }
     (pages)
    }).await
}

async fn section(request: &PageRequest, copy: &WsPath) -> Result<Markup> {
    let (paths, head) = (pair(request, copy).await?, request.head());
    let nodes = [request.find(head, paths[0].as_str()).await.ok(), Some(request.find(head, paths[1].as_str()).await?)];
    let is_folder = nodes.map(|node| node.is_some_and(|node| node.file().is_none()));
    let mut contents = diff::side_by_side(
        request,
        [0, 1].map(|side| Side { path: paths[side].clone(), version: nodes[side].and_then(Node::file), at: head }),
    )
    .await?;
    let mut changes = Vec::new();
    for (side, path) in paths.iter().cloned().enumerate() {
        changes.push(last_change(request, &path).await?);
        if let Some(node) = nodes[side].filter(|_| is_folder[side]) {
            let all = request.with_files(move |objects, _| files::all_at(objects, node, &path)).await?;
            let names = all
                .iter()
                .map(|(path, _)| html! { code { (one_line(&path.as_str()[paths[side].as_str().len() + 1..])) } });
            contents[side] = html! { div .padded { "A folder with " (count(all.len(), "file")) ":" (layout::some_of(names.collect())) } };
        }
    }
    let is_text = request.may_write() && texts(request, &paths, head).await.is_ok();
    let maker = request.web.replica.maker_of(&request.ticket, copy).await?;
    let why = match (nodes[0], is_folder, maker.as_ref().and_then(|maker| conflict_of(maker, copy))) {
        (None, ..) => "What it clashed with has been deleted or moved since.",
        (_, [true, false] | [false, true], _) => {
            "A file and a folder were given the same name. Keeping one deletes the other; to keep both, rename one."
        }
        (.., Some(_)) => "Two edits could not be merged, so both were kept.",
        _ => "There are two versions of it.",
    };
    Ok(html! { section .panel.changed {
     header .row {
      span .grows { strong { code { (one_line(paths[0].as_str())) } } br; span .quiet { (why) } }
      @if is_text { a .button href=(request.url("combine", paths[1].as_str())) { "Edit into one" } }
     }
     div .sides { @for (side, label) in ["In place", "The other version"].into_iter().enumerate() { div {
      div .row.padded {
       div .grows {
        @if nodes[side].is_some() { a href=(request.url("files", paths[side].as_str())) { strong { (label) } } } @else { strong { (label) } }
        @if let Some(change) = &changes[side] { p .quiet { (layout::author(&change.actor())) " · " a href=(request.change_url(change.number)) { (layout::when(change.time)) } @if !change.session.is_empty() { " · session " code { (one_line(&change.session)) } } } }
       }
       @if request.may_write() { form method="post" action=(request.url("keep", paths[1].as_str())) {
        (request.fields(head))
        button name="keeps_copy" value=(side == 1) { (if nodes[side].is_some() { "Keep this one" } else { "Delete the other" }) }
       } }
      }
      (contents[side])
     } } }
    } })
}

fn as_seen(paths: &[WsPath; 2]) -> Option<Vec<String>> {
    Some(paths.iter().map(WsPath::to_string).collect())
}

pub async fn keep(request: PageRequest, Form(mut fields): Form<Fields>) -> Result<Response, Failure> {
    request.admit(&fields)?;
    let (paths, url) = (pair(&request, &parse_path(&request.path)?).await?, request.url("conflicts", ""));
    let kept = one_line(paths[usize::from(fields.keeps_copy)].name());
    fields.message = format!("Resolve the conflict in {}: keep {kept}", one_line(paths[0].as_str()));
    let step = request.once(&fields, async {
        let edits =
            request.web.replica.edits_to_resolve(&request.record, fields.at, paths.clone(), fields.keeps_copy).await?;
        or_ask_again(
            request.write(&fields, fields.at, Writing { as_seen: as_seen(&paths), ..edits.into() }).await,
            &url,
        )
    });
    Ok(step.await?.then(|_| url))
}

async fn texts(request: &PageRequest, paths: &[WsPath; 2], at: u64) -> Result<[Typed; 2]> {
    let read = async |path| {
        let gone = || {
            Problem::new(
                Code::NotFound,
                "one of the two versions is no longer there",
                "load the list of conflicts again",
            )
        };
        anyhow::Ok(request.web.replica.typed_at(&request.record, path, at).await?.ok_or_else(gone)?)
    };
    Ok([read(&paths[0]).await?, read(&paths[1]).await?])
}

/// What they share once, and each difference with both versions between marks.
fn interleaved(texts: [&str; 2]) -> String {
    let [left, right] =
        texts.map(|text| String::from_iter(text.trim_start_matches('\u{feff}').lines().flat_map(|line| [line, "\n"])));
    let (lines, mut all) = (unified::align(left.as_bytes(), right.as_bytes()), String::new());
    let is_shared = |line: &unified::Line| line.old.is_some() && line.new.is_some();
    for run in lines.chunk_by(|one, next| is_shared(one) == is_shared(next)) {
        let of = |has: fn(&&unified::Line) -> bool| {
            String::from_iter(run.iter().filter(has).map(|line| String::from_utf8_lossy(line.text)))
        };
        let (old, new) = (of(|line| line.old.is_some()), of(|line| line.new.is_some()));
        all += &if is_shared(&run[0]) { old } else { format!("{}\n{old}{}\n{new}{}\n", MARKS[0], MARKS[1], MARKS[2]) };
    }
    all
}

async fn combining(
    request: &PageRequest,
    original: &WsPath,
    at: u64,
    text: &str,
    above: Markup,
) -> Result<Page, Failure> {
    request.page(Tab::Conflicts, "Edit into one", html! {
     h2 .subject { "Edit " (one_line(original.as_str())) " into one" }
     p .quiet { "Each difference is between marks. Keep what you want, and remove the marks." }
     (above)
     form .stack #editor method="post" action=(request.url("combine", &request.path)) {
      (request.fields(at))
      (text_area(text, true))
      div .tools { button .primary { "Save, and delete the copy" } a .button href=(request.url("conflicts", "")) { "Cancel" } }
     }
    }).await
}

/// Its URL names the change that it shows, so that the back button cannot put old text on a newer base.
pub async fn combine_page(request: PageRequest) -> Result<Response, Failure> {
    let Some(at) = request.options.base else {
        return Ok(
            Step::Ask(super::page_request::with(&request.address, "base", request.head())).then(|_| String::new())
        );
    };
    let paths = pair(&request, &parse_path(&request.path)?).await?;
    let [left, right] = texts(&request, &paths, at).await?;
    Ok(combining(&request, &paths[0], at, &interleaved([&left.text, &right.text]), html! {}).await?.into_response())
}

pub async fn combine(request: PageRequest, Form(mut fields): Form<Fields>) -> Result<Response, Failure> {
    let (paths, replica) = (pair(&request, &parse_path(&request.path)?).await?, &request.web.replica);
    fields.message = format!("Resolve the conflict in {}", one_line(paths[0].as_str()));
    let has_marks = fields.text.lines().any(|line| line == MARKS[0] || line == MARKS[2]);
    let step = request.once(&fields, async {
        if has_marks {
            return Err(Problem::invalid(
                "the text still has marks",
                "remove the lines with <<<<<<<, ======= and >>>>>>>",
            )
            .into());
        }
        let [original, _] = texts(&request, &paths, fields.at).await?;
        let (mut edits, brought) =
            replica.edits_to_save_text(&request.record, paths[0].clone(), Some(original), fields.text.clone()).await?;
        edits.extend(replica.edits_to_delete(&request.record, fields.at, paths[1].clone()).await?);
        // Later edits of the original merge as usual.
        request.write(&fields, fields.at, Writing { brought, ..edits.into() }).await.map(Step::Done)
    });
    Ok(match step.await.map_err(Failure::from) {
        Ok(step) => step.then(|_| request.url("conflicts", "")),
        Err(Failure(problem)) => {
            // Once the newer version is shown, the text may replace it.
            let now = section(&request, &paths[1]).await.ok().filter(|_| !has_marks && request.head() != fields.at);
            let at = if now.is_some() { request.head() } else { fields.at };
            let above = html! {
                (failure::notice(&problem))
                @if let Some(now) = now { (now) p .notice.warn { "This is how it is now. If you save again, your text below replaces both." } }
            };
            (failure::status(&problem), combining(&request, &paths[0], at, &fields.text, above).await?).into_response()
        }
    })
}
