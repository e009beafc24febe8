//! Open conflicts, side by side.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use axum::Form;
use axum::response::Redirect;
use maud::{Markup, html};
use parking_lot::Mutex;
use ws_shared::conflict;
use ws_shared::git::diff::Diff;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{self, Memory, ObjectId};
use ws_shared::merge::unified;
use ws_shared::path::{MAX_NAME_BYTES, MAX_PATH_BYTES, WsPath};
use ws_shared::problem::Problem;
use ws_shared::proto::LogRequest;
use ws_shared::settings::rounded_size;
use ws_shared::text::one_line;

use super::actions::{Fields, edit};
use super::change::{class, text_of};
use super::file::{MAX_SHOWN_BYTES, decode, image_type};
use super::layout::{self, Failure, Page};
use super::place::{Place, Tab, parse_path};
use crate::git::edit::OnConflict;
use crate::git::files::{self, Preview};

const PER_PAGE: usize = 10;
const MAX_LINES: usize = 500;
const MAX_KNOWN_PROJECTS: usize = 1000;

type Copies = Arc<BTreeSet<WsPath>>;

/// For each project, a tree and its conflict copies. The next page looks only at what changed since.
pub type Known = Mutex<HashMap<String, (ObjectId, Copies)>>;

fn original_of(copy: &WsPath) -> Result<WsPath, Problem> {
    parse_path(&conflict::original_of(copy.as_str()).ok_or_else(|| {
        Problem::invalid(format!("'{copy}' is not a conflict copy"), "load the list of conflicts again")
    })?)
}

impl Place {
    /// A long name was shortened for its copy, and only the change that made the copy has all of it.
    async fn original_beside(&self, copy: &WsPath) -> Result<WsPath> {
        // Cutting a name at a character leaves up to three bytes unused.
        if copy.name().len() + 3 >= MAX_NAME_BYTES || copy.as_str().len() + 3 >= MAX_PATH_BYTES {
            let filter = LogRequest { path: copy.to_string(), ..LogRequest::default() };
            let mut log = self.web.replica.log(&self.ticket.project_id, &self.ticket.actor, filter).await?;
            while let page @ [_, ..] = log.next_page().await?.as_slice() {
                if let Some(note) = page.iter().flat_map(|change| &change.notes).find(|note| note.copy == copy.as_str())
                {
                    return Ok(parse_path(&note.path)?);
                }
            }
        }
        Ok(original_of(copy)?)
    }

    pub async fn conflict_copies(&self) -> Result<Copies> {
        let (id, tree) = (&self.ticket.project_id, self.record.head.tree_id()?);
        let (known_tree, known) =
            self.web.conflicts.lock().get(id).cloned().unwrap_or((ObjectId::EMPTY_TREE, Copies::default()));
        if known_tree == tree {
            return Ok(known);
        }
        let copies = self
            .with_files(move |objects, _| {
                let (mut copies, diff) = match Diff::between(objects, known_tree, tree) {
                    Err(git::Error::Missing(_)) => {
                        (BTreeSet::new(), Diff::between(objects, ObjectId::EMPTY_TREE, tree)?)
                    }
                    diff => ((*known).clone(), diff?),
                };
                for file in diff.files.into_iter().filter(|file| original_of(&file.path).is_ok()) {
                    if file.after.is_some() {
                        copies.insert(file.path)
                    } else {
                        copies.remove(&file.path)
                    };
                }
                Ok(Arc::new(copies))
            })
            .await?;
        let mut all = self.web.conflicts.lock();
        if all.len() >= MAX_KNOWN_PROJECTS {
            all.clear();
        }
        all.insert(id.clone(), (tree, copies.clone()));
        Ok(copies)
    }
}

/// The file in place, then the copy.
struct Sides {
    paths: [WsPath; 2],
    contents: [Markup; 2],
    exists: [bool; 2],
}

pub async fn page(place: Place) -> Result<Page, Failure> {
    let copies = Vec::from_iter(place.conflict_copies().await?.iter().cloned());
    let (shown, pages) =
        layout::paged(&copies, PER_PAGE, place.options.page, &format!("{}?page=", place.url("conflicts", "")));
    let (mut pairs, mut head) = (Vec::new(), Snapshot::new(place.record.head.tree_id()?));
    for copy in shown {
        pairs.push([place.original_beside(copy).await?, copy.clone()]);
    }
    let all: Vec<_> = place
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
    place.page(Tab::Conflicts, "Conflicts", html! {
  @if all.is_empty() { (layout::empty("No open conflicts", html! { "When two edits cannot be merged, both are kept, and you choose here." })) }
  @for sides in &all { (side_by_side(&place, sides)) }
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

fn side_by_side(place: &Place, Sides { paths, contents, exists }: &Sides) -> Markup {
    html! { section .panel.changed {
     header .row { code .grows { (one_line(paths[0].as_str())) } }
     div .sides { @for (side, label) in ["In place", "The other version"].into_iter().enumerate() {
      div {
       div .row.padded {
        div .grows { strong { (label) } br; a .quiet href=(place.url("files", paths[side].as_str())) { (one_line(paths[side].name())) } }
        @if place.may_write() {
         form method="post" action=(place.url("keep", paths[1].as_str())) {
          (place.fields(place.record.head.change))
          button name="keeps_copy" value=(side == 1) { (if exists[side] { "Keep this one" } else { "Delete the other" }) }
         }
        }
       }
       @if exists[side] && image_type(&paths[side]).is_some() {
        figure .picture { img src=(place.url("raw", paths[side].as_str())) alt=(label); }
       } @else { (contents[side]) }
      }
     } }
    } }
}

pub async fn keep(place: Place, Form(mut fields): Form<Fields>) -> Result<Redirect, Failure> {
    place.admit(&fields)?;
    let (copy, at, keeps_copy) = (parse_path(&place.path)?, fields.at, fields.keeps_copy);
    let (original, tree) = (place.original_beside(&copy).await?, place.tree(at).await?);
    fields.message = format!(
        "Resolve the conflict in {}: keep {}",
        one_line(original.as_str()),
        one_line(if keeps_copy { &copy } else { &original }.name())
    );
    let edits = place
        .with_files(move |objects, _| {
            let (ours, theirs) = (
                files::find_file(objects, tree, copy.as_str(), at)?,
                Snapshot::new(tree).file(objects, original.as_str())?,
            );
            Ok([edit(copy, Some(ours), None)]
                .into_iter()
                .chain(keeps_copy.then(|| edit(original, theirs, Some(ours))))
                .collect())
        })
        .await?;
    Ok(place.after(&place.write(&fields, edits, Memory::default(), OnConflict::ChangeNothing).await?, "conflicts", ""))
}
