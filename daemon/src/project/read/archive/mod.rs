//! A folder's real bytes as one archive, sent at the pace of its reader.

mod formats;
mod harmless;

use std::cell::Cell;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;

use anyhow::Result;
use formats::Archive;
use tokio::runtime::Handle;
use ws_shared::git::diff::walk_files;
use ws_shared::git::tree::Node;
use ws_shared::git::{Kind, Mode, Objects, Version};
use ws_shared::path::{RESERVED_FOLDER, is_within};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{ArchivePart, ArchiveRequest, ArchiveSummary, PACK_PIECE};
use ws_shared::rebase::{Content, Contents};
use ws_shared::text::one_line;

use super::files;
use crate::project::Replica;
use crate::support::streams::Sink;

struct Pipe<'a, S> {
    replies: &'a S,
    runtime: &'a Handle,
    /// An archive that is dropped writes its ending, and would then pass for a whole one.
    has_failed: &'a Cell<bool>,
}

impl<S: Sink<ArchivePart>> Write for Pipe<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PACK_PIECE)];
        if !self.has_failed.get() {
            let part = ArchivePart { data: piece.to_vec().into(), summary: None };
            self.runtime.block_on(self.replies.send(part)).map_err(io::Error::other)?;
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Packer<'a, W: Write> {
    archive: Archive<W>,
    objects: &'a dyn Objects,
    large: &'a mut dyn Contents,
    files: u64,
    /// A line for each file that is not stored as it is.
    altered: Vec<String>,
}

impl<W: Write> Packer<'_, W> {
    /// `path` is the node's own. If there are `names`, only those of its entries are taken.
    fn add_all(&mut self, node: Node, path: &str, names: &[String]) -> Result<()> {
        let mut outcome = node.file().map_or(Ok(()), |file| self.add(path.rsplit('/').next().unwrap_or(path), file));
        if let Some(folder) = node.folder() {
            // From the real path, as only the top folder has reserved names.
            let top = (!path.is_empty()).then(|| files::parse_path(path)).transpose()?;
            _ = walk_files(self.objects, top.as_ref(), folder, &mut |file, version| {
                let inside = file.as_str()[path.len()..].trim_start_matches('/');
                if names.is_empty() || names.iter().any(|name| is_within(inside, name)) {
                    outcome = self.add(inside, version);
                }
                Ok(if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
        }
        outcome?;
        let list = self.altered.concat();
        let name = format!("{RESERVED_FOLDER}/altered.txt");
        if list.is_empty() {
            Ok(())
        } else {
            self.archive.add_file(&name, Mode::File, list.len() as u64, list.as_bytes())
        }
    }

    fn add(&mut self, path: &str, version: Version) -> Result<()> {
        let (renamed, blob) = (harmless::name(path), self.objects.read(Kind::Blob, version.id)?);
        let name = renamed.as_deref().unwrap_or(path);
        let why = "as its name could have unpacked outside this folder";
        self.altered
            .extend(renamed.iter().map(|name| format!("{} is stored as {}, {why}\n", one_line(path), one_line(name))));
        self.files += 1;
        if version.is_link() {
            match str::from_utf8(&blob).ok().filter(|target| harmless::is_link_inside(name, target)) {
                Some(target) => return self.archive.add_link(name, target),
                None => self.altered.push(format!(
                    "{} is a link that may lead outside this folder, and is stored as a file that holds its target\n",
                    one_line(name)
                )),
            }
        }
        let Some(pointer) = self.objects.pointer(version)? else {
            return self.archive.add_file(name, version.mode, blob.len() as u64, blob.as_slice());
        };
        let Content::Ready(content) = self.large.open(pointer)? else {
            return Err(Problem::new(
                Code::NotFound,
                format!("the content of {path} is no longer kept"),
                "choose a later change",
            )
            .into());
        };
        self.archive.add_file(name, version.mode, pointer.size, content)
    }
}

impl Replica {
    pub async fn send_archive(
        &self,
        project_id: &str,
        ArchiveRequest { path, at, format, names }: ArchiveRequest,
        replies: impl Sink<ArchivePart> + Send + 'static,
    ) -> Result<()> {
        let ((change, tree), runtime) = (self.tree_at(project_id, at).await?, Handle::current());
        let time = self.find_change(project_id, change).await?.map_or(0, |change| change.time);
        self.with_files(project_id, move |objects, large| {
            let (path, has_failed) = (path.trim_matches('/'), &Cell::new(false));
            let node = files::find(objects, tree, path, change)?;
            let output =
                BufWriter::with_capacity(PACK_PIECE, Pipe { replies: &replies, runtime: &runtime, has_failed });
            let mut packer =
                Packer { archive: Archive::new(&format, time, output)?, objects, large, files: 0, altered: Vec::new() };
            packer.add_all(node, path, &names).inspect_err(|_| has_failed.set(true))?;
            let summary = Some(ArchiveSummary { change, files: packer.files, altered: packer.altered.len() as u64 });
            packer.archive.finish()?;
            runtime.block_on(replies.send(ArchivePart { summary, ..ArchivePart::default() }))
        })
        .await
    }
}
