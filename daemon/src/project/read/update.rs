//! What a caller lacks: the changes after its position, and the objects of the head's tree.

use std::collections::{BTreeSet, HashSet};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::BytesMut;
use tokio::io::AsyncReadExt;
use ws_shared::git::diff::Diff;
use ws_shared::git::pack::PackWriter;
use ws_shared::git::{self, ObjectId, Objects, Overlay};
use ws_shared::parts::Parts;
use ws_shared::proto::{self, FetchRequest, PACK_PIECE, Position, Update};

use crate::project::{OpenProject, Replica};
use crate::storage::database::ProjectRecord;
use crate::storage::git::command;
use crate::storage::git::repository::ObjectReader;
use crate::support::blocking;
use crate::support::streams::Sink;

/// Up to these sizes an update is built in memory and fits one message. Beyond, Git streams it.
const SMALL_OBJECTS: usize = 256;
const SMALL_BYTES: u64 = 1 << 20;
const SMALL_CHANGES: u64 = 64;

/// The span from a caller's position to the head.
struct Span {
    from_tree: ObjectId,
    to_tree: ObjectId,
    parts: Parts,
    head: u64,
    /// The last message, without changes or pack.
    closing: Update,
}

enum Payload {
    Small(Vec<u8>),
    Large(Vec<ObjectId>),
}

impl Replica {
    pub async fn send_update(&self, project_id: &str, request: &FetchRequest, sink: &impl Sink<Update>) -> Result<()> {
        self.send_update_without(HashSet::new(), project_id, request, sink).await
    }

    /// The caller has the `known` objects, and all that they name.
    pub async fn send_update_without(
        &self,
        known: HashSet<ObjectId>,
        project_id: &str,
        request: &FetchRequest,
        sink: &impl Sink<Update>,
    ) -> Result<()> {
        let (project, parts) = (self.project(project_id), Parts::new(&request.only)?);
        let mut span = self.span(&self.readable(project_id).await?, request.since.as_ref(), &parts).await?;
        if request.whole_pack {
            span.from_tree = ObjectId::EMPTY_TREE;
        }
        let mut outbox = self.records.outbox(project_id, span.closing.since, span.head);
        let mut part = Update { changes: outbox.next_batch().await?, ..Update::default() };
        while !outbox.is_done() {
            sink.send(part).await?;
            part = Update { changes: outbox.next_batch().await?, ..Update::default() };
        }
        match pack(&project, &span, usize::MAX, known).await?.context("the head's tree is too large to compare")? {
            Payload::Small(bytes) => part.pack = bytes.into(),
            Payload::Large(objects) => self.stream_pack(&project, objects, sink).await?,
        }
        sink.send(Update { changes: part.changes, pack: part.pack, ..span.closing }).await
    }

    /// The whole update in one message, or else an announcement of it.
    pub async fn brief_update(
        &self,
        record: &ProjectRecord,
        since: Option<&Position>,
        parts: &Parts,
    ) -> Result<Update> {
        let project = self.project(&record.project.id);
        let span = self.span(record, since, parts).await?;
        if since.is_some() && !span.closing.rejoin && span.head - span.closing.since <= SMALL_CHANGES {
            let mut outbox = self.records.outbox(&project.id, span.closing.since, span.head);
            let changes = outbox.next_batch().await?;
            if outbox.is_done()
                && let Some(Payload::Small(bytes)) = pack(&project, &span, SMALL_OBJECTS, HashSet::new()).await?
            {
                return Ok(Update { changes, pack: bytes.into(), ..span.closing });
            }
        }
        Ok(Update { announcement: true, ..span.closing })
    }

    async fn span(&self, record: &ProjectRecord, since: Option<&Position>, parts: &Parts) -> Result<Span> {
        let (id, head) = (&record.project.id, &record.head.value);
        let known = match since {
            Some(since) if since.project_id != *id || since.change > head.change => None,
            Some(since) if since.change == 0 && since.tree.is_empty() || *since == head.position(id) => Some(since),
            Some(since) => self
                .records
                .change(id, since.change)
                .await?
                .filter(|change| change.tree_after == since.tree)
                .map(|_| since),
            None => None,
        };
        let closing = Update {
            head: Some(head.clone()),
            project: Some(record.project.value.clone()),
            since: known.map_or(head.change, |known| known.change),
            rejoin: since.is_some() && known.is_none(),
            is_partial: !parts.is_whole(),
            ..Update::default()
        };
        let from_tree = proto::tree_id(known.map_or("", |known| &known.tree))?;
        Ok(Span { from_tree, to_tree: head.tree_id()?, parts: parts.clone(), head: head.change, closing })
    }

