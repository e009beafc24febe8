//! Reading the outbox backwards, through a filter.

use anyhow::Result;
use ws_shared::git::diff::Diff;
use ws_shared::moves;
use ws_shared::path::is_within;
use ws_shared::proto::{self, Change, LogRequest, PathChange, op};

use super::{Replica, blocking};
use crate::reply_stream::Replies;

impl Replica {
    pub(super) async fn send_log(
        &self,
        project_id: &str,
        mut filter: LogRequest,
        replies: Replies<Change>,
    ) -> Result<()> {
        let mut left = if filter.limit == 0 { u64::MAX } else { filter.limit };
        let mut before = u64::MAX;
        while before > filter.since.saturating_add(1) {
            let page = self.records.changes_before(project_id, before).await?;
            before = page.last().map_or(0, |oldest| oldest.number);
            for change in page.into_iter().filter(|change| change.number > filter.since) {
                if !filter.path.is_empty() && !follow(&mut filter.path, &self.all_paths(project_id, &change).await?) {
                    continue;
                }
                let pairs =
                    [(&filter.user, &change.user), (&filter.agent, &change.agent), (&filter.session, &change.session)];
                if pairs.iter().all(|(wanted, actual)| wanted.is_empty() || wanted == actual) {
                    replies.send(change).await?;
                    left -= 1;
                    if left == 0 {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    async fn all_paths(&self, project_id: &str, change: &Change) -> Result<Vec<PathChange>> {
        if change.path_count <= change.paths.len() as u64 {
            return Ok(change.paths.clone());
        }
        let (project, before, after) =
            (self.project(project_id), proto::tree_id(&change.tree_before)?, proto::tree_id(&change.tree_after)?);
        let diff = blocking(move || Ok(Diff::between(&project.repository.objects()?, before, after))).await?;
        match diff {
            Err(ws_shared::git::Error::Missing(_)) => Ok(change.paths.clone()),
            diff => Ok(moves::describe(&diff?.files)),
        }
    }
}

/// Whether a change touches `path`. If it moved the file there, `path` becomes the name that older changes know.
fn follow(path: &mut String, changed: &[PathChange]) -> bool {
    if let Some(arrival) = changed.iter().find(|change| change.op == op::MOVE && change.path == *path) {
        path.clone_from(&arrival.from);
        return true;
    }
    changed.iter().any(|change| is_within(&change.path, path) || is_within(&change.from, path))
}
