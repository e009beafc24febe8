//! A fork shares nothing that can change with its source: it gets its own pack, blobs and records, then its name.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use ws_shared::git::diff::Diff;
use ws_shared::git::{Kind, Memory, ObjectId};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::proto::{Actor, Change, ForkRequest, Head, Origin, Project, SubmitHeader, Usage};
use ws_shared::{contract, random, time};

use super::timeline;
use crate::access::projects::{check_name, name_taken};
use crate::access::ticket::{Ticket, require_within};
use crate::project::{Replica, record};
use crate::storage::blobs::{UPLOAD_TIME, new_key};
use crate::storage::database::{Beginning, Content, Due, History, ProjectRecord};
use crate::storage::git::packs::Workbench;
use crate::support::blocking;

const COPIES_AT_ONCE: usize = 8;

impl Replica {
    pub async fn fork(&self, ticket: &Ticket, ForkRequest { name, at }: ForkRequest) -> Result<ProjectRecord> {
        ticket.require_admin()?;
        require_within(&ticket.admin_prefix, &name)?;
        let (source_id, actor) = (&ticket.project_id, &ticket.actor);
        check_name(&name)?;
        if self.records.project_id(&name).await?.is_some() {
            return Err(name_taken(&name).into());
        }
        // No collection of the source may take what is being copied.
        let lease = self.lease(source_id).await?;
        let outcome = async {
            let source = self.readable(source_id).await?;
            let change = at.unwrap_or(source.head.change);
            let forked_from = Some(Origin { project_id: source_id.clone(), project: ticket.project.clone(), change });
            let fork = Project {
                id: random::hex::<12>()?,
                name,
                created: time::now(),
                forked_from,
                ..source.project.value.clone()
            };
            // If it never gets its name, this frees what was copied.
            self.records.schedule(&Due::at(&fork, time::now() + time::millis(UPLOAD_TIME))).await?;
            let beginning = self.copy_project(&source, &fork.id, change, actor).await?;
            if !self.records.add_project(&fork, &beginning).await? {
                return Err(name_taken(&fork.name).into());
            }
            self.digest_log(&fork.id).await?;
            self.records.project(&fork.id).await
        }
        .await;
        lease.release().await;
        outcome
    }

    async fn copy_project(&self, source: &ProjectRecord, fork_id: &str, at: u64, actor: &Actor) -> Result<Beginning> {
        let (tree, mut stops) = (self.trees_at(source, &[at]).await?[0], self.stops(source).await?);
        stops.retain(|stop| stop.number <= at);
        let Some(commit) = stops.last().map(|stop| stop.commit.to_string()) else { return Ok(Beginning::default()) };
        let (from, to, roots) = (self.project(&source.project.id), self.project(fork_id), [commit.clone()]);
        let (git_bytes, timeline, pointers, usage) = blocking(move || {
            let (from, to, mut extra, mut pointers) =
                (&from.repository, &to.repository, Memory::default(), BTreeSet::new());
            let (bench, timeline) = (Workbench::beside(from)?, extra.write(Kind::Blob, timeline::encode(&stops))?);
            to.ensure_exists()?;
            bench.pack(from, &["--revs"], &roots)?;
            bench.add_objects(from, &extra)?;
            let bytes = bench.admit(to)?;
            to.write_branch(&roots[0])?;
            to.list_pointers(&roots, |pointer, _| {
                pointers.insert(pointer);
            })?;
            Ok((bytes, timeline, pointers, usage_of(&to.objects()?, tree)?))
        })
        .await?;
        self.storage.copy_texts(&source.project.id, fork_id, &Vec::from_iter(pointers.clone())).await?;
        let lfs_bytes = self.copy_contents(&source.project.id, fork_id, pointers).await?;
        let last = self.copy_changes(&source.project.id, fork_id, at).await?;
        let head = Head { change: at + 1, commit, tree: tree.to_string(), usage: Some(usage) };
        let header =
            SubmitHeader { message: format!("Fork {} at change {at}", source.project.name), ..SubmitHeader::default() };
        self.records
            .add_changes(
                fork_id,
                &[record::change(
                    &Head { tree: last.tree_after, ..Head::default() },
                    &head,
                    actor,
                    &header,
                    Vec::new(),
                )],
            )
            .await?;
        let mut tags = self.records.tags(source).await?;
        tags.retain(|one| one.tag.change <= at);
        self.records.add_first_tags(fork_id, &tags).await?;
        let history = History {
            rewritten_at: head.change,
            timeline: Some(timeline),
            thinned_through: source.history.thinned_through.min(at),
            tags_made: tags.len() as u64,
            merged_through: at,
            ..History::default()
        };
        Ok(Beginning { head, git_bytes, lfs_bytes, history })
    }

    /// Returns the bytes that it stored.
    async fn copy_contents(&self, source_id: &str, fork_id: &str, pointers: BTreeSet<Pointer>) -> Result<u64> {
        let hashes: Vec<_> = pointers.iter().map(|pointer| pointer.oid).collect();
        let mut stored = self.records.contents(source_id, hashes).await?;
        let contents = pointers.iter().map(|pointer| stored.remove(pointer).map(|content| content.value));
        let contents: Vec<_> = contents.collect::<Option<_>>().context("a pointer's content is missing")?;
        let own_bytes: u64 = contents.iter().map(Content::stored_bytes).sum();
        let (chunked, whole): (_, Vec<_>) = contents.into_iter().partition(Content::is_chunked);
        let copy = |Content { pointer, key: old, .. }| async move {
            let key = new_key(fork_id, pointer.oid)?;
            self.storage.blobs.copy(&old, &key).await.map(|()| (pointer, key))
        };
        let mut copies: Vec<_> = stream::iter(whole).map(copy).buffer_unordered(COPIES_AT_ONCE).try_collect().await?;
        let (lists, pack_bytes) = self.storage.fork_chunked(source_id, fork_id, chunked).await?;
        copies.extend(lists);
        self.records.add_first_contents(fork_id, copies).await.map(|()| own_bytes + pack_bytes)
    }

    /// Returns the last.
    async fn copy_changes(&self, source_id: &str, fork_id: &str, through: u64) -> Result<Change> {
        let (mut outbox, mut last) = (self.records.outbox(source_id, 0, through), Change::default());
        while !outbox.is_done() {
            let mut batch = outbox.next_batch().await?;
            self.records.add_changes(fork_id, &batch).await?;
            last = batch.pop().unwrap_or(last);
        }
        Ok(last)
    }
}

fn usage_of(objects: &dyn ws_shared::git::Objects, tree: ObjectId) -> Result<Usage> {
    Ok(contract::usage_after(objects, Usage::default(), &Diff::between(objects, ObjectId::EMPTY_TREE, tree)?)?)
}
