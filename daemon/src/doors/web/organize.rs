//! Making folders, and renaming, moving and deleting. Each acts on what is picked in a folder, or else on the page's path.

use anyhow::Result;
use axum::Form;
use axum::response::Response;
use maud::{Markup, html};
use ws_shared::git::tree::Node;
use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::Undone;
use ws_shared::rebase::Edit;
use ws_shared::text::{count, one_line};

use super::failure::Failure;
use super::form::{Fields, Step, Writing, or_ask_again};
use super::frame::Tab;
use super::layout::{self, Page};
use super::page_request::{PageRequest, parse_path, with};
use super::picks::require_all_there;
use super::upload::replaced;

/// Git keeps no folder without a file.
pub const PLACEHOLDER: &str = ".gitkeep";
const MOST_SUGGESTED: usize = 300;

impl PageRequest {
    fn objects(&self) -> Result<Vec<WsPath>, Problem> {
        self.ticket.require_write()?;
        require_all_there(&self.picked)?;
        match self.picked.as_slice() {
            [] if self.options.picking => Err(Problem::invalid("nothing is selected", "tick some files first")),
            [] => Ok(vec![parse_path(&self.path)?]),
            names => names.iter().map(|name| parse_path(&self.inside(name))).collect(),
        }
    }

    pub async fn require_free(&self, path: &WsPath) -> Result<(), Problem> {
        if self.find(self.head(), path.as_str()).await.is_err() {
            return Ok(());
        }
        Err(Problem::new(Code::Exists, format!("there is a '{}' here already", path.name()), "choose another name"))
    }

    pub async fn is_there_now(&self, path: &str) -> Result<bool> {
        let tree = self.web.replica.tree_at(&self.ticket.project_id, None).await?.1;
        Ok(self.web.replica.node_at(&self.ticket.project_id, tree, path).await?.is_some())
    }

    /// Where the person came from.
    fn origin(&self) -> String {
        self.in_place(self.url("files", &self.path))
    }

    /// The nearest folder that is still there, as one goes with its last file.
    async fn what_is_left(&self, mut folder: &str) -> Result<String> {
        while !folder.is_empty() && !self.is_there_now(folder).await? {
            folder = folder.rsplit_once('/').map_or("", |(above, _)| above);
        }
        Ok(if folder == self.path { self.origin() } else { self.url("files", folder) })
    }
}

fn named(paths: &[WsPath]) -> String {
    if let [only] = paths { format!("‘{}’", one_line(only.name())) } else { count(paths.len(), "item") }
}

pub async fn make_folder(request: PageRequest, Form(mut fields): Form<Fields>) -> Result<Response, Failure> {
    let folder = parse_path(&request.inside(fields.name.trim().trim_matches('/')))?;
    fields.message = format!("Add the folder {}", one_line(folder.as_str()));
    let step = request.once(&fields, async {
        request.require_free(&folder).await?;
        let path = parse_path(&format!("{folder}/{PLACEHOLDER}"))?;
        let (edits, brought) =
            request.web.replica.edits_to_save_text(&request.record, path, None, String::new()).await?;
        request.write(&fields, request.head(), Writing { brought, ..edits.into() }).await.map(Step::Done)
    });
    Ok(step.await?.then(|_| request.origin()))
}

pub async fn delete_page(request: PageRequest) -> Result<Page, Failure> {
    let (paths, mut listed) = (request.objects()?, Vec::new());
    for path in &paths {
        let files = request.web.replica.edits_to_delete(&request.record, request.head(), path.clone()).await?;
        let inside = files.iter().filter(|edit| edit.path.name() != PLACEHOLDER).count();
        listed.push(html! { code { (one_line(path.as_str())) } @if files.iter().any(|edit| edit.path != *path) { span .quiet { " a folder with " (count(inside, "file")) } } });
    }
    request
        .page(
            Tab::Files,
            "Delete",
            html! { section .narrow #delete {
             h2 { "Delete " (named(&paths)) "?" }
             (layout::some_of(listed))
             p { "This deletes it for everyone. The timeline can bring it back." }
             form .tools.confirm method="post" action=(request.address) {
              (request.fields(request.head()))
              button .danger autofocus { "Delete " (named(&paths)) }
              a .button href=(request.origin()) { "Cancel" }
             }
            } },
        )
        .await
}

pub async fn delete(request: PageRequest, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    let step = request.once(&fields, async {
        let mut edits = Vec::new();
        for path in request.objects()? {
            edits.extend(request.web.replica.edits_to_delete(&request.record, fields.at, path).await?);
        }
        request.write(&fields, fields.at, edits.into()).await.map(Step::Done)
    });
    let step = step.await?;
    let mut left =
        request.what_is_left(if request.picked.is_empty() { request.folder() } else { &request.path }).await?;
    for path in request.objects().unwrap_or_default() {
        if request.is_there_now(path.as_str()).await? {
            left = with(&left, "kept", true);
        }
    }
    Ok(step.then(|_| left))
}