    /// Git copies objects out of its packs without inflating them.
    async fn stream_pack(&self, project: &OpenProject, objects: Vec<ObjectId>, sink: &impl Sink<Update>) -> Result<()> {
        let scratch = self.storage.scratch.clone();
        let list = blocking(move || Ok(command::lines(&scratch, objects)?));
        let mut git = tokio::process::Command::from(command::git(&project.repository.path));
        git.args(["pack-objects", "--stdout", "--quiet", "--window=0"])
            .stdin(Stdio::from(list.await?))
            .kill_on_drop(true);
        let mut child = git.spawn()?;
        let mut output = child.stdout.take().context("git has no output")?;
        loop {
            let mut piece = BytesMut::with_capacity(PACK_PIECE);
            while piece.len() < PACK_PIECE && output.read_buf(&mut piece).await? > 0 {}
            if piece.is_empty() {
                return command::succeeded("pack-objects", child.wait_with_output().await?).map(drop);
            }
            sink.send(Update { pack: piece.freeze(), ..Update::default() }).await?;
        }
    }
}

/// None if more than `entries` files and folders differ.
async fn pack(
    project: &Arc<OpenProject>,
    span: &Span,
    entries: usize,
    known: HashSet<ObjectId>,
) -> Result<Option<Payload>> {
    let (project, parts, from, to) = (project.clone(), span.parts.clone(), span.from_tree, span.to_tree);
    if from == to {
        return Ok(Some(Payload::Small(Vec::new())));
    }
    blocking(move || {
        let objects = project.repository.objects()?;
        let lacked = match lacked_objects(&objects, &parts, [from, to], entries) {
            // The caller's tree was compacted or purged away, so it gets the head's whole.
            Err(git::Error::Missing(_)) => lacked_objects(&objects, &parts, [ObjectId::EMPTY_TREE, to], entries),
            lacked => lacked,
        };
        let mut ids = match lacked {
            Err(git::Error::TooLarge(_)) => return Ok(None),
            lacked => lacked?,
        };
        ids.retain(|id| !known.contains(id));
        Ok(Some(small_pack(&objects, &ids)?.map_or(Payload::Large(ids), Payload::Small)))
    })
    .await
}

/// The caller makes the trees of its view by itself, from the real ones.
fn lacked_objects(
    stored: &dyn Objects,
    parts: &Parts,
    [from, to]: [ObjectId; 2],
    entries: usize,
) -> git::Result<Vec<ObjectId>> {
    let mut objects = Overlay::on(stored);
    let (old, new) = (parts.view(&mut objects, from)?, parts.view(&mut objects, to)?);
    let mut ids = Diff::bounded(&objects, old.tree, new.tree, entries)?.new_objects();
    let real: BTreeSet<_> = new.real_trees.into_iter().filter(|id| !old.real_trees.contains(id)).collect();
    ids.retain(|id| {
        !real.contains(id) && (!objects.new.0.contains_key(id) || matches!(stored.header(*id), Ok(Some(_))))
    });
    Ok(real.into_iter().chain(ids).collect())
}

fn small_pack(objects: &ObjectReader, ids: &[ObjectId]) -> git::Result<Option<Vec<u8>>> {
    if ids.len() > SMALL_OBJECTS {
        return Ok(None);
    }
    let (mut writer, mut bytes) = (PackWriter::new(Vec::new(), ids.len())?, 0);
    for &id in ids {
        // The header first, so that a large object is never read.
        bytes += objects.header(id)?.ok_or(git::Error::Missing(id))?.1;
        if bytes > SMALL_BYTES {
            return Ok(None);
        }
        let (kind, size, deflated) = objects.deflated(id)?;
        writer.add_deflated(kind, size as u64, &deflated)?;
    }
    Ok(Some(writer.finish()?))
}
