use maud::{Markup, html};
use ws_shared::git::ObjectId;
use ws_shared::git::tree::{Node, Tree};
use ws_shared::settings::rounded_size;
use ws_shared::text::one_line;
use ws_shared::{attributes, conflict};

use super::layout::{self, Failure, Page};
use super::page_request::{PageRequest, Tab, parse_path};
use super::{actions, file, markdown};
use crate::project::read::files::{self, Preview};

const PER_PAGE: usize = 200;

pub async fn browse(request: PageRequest) -> Result<Page, Failure> {
    let (at, path) = (request.at(), request.path.clone());
    let tree = request.tree(at).await?;
    let (tools, body) = match request.with_files(move |objects, _| files::find(objects, tree, &path, at)).await? {
        Node::File(version) => file::view(&request, version).await?,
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
     a .button href=(request.url("history", &request.path)) { "History" }
     @if request.is_editable() { (actions::move_and_delete(&request)) }
    }
   }
  }
  (body)
 }).await
}

fn tools(request: &PageRequest) -> Markup {
    html! { @if request.is_editable() {
     details .menu #upload {
      summary .button.primary { "Upload" }
      form .stack method="post" action=(request.url("upload", &request.path)) enctype="multipart/form-data" {
       (request.fields(request.at()))
       label for="files" { "Files to add to this folder" }
       input #files type="file" name="files" multiple required;
       button .primary { "Upload" }
      }
     }
     a .button href=(request.url("new", &request.path)) { "New file" }
    } }
}

async fn listing(request: &PageRequest, folder: ObjectId) -> Result<Markup, Failure> {
    let (page, is_root) = (request.options.page, request.path.is_empty());
    let url = format!(
        "{}{}page=",
        request.url_here("files", &request.path),
        if request.options.at.is_some() { '&' } else { '?' }
    );
    let (rows, pages, readme) = request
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
        let attach = html! { code { "wsctl attach " (request.ticket.project) " DIR" } };
        let advice = if request.may_write() {
            html! { "Upload files, write a new one, or attach a folder with " (attach) "." }
        } else {
            html! { "Files appear here as soon as someone saves them." }
        };
        return Ok(layout::empty("No files yet", advice));
    }
    Ok(html! {
     ul .panel.listing {
      @for (name, size) in &rows {
       li { a .(if size.is_some() { "file" } else { "folder" }) href=(request.url_here("files", &request.inside(name))) {
        span .name { (one_line(name)) @if conflict::original_of(name).is_some() { " " span .tag.warn { "conflict copy" } } }
        span .quiet { (size.map_or("Folder".into(), rounded_size)) }
       } }
      }
     }
     (pages)
     @if let Some(readme) = readme { (markdown::render(request, &request.path, &file::decode(&readme))) }
    })
}
