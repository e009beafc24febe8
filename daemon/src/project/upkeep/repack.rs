//! Replacing packs by fewer or smaller ones. The new pack is durable before an old one goes.

use std::collections::HashSet;
use std::fs::File;
use std::sync::atomic::Ordering;

use anyhow::Result;
use ws_shared::git::ObjectId;

use super::Lease;
use crate::project::Replica;
use crate::storage::git::command;
use crate::storage::git::packs::{Pack, Workbench};
use crate::support::blocking;
use crate::support::errors::is_disk_full;

/// Each submit adds a pack, and each lookup may search them all.
const MAX_PACKS: usize = 48;

/// How many of the smallest packs to join, so that each pack is at least twice all smaller ones together.
/// Then an object is rewritten only each time that the repository doubles.
fn count_to_join(ascending_sizes: impl Iterator<Item = u64>) -> usize {
    let (mut smaller, mut count) = (0, 0);
    for (at, size) in ascending_sizes.enumerate() {
        if size < 2 * smaller {
            count = at + 1;
        }
        smaller += size;
    }
    count
}

impl Replica {
    /// Joins small packs. It drops no object, reachable or not.
    pub(super) async fn roll_up(&self, project_id: &str) -> Result<()> {
        let project = self.project(project_id);
        project.tended.store(project.feed.accepted(), Ordering::Relaxed);
        let Some(record) = self.records.find_project(project_id).await? else { return Ok(()) };
        let commit = record.head.commit.clone();
        let count = blocking(move || {
            project.repository.write_branch(&commit).and_then(|()| Ok(project.repository.packs()?.len()))
        })
        .await?;
        if count <= MAX_PACKS {
            return Ok(());
        }
        let lease = self.lease(project_id).await?;
        let outcome = async {
            let mut packs = lease.packs().await?;
            packs.retain(|pack| pack.has_index);
            packs.sort_by_key(|pack| pack.bytes);
            let kept = packs.split_off(count_to_join(packs.iter().map(|pack| pack.bytes)));
            let named = |mark: &str, packs: &[Pack]| {
                packs.iter().map(|pack| format!("{mark}{}.pack", pack.name)).collect::<Vec<_>>()
            };
            lease.replace(packs.clone(), &["--stdin-packs"], [named("", &packs), named("^", &kept)].concat()).await?;
            self.records.set_git_bytes(&record, lease.stored_bytes().await?).await
        }
        .await;
        lease.release().await;
        outcome
    }
}

impl Lease {
    pub(super) async fn packs(&self) -> Result<Vec<Pack>> {
        let project = self.project.clone();
        blocking(move || Ok(project.repository.packs()?)).await
    }

    pub(super) async fn stored_bytes(&self) -> Result<u64> {
        Ok(self.packs().await?.iter().map(|pack| pack.bytes).sum())
    }

    async fn replace(&self, old: Vec<Pack>, options: &'static [&str], input: Vec<String>) -> Result<()> {
        let (writer, remover) = (self.project.clone(), self.project.clone());
        if !input.is_empty() {
            blocking(move || {
                let bench = Workbench::beside(&writer.repository)?;
                bench.pack(&writer.repository, options, &input)?;
                Ok(bench.admit(&writer.repository)?)
            })
            .await?;
        }
        self.confirm().await?;
        blocking(move || Ok(remover.repository.remove_packs(&old)?)).await
    }

    /// Drops from these packs whatever `roots` do not reach.
    pub(super) async fn keep_reachable(&self, packs: Vec<Pack>, roots: Vec<String>) -> Result<()> {
        match self.replace(packs.clone(), &["--revs"], roots.clone()).await {
            Err(error) if is_disk_full(&error) => self.keep_reachable_pack_by_pack(packs, roots).await,
            result => result,
        }
    }

    /// For a disk with no room for a second copy: each step frees space for the next.
    async fn keep_reachable_pack_by_pack(&self, packs: Vec<Pack>, roots: Vec<String>) -> Result<()> {
        let project = self.project.clone();
        let mut wasteful = blocking(move || {
            let (repository, mut reachable, mut wasteful) = (&project.repository, HashSet::new(), Vec::new());
            repository.list_objects(&["--objects", "--no-object-names"], &roots, |id, _| {
                reachable.insert(id);
                Ok(())
            })?;
            for pack in packs {
                let (mut wanted, mut has_garbage) = (Vec::new(), !pack.has_index);
                if pack.has_index {
                    let mut git = command::git(&repository.path);
                    git.arg("show-index")
                        .stdin(File::open(repository.pack_folder().join(format!("{}.idx", pack.name)))?);
                    command::each_line(git, |line| {
                        let id: ObjectId = line.split(' ').nth(1).unwrap_or_default().parse()?;
                        if reachable.contains(&id) {
                            wanted.push(id.to_string())
                        } else {
                            has_garbage = true
                        }
                        Ok(())
                    })?;
                }
                wasteful.extend(has_garbage.then_some((pack, wanted)));
            }
            Ok(wasteful)
        })
        .await?;
        let useless = wasteful.extract_if(.., |(_, wanted)| wanted.is_empty()).map(|(pack, _)| pack).collect();
        self.replace(useless, &[], Vec::new()).await?;
        wasteful.sort_by_key(|(pack, _)| pack.bytes);
        for (pack, wanted) in wasteful {
            self.replace(vec![pack], &[], wanted).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_packs_of_similar_size_are_joined() {
        for (sizes, count) in [(&[1, 1, 1, 100][..], 3), (&[1, 1, 1, 5, 100], 4), (&[1, 3, 9], 0), (&[1, 10, 11], 3)] {
            assert_eq!(super::count_to_join(sizes.iter().copied()), count, "{sizes:?}");
        }
    }
}
