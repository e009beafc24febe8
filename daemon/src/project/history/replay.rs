//! Making commits again, on other parents and perhaps without a path.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use ws_shared::git::commit::Commit;
use ws_shared::git::{Kind, Memory, ObjectId, Overlay};

use super::purge::Eraser;
use super::timeline::Stop;
use crate::project::OpenProject;

const BYTES_AT_ONCE: usize = 32 << 20;

pub struct Replay {
    pub project: Arc<OpenProject>,
    /// What stands for each change so far.
    pub stops: Vec<Stop>,
    pub eraser: Option<Eraser>,
    /// The last of the old commits that was replayed, and what became of each.
    tip: Option<ObjectId>,
    commits: HashMap<ObjectId, ObjectId>,
    /// What replaces a parent that was thinned away.
    floor: Option<ObjectId>,
    unwritten: Memory,
    unwritten_bytes: usize,
    pub written_bytes: u64,
}

impl Replay {
    pub fn new(project: Arc<OpenProject>, eraser: Option<Eraser>) -> Self {
        Self {
            project,
            stops: Vec::new(),
            eraser,
            tip: None,
            commits: HashMap::new(),
            floor: None,
            unwritten: Memory::default(),
            unwritten_bytes: 0,
            written_bytes: 0,
        }
    }

    /// Lets `snapshot` stand for a change, and for all history before it.
    pub fn thin(&mut self, stop: Stop, snapshot: Vec<u8>) -> Result<()> {
        let commit = self.write(Kind::Commit, snapshot)?;
        (self.tip, self.floor) = (Some(stop.commit), Some(commit));
        self.stops.push(Stop { commit, ..stop });
        Ok(())
    }

    pub fn new_tip(&self) -> Option<ObjectId> {
        self.stops.last().map(|stop| stop.commit)
    }

    /// Replays the commits of these changes, which follow the last ones.
    pub fn follow(&mut self, stops: &[Stop]) -> Result<()> {
        let Some(last) = stops.last() else { return Ok(()) };
        let revisions: Vec<_> =
            [last.commit.to_string()].into_iter().chain(self.tip.map(|tip| format!("^{tip}"))).collect();
        let (project, mut ids) = (self.project.clone(), Vec::new());
        project.repository.list_objects(&["--topo-order", "--reverse"], &revisions, |id, _| {
            ids.push(id);
            Ok(())
        })?;
        let stored = project.repository.objects()?;
        for id in ids {
            let (commit, mut objects) = (Commit::load(&stored, id)?, Overlay::on(&stored));
            let tree =
                self.eraser.as_mut().map_or(Ok(commit.tree), |eraser| eraser.erase(&mut objects, commit.tree))?;
            self.take(objects.new)?;
            let mut parents = Vec::new();
            for parent in commit.parents.iter().filter_map(|parent| self.successor(*parent)) {
                if !parents.contains(&parent) {
                    parents.push(parent);
                }
            }
            let new = self.write(Kind::Commit, commit.replayed(tree, &parents))?;
            self.commits.insert(id, new);
        }
        let stops: Vec<_> =
            stops.iter().filter_map(|stop| Some(Stop { commit: self.successor(stop.commit)?, ..*stop })).collect();
        self.stops.extend(stops);
        self.tip = Some(last.commit);
        Ok(())
    }

    fn successor(&self, commit: ObjectId) -> Option<ObjectId> {
        self.commits.get(&commit).copied().or(self.floor)
    }

    pub fn write(&mut self, kind: Kind, data: Vec<u8>) -> Result<ObjectId> {
        self.unwritten_bytes += data.len();
        let id = self.unwritten.write(kind, data)?;
        if self.unwritten_bytes > BYTES_AT_ONCE {
            self.flush()?;
        }
        Ok(id)
    }

    pub fn take(&mut self, objects: Memory) -> Result<()> {
        objects.0.into_values().try_for_each(|(kind, data)| self.write(kind, data).map(drop))
    }

    /// Afterwards the repository has all that was made.
    pub fn flush(&mut self) -> Result<()> {
        if !self.unwritten.0.is_empty() {
            self.written_bytes += self.project.repository.add_objects(&std::mem::take(&mut self.unwritten))?;
        }
        self.unwritten_bytes = 0;
        Ok(())
    }
}
