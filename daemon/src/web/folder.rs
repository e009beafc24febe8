use maud::{Markup, html};
use ws_shared::git::ObjectId;
use ws_shared::git::tree::{Node, Tree};
use ws_shared::settings::rounded_size;
use ws_shared::text::one_line;
use ws_shared::{attributes, conflict};

use super::layout::{self, Failure, Page};
use super::place::{Place, Tab, parse_path};
use super::{actions, file, markdown};
use crate::git::files::{self, Preview};

const PER_PAGE: usize = 200;

pub async fn browse(place: Place) -> Result<Page, Failure> {
    let (at, path) = (place.at(), place.path.clone());
    let tree = place.tree(at).await?;
    let (tools, body) = match place.with_files(move |objects, _| files::find(objects, tree, &path, at)).await? {
        Node::File(version) => file::view(&place, version).await?,
        node => (tools(&place), listing(&place, node.folder().unwrap_or(ObjectId::EMPTY_TREE)).await?),
    };
    place.page(Tab::Files, &place.path, html! {
  @if let Some(at) = place.options.at {
   div .notice.row {
    span { "This is how it was after " a href=(place.change_url(at)) { "change " (at) } ". " a href=(place.url("files", &place.path)) { "See it as it is now" } "." }
    @if place.may_write() { (place.action(&place.url("restore", &place.path), at, "Restore this version")) }
   }
  }
  div .row {
   (place.crumbs("files"))
   div .tools {
    (tools)
    @if !place.path.is_empty() {
     a .button href=(place.url("history", &place.path)) { "History" }
     @if place.is_editable() { (actions::move_and_delete(&place)) }
    }
   }
  }
  (body)
 }).await
}

fn tools(place: &Place) -> Markup {
    html! { @if place.is_editable() {
     details .menu #upload {
      summary .button.primary { "Upload" }
      form .stack method="post" action=(place.url("upload", &place.path)) enctype="multipart/form-data" {
       (place.fields(place.at()))
       label for="files" { "Files to add to this folder" }
       input #files type="file" name="files" multiple required;
       button .primary { "Upload" }
      }
     }
     a .button href=(place.url("new", &place.path)) { "New file" }
    } }
}

async fn listing(place: &Place, folder: ObjectId) -> Result<Markup, Failure> {
    let (page, is_root) = (place.options.page, place.path.is_empty());
    let url =
        format!("{}{}page=", place.url_here("files", &place.path), if place.options.at.is_some() { '&' } else { '?' });
    let (rows, pages, readme) = place
        .with_files(move |objects, large| {
            let tree = Tree::load(objects, folder)?;
            let mut entries: Vec<_> = tree
                .entries()
                .map(|entry| (String::from_utf8_lossy(entry.name).into_owned(), entry.node.file()))
                .collect();
            // The list of LFS files is Git's business.
            entries.retain(|(name, _)| !is_root || name != attributes::FILE);
            entries.sort_by_cached_key(|(name, file)| (file.is_some(), name.to_lowercase()));
            let (shown, pages) = layout::paged(&entries, PER_PAGE, page, &url);
            let mut rows = Vec::new();
            for (name, file) in shown {
                rows.push((name.clone(), file.map(|version| files::size_of(objects, version)).transpose()?));
            }
            let readme =
                entries.iter().find_map(|(name, file)| file.filter(|_| name.eq_ignore_ascii_case("readme.md")));
            let readme = readme
                .map(|version| Preview::of(objects, large, &parse_path("README.md")?, version, file::MAX_SHOWN_BYTES))
                .transpose()?;
            Ok((rows, pages, readme.and_then(|readme| readme.text)))
        })
        .await?;
    if rows.is_empty() {
        let attach = html! { code { "wsctl attach " (place.ticket.project) " DIR" } };
        let advice = if place.may_write() {
            html! { "Upload files, write a new one, or attach a folder with " (attach) "." }
        } else {
            html! { "Files appear here as soon as someone saves them." }
        };
        return Ok(layout::empty("No files yet", advice));
    }
    Ok(html! {
     ul .panel.listing {
      @for (name, size) in &rows {
       li { a .(if size.is_some() { "file" } else { "folder" }) href=(place.url_here("files", &place.inside(name))) {
        span .name { (one_line(name)) @if conflict::original_of(name).is_some() { " " span .tag.warn { "conflict copy" } } }
        span .quiet { (size.map_or("Folder".into(), rounded_size)) }
       } }
      }
     }
     (pages)
     @if let Some(readme) = readme { (markdown::render(place, &place.path, &file::decode(&readme))) }
    })
}