/// `to` is a new name when renaming. Otherwise it is a path from the top: of a folder to move into, or a new one.
async fn moving(request: &PageRequest, to: &str) -> Result<Vec<Edit>> {
    let (paths, target, mut edits) = (request.objects()?, to.trim().trim_matches('/'), Vec::new());
    let is_folder = || async { request.find(request.head(), target).await.is_ok_and(|node| node.file().is_none()) };
    let is_into = !request.options.rename
        && (paths.len() > 1 || !request.picked.is_empty() || to.ends_with('/') || is_folder().await);
    for path in paths {
        let (folder, name) = match (request.options.rename, is_into) {
            (true, _) => (path.split().0, target),
            (_, true) => (target, path.name()),
            _ => ("", target),
        };
        let new = parse_path(format!("{folder}/{name}").trim_start_matches('/'))?;
        if new != path {
            // A file that it would replace is shown first. A folder would silently be mixed with it.
            if request.options.rename
                && request.find(request.head(), new.as_str()).await.is_ok_and(|node| node.file().is_none())
            {
                request.require_free(&new).await?;
            }
            edits.extend(request.web.replica.edits_to_move(&request.record, path, new).await?);
        }
    }
    Ok(edits)
}

fn replacing(edits: &[Edit]) -> Vec<WsPath> {
    edits.iter().filter(|edit| edit.from.is_some() && edit.to.is_some()).map(|edit| edit.path.clone()).collect()
}

async fn folders(request: &PageRequest) -> Result<Vec<String>> {
    let root = request.record.head.tree_id()?;
    request
        .with_files(move |objects, _| {
            let (mut found, mut next) = (vec![(String::new(), root)], 0);
            while let Some((path, id)) = found.get(next).filter(|_| found.len() < MOST_SUGGESTED).cloned() {
                for entry in ws_shared::git::tree::Tree::load(objects, id)?.entries() {
                    if let Node::Folder(inner) = entry.node {
                        found.push((format!("{path}{}/", String::from_utf8_lossy(entry.name)), inner));
                    }
                }
                next += 1;
            }
            Ok(found.into_iter().skip(1).take(MOST_SUGGESTED).map(|(path, _)| path).collect())
        })
        .await
}

pub async fn move_page(request: PageRequest) -> Result<Page, Failure> {
    let (paths, is_rename) = (request.objects()?, request.options.rename);
    let verb = if is_rename { "Rename" } else { "Move" };
    let content: Markup = match &request.options.to {
        Some(to) => html! {
         (replaced(&request, &replacing(&moving(&request, to).await?)).await?)
         (request.confirmation(&request.address, request.head(), &format!("{verb} and replace"), &request.origin(), html! { input type="hidden" name="name" value=(to); }))
        },
        None => html! { form .stack method="post" action=(request.address) {
         (request.fields(request.head()))
         @if is_rename {
          label for="name" { "New name" }
          input #name name="name" value=(paths[0].name()) required autofocus;
         } @else {
          label for="name" { "To the folder" }
          input #name name="name" list="folders" autofocus autocomplete="off" placeholder="Empty for the top of the project";
          datalist #folders { @for folder in folders(&request).await? { option value=(folder) {} } }
          input type="hidden" name="is_folder" value="true";
         }
         div .tools { button .primary { (verb) } a .button href=(request.origin()) { "Cancel" } }
        } },
    };
    request
        .page(Tab::Files, verb, html! { section .narrow #move { h2 { (verb) " " (named(&paths)) } (content) } })
        .await
}

/// Where the page's own file or folder went.
fn destination(source: &str, outcome: &Undone) -> Option<String> {
    let moved = outcome.paths.iter().find(|one| !one.from.is_empty() && is_within(&one.from, source))?;
    moved.path.strip_suffix(&moved.from[source.len()..]).map(String::from)
}

pub async fn move_them(request: PageRequest, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    let to = if fields.is_folder { format!("{}/", fields.name.trim()) } else { fields.name.clone() };
    let step = request.once(&fields, async {
        let edits = moving(&request, &to).await?;
        if !fields.confirmed && !replacing(&edits).is_empty() {
            return Ok(Step::Ask(with(&request.address, "to", &to)));
        }
        let as_seen = fields.confirmed.then(Vec::new);
        or_ask_again(
            request.write(&fields, request.head(), Writing { as_seen, ..edits.into() }).await,
            &request.address,
        )
    });
    let step = step.await?;
    let left = request.what_is_left(&request.path).await?;
    let followed = |outcome: &Undone| destination(&request.path, outcome).filter(|_| request.picked.is_empty());
    Ok(step.then(|outcome| followed(outcome).map_or(left, |path| request.url("files", &path))))
}
