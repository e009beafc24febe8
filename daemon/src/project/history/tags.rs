//! Tags: names for changes, whose content compaction keeps.

use std::collections::HashMap;

use anyhow::Result;
use ws_shared::change_name::{ChangeName, check_tag};
use ws_shared::git::ObjectId;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Change, Tag, TagRequest};
use ws_shared::time;

use crate::access::ticket::Ticket;
use crate::project::Replica;
use crate::storage::database::{ProjectRecord, Stored, StoredTag};

const MAX_TAGS: usize = 1000;

/// The tags of each change.
#[derive(Default)]
pub struct TagsByChange(HashMap<u64, Vec<String>>);

impl TagsByChange {
    pub fn put_on(&self, change: Change) -> Change {
        Change { tags: self.0.get(&change.number).cloned().unwrap_or_default(), ..change }
    }
}

impl Replica {
    /// Also returns whether it is new. Asking again for the same tag is no error.
    pub async fn create_tag(&self, ticket: &Ticket, TagRequest { name, at }: TagRequest) -> Result<(Tag, bool)> {
        ticket.require_write()?;
        check_tag(&name)?;
        // It waits for a compaction that is under way, and does not make that fail.
        let lease = self.lease(&ticket.project_id).await?;
        let outcome = self.create_tag_under_lease(ticket, name, at).await;
        lease.release().await;
        outcome
    }

    async fn create_tag_under_lease(&self, ticket: &Ticket, name: String, at: Option<u64>) -> Result<(Tag, bool)> {
        loop {
            let record = self.readable(&ticket.project_id).await?;
            let (change, all) = (at.unwrap_or(record.head.change), self.records.tags(&record).await?);
            match all.iter().find(|one| one.tag.name == name) {
                Some(same) if same.tag.change == change => return Ok((same.tag.clone(), false)),
                Some(other) => {
                    let message = format!("the tag '{name}' already names change {}", other.tag.change);
                    return Err(Problem::new(
                        Code::Exists,
                        message,
                        format!("choose another name, or first run `wsctl tag --delete {name}`"),
                    )
                    .into());
                }
                None if all.len() >= MAX_TAGS => {
                    let message = format!("the project has {MAX_TAGS} tags, which is its limit");
                    return Err(Problem::new(Code::TooLarge, message, "delete some with `wsctl tag --delete`").into());
                }
                None if change == 0 => {
                    return Err(Problem::invalid(
                        "change 0 is the empty project, which cannot be tagged",
                        "save a file first, or name a later change",
                    )
                    .into());
                }
                None => {}
            }
            self.trees_at(&record, &[change]).await?;
            let (user, agent) = (ticket.actor.user.clone(), ticket.actor.agent.clone());
            let tag = Tag { name: name.clone(), change, user, agent, time: time::now() };
            let stored = StoredTag::new(tag, self.change(&ticket.project_id, change).await?.commit.parse()?);
            if self.records.add_tag(&record, &stored).await? {
                return Ok((stored.tag, true));
            }
        }
    }

    /// Compaction may then drop what it named, so not everyone may.
    pub async fn delete_tag(&self, ticket: &Ticket, name: &str) -> Result<Tag> {
        ticket.require_write()?;
        loop {
            let stored = self.stored_tag(&ticket.project_id, name).await?;
            if !ticket.is_admin && stored.tag.user != ticket.actor.user {
                let message = format!("the tag '{name}' is {}'s", stored.tag.user);
                return Err(Problem::new(Code::Forbidden, message, "only that user or an admin may delete it").into());
            } else if self.records.remove_tag(&ticket.project_id, &stored).await? {
                return Ok(stored.value.tag);
            }
        }
    }

    async fn stored_tag(&self, project_id: &str, name: &str) -> Result<Stored<StoredTag>> {
        check_tag(name)?;
        let unknown = || {
            Problem::new(
                Code::NotFound,
                format!("there is no tag '{name}'"),
                "see the tags with `wsctl tag --list`, or give a change's number",
            )
        };
        Ok(self.records.tag(project_id, name).await?.ok_or_else(unknown)?)
    }

    pub async fn tag(&self, project_id: &str, name: &str) -> Result<Tag> {
        Ok(self.stored_tag(project_id, name).await?.value.tag)
    }

    /// By name.
    pub async fn tags(&self, project_id: &str) -> Result<Vec<Tag>> {
        Ok(self.records.tags(&self.records.project(project_id).await?).await?.into_iter().map(|one| one.tag).collect())
    }

    pub async fn number_of(&self, project_id: &str, name: ChangeName) -> Result<u64> {
        match name {
            ChangeName::Number(number) => Ok(number),
            ChangeName::Tag(name) => Ok(self.tag(project_id, &name).await?.change),
        }
    }

    pub async fn number_if_given(&self, project_id: &str, name: Option<ChangeName>) -> Result<Option<u64>> {
        let Some(name) = name else { return Ok(None) };
        self.number_of(project_id, name).await.map(Some)
    }

    pub async fn tags_by_change(&self, record: &ProjectRecord) -> Result<TagsByChange> {
        let mut tags = TagsByChange::default();
        self.records
            .tags(record)
            .await?
            .into_iter()
            .for_each(|one| tags.0.entry(one.tag.change).or_default().push(one.tag.name));
        Ok(tags)
    }

    /// For Git: each tag of the record's history, with the commit that stands for its change now.
    pub(in crate::project) async fn tagged_commits(&self, record: &ProjectRecord) -> Result<Vec<(String, ObjectId)>> {
        let tags = self.records.tags(record).await?;
        let stops = if tags.is_empty() { Vec::new() } else { self.rewritten_stops(record).await? };
        let with_commit =
            |StoredTag { tag, commit, .. }| match stops.binary_search_by_key(&tag.change, |stop| stop.number) {
                Ok(at) => Some((tag.name, stops[at].commit)),
                Err(_) => (record.history.rewritten_at..=record.head.change)
                    .contains(&tag.change)
                    .then_some((tag.name, commit)),
            };
        Ok(tags.into_iter().filter_map(with_commit).collect())
    }
}
