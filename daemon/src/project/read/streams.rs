//! Logs, diffs, files and texts, sent in parts at the pace of their reader.

use anyhow::Result;
use futures_util::TryStreamExt;
use tokio::runtime::Handle;
use ws_shared::document::MAX_DESCRIBED;
use ws_shared::git::diff::Diff;
use ws_shared::git::{Kind, Objects};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::Problem;
use ws_shared::proto::{
    Change, DescribeRequest, Descriptions, DiffPart, DiffRequest, FilePart, LogRequest, PACK_PIECE, ReadRequest, Source,
};

use super::compare::changed_files;
use super::files;
use crate::access::ticket::Ticket;
use crate::project::Replica;
use crate::support::streams::Sink;

fn pointer_of(source: &Source) -> Result<Pointer, Problem> {
    source
        .pointer()
        .ok_or_else(|| Problem::invalid("that is no SHA-256 hash", "give the oid of a pointer, as 64 hex digits"))
}

impl Replica {
    pub async fn describe(&self, project_id: &str, request: DescribeRequest) -> Result<Descriptions> {
        if request.sources.len() > MAX_DESCRIBED {
            return Err(
                Problem::invalid("too many sources in one call", format!("ask for at most {MAX_DESCRIBED}")).into()
            );
        }
        let sources = request.sources.iter().map(pointer_of).collect::<Result<Vec<_>, _>>()?;
        Ok(Descriptions { descriptions: self.storage.describe(project_id, &sources).await?, reads_inline: true })
    }

    pub async fn send_text(&self, project_id: &str, source: Source, replies: impl Sink<FilePart>) -> Result<()> {
        let mut pieces = self.storage.read_text(project_id, pointer_of(&source)?, u64::MAX).await?;
        while let Some(data) = pieces.try_next().await? {
            for piece in data.chunks(PACK_PIECE) {
                replies.send(FilePart { data: data.slice_ref(piece), is_pointer: false }).await?;
            }
        }
        Ok(())
    }

    pub async fn send_log(&self, ticket: &Ticket, filter: LogRequest, replies: impl Sink<Change>) -> Result<()> {
        let mut log = self.log(&ticket.project_id, &ticket.actor, filter).await?;
        while let Some(page) = Some(log.next_page().await?).filter(|page| !page.is_empty()) {
            for change in page {
                replies.send(change).await?;
            }
        }
        Ok(())
    }

    pub async fn send_diff(
        &self,
        project_id: &str,
        request: DiffRequest,
        replies: impl Sink<DiffPart> + Send + 'static,
    ) -> Result<()> {
        let (record, runtime) = (self.readable(project_id).await?, Handle::current());
        let trees = self.trees_at(&record, &[request.to.unwrap_or(record.head.change), request.from]).await?;
        self.with_files(project_id, move |objects, large| {
            if files::find(objects, trees[1], &request.path, request.from).is_err() {
                files::find(objects, trees[0], &request.path, request.to.unwrap_or(record.head.change))?;
            }
            for changed in changed_files(objects, &Diff::between(objects, trees[1], trees[0])?.files, &request.path) {
                let (patch, mut file) = (changed.patch(objects, large)?, Some(changed.change));
                for piece in patch.chunks(PACK_PIECE) {
                    runtime.block_on(replies.send(DiffPart { file: file.take(), patch: piece.to_vec().into() }))?;
                }
            }
            Ok(())
        })
        .await
    }

    pub async fn send_file(
        &self,
        project_id: &str,
        ReadRequest { path, at }: ReadRequest,
        replies: impl Sink<FilePart>,
    ) -> Result<()> {
        let (at, tree) = self.tree_at(project_id, at).await?;
        let (data, is_pointer) = self
            .with_files(project_id, move |objects, _| {
                let version = files::find_file(objects, tree, &path, at)?;
                Ok((objects.read(Kind::Blob, version.id)?, objects.pointer(version)?.is_some()))
            })
            .await?;
        for piece in data.chunks(PACK_PIECE) {
            replies.send(FilePart { data: piece.to_vec().into(), is_pointer }).await?;
        }
        Ok(())
    }
}
