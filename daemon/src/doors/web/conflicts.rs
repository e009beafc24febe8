//! Open conflicts, side by side.

use axum::Form;
use axum::response::Redirect;
use maud::{Markup, html};
use ws_shared::git::tree::Snapshot;
use ws_shared::merge::unified;
use ws_shared::path::WsPath;
use ws_shared::settings::rounded_size;
use ws_shared::text::one_line;

use super::actions::Fields;
use super::change::{class, text_of};
use super::file::{MAX_SHOWN_BYTES, decode, image_type};
use super::layout::{self, Failure, Page};
use super::page_request::{PageRequest, Tab, parse_path};
use crate::project::edit::{Brought, OnConflict};
use crate::project::read::files::Preview;

const PER_PAGE: usize = 10;
const MAX_LINES: usize = 500;

/// The file in place, then the copy.
struct Sides {
    paths: [WsPath; 2],
    contents: [Markup; 2],
    exists: [bool; 2],
}

pub async fn page(request: PageRequest) -> Result<Page, Failure> {
    let copies = Vec::from_iter(request.web.replica.conflict_copies(&request.record).await?.iter().cloned());
    let (shown, pages) =
        layout::paged(&copies, PER_PAGE, request.options.page, &format!("{}?page=", request.url("conflicts", "")));
    let (mut pairs, mut head) = (Vec::new(), Snapshot::new(request.record.head.tree_id()?));
    for copy in shown {
        pairs.push([request.web.replica.original_beside(&request.ticket, copy).await?, copy.clone()]);
    }
    let mut origins = Vec::new();
    for copy in shown {
        let change = request.web.replica.maker_of(&request.ticket, copy).await?.unwrap_or_default();
        origins.push(layout::notes(&change, |one| one.copy == copy.as_str()));
    }
    let all: Vec<_> = request
        .with_files(move |objects, large| {
            let mut preview = |path: &WsPath| {
                head.file(objects, path.as_str())?
                    .map(|version| Preview::of(objects, large, path, version, MAX_SHOWN_BYTES))
                    .transpose()
            };
            pairs
                .into_iter()
                .map(|paths| {
                    let previews = [preview(&paths[0])?, preview(&paths[1])?];
                    Ok(Sides {
                        contents: compared(&previews),
                        exists: previews.map(|preview| preview.is_some()),
                        paths,
                    })
                })
                .collect()
        })
        .await?;
    request.page(Tab::Conflicts, "Conflicts", html! {
  @if all.is_empty() { (layout::empty("No open conflicts", html! { "When two edits cannot be merged, both are kept, and you choose here." })) }
  @for (sides, origin) in all.iter().zip(origins) { (origin) (side_by_side(&request, sides)) }
  (pages)
 }).await
}

/// For each side, the lines that differ and those around them.
fn compared(previews: &[Option<Preview>; 2]) -> [Markup; 2] {
    let texts = previews.each_ref().map(|preview| preview.as_ref().and_then(Preview::whole_text).map(decode));
    let [left, right] = texts.each_ref().map(|text| text.as_deref().unwrap_or_default().as_bytes());
    let aligned = unified::try_align(left, right);
    let sections = aligned.as_deref().map(unified::sections);
    [0, 1].map(|side| html! { @match (&previews[side], &texts[side], &sections) {
     (None, ..) => p .quiet.padded { "There is no such file now." },
     (Some(preview), None, _) => p .quiet.padded { "Large or not text: " (rounded_size(preview.size)) },
     (.., None) => p .quiet.padded { (unified::NOT_SHOWN) },
     (.., Some(sections)) => div .scrolls tabindex="0" { table .code.wraps {
      @for line in sections.iter().copied().flatten().filter(|line| [line.old, line.new][side].is_some()).take(MAX_LINES) {
       tr .differs[class(line) != "same"] { td .number { ([line.old, line.new][side].unwrap_or(0)) } td { (text_of(line)) } }
      }
     } },
    } })
}

fn side_by_side(request: &PageRequest, Sides { paths, contents, exists }: &Sides) -> Markup {
    html! { section .panel.changed {
     header .row { code .grows { (one_line(paths[0].as_str())) } }
     div .sides { @for (side, label) in ["In place", "The other version"].into_iter().enumerate() {
      div {
       div .row.padded {
        div .grows { strong { (label) } br; a .quiet href=(request.url("files", paths[side].as_str())) { (one_line(paths[side].name())) } }
        @if request.may_write() {
         form method="post" action=(request.url("keep", paths[1].as_str())) {
          (request.fields(request.record.head.change))
          button name="keeps_copy" value=(side == 1) { (if exists[side] { "Keep this one" } else { "Delete the other" }) }
         }
        }
       }
       @if exists[side] && image_type(&paths[side]).is_some() {
        figure .picture { img src=(request.url("raw", paths[side].as_str())) alt=(label); }
       } @else { (contents[side]) }
      }
     } }
    } }
}

pub async fn keep(request: PageRequest, Form(mut fields): Form<Fields>) -> Result<Redirect, Failure> {
    request.admit(&fields)?;
    let (copy, at, keeps_copy) = (parse_path(&request.path)?, fields.at, fields.keeps_copy);
    let original = request.web.replica.original_beside(&request.ticket, &copy).await?;
    fields.message = format!(
        "Resolve the conflict in {}: keep {}",
        one_line(original.as_str()),
        one_line(if keeps_copy { &copy } else { &original }.name())
    );
    let edits = request.web.replica.edits_to_resolve(&request.record, at, [original, copy], keeps_copy).await?;
    Ok(request.after(
        &request.write(&fields, edits, Brought::default(), OnConflict::ChangeNothing).await?,
        "conflicts",
        "",
    ))
}
