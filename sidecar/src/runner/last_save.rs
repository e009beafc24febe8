//! The save before the sidecar stops. It goes on for as long as it gets anywhere.

use std::time::{Duration, Instant};

use anyhow::Result;
use ws_shared::problem::{Code, Problem};

use super::Runner;
use super::live::Live;
use super::told::Occasion;
use crate::folder::ignored_writes;
use crate::sync::status::SyncReport;
use crate::sync::{BarrierId, SyncRequest};

pub struct LastSave {
    id: BarrierId,
    /// What was left to save, and the bytes that had moved, when either last changed.
    seen: (Option<(u64, usize)>, (u64, u64)),
    moved_at: Instant,
}

fn silence(patience: Duration) -> Problem {
    let message = format!("the last save made no progress for {}", humantime::format_duration(patience));
    Problem::new(
        Code::Unavailable,
        message,
        "check the server, and attach the folder again; WS_EXIT_PATIENCE sets this time",
    )
}

impl Live {
    fn begin_last_save(&mut self) -> Result<LastSave> {
        self.events.catch_up_fully(&mut self.engine)?;
        let message = self.waiters.end_run().and_then(|run| run.message);
        let id = self.engine.begin_sync(SyncRequest { message, only_saves: true, ..SyncRequest::default() })?;
        self.work()?;
        Ok(LastSave { id, seen: Default::default(), moved_at: Instant::now() })
    }

    /// Returns its report once it is time to stop.
    pub fn save_and_stop(&mut self, runner: &mut Runner) -> Result<Option<SyncReport>> {
        let mut save = self.last_save.take().map_or_else(|| self.begin_last_save(), Ok)?;
        let (engine, patience) = (&self.engine, runner.config.patience);
        let (left, bytes) = std::mem::replace(&mut save.seen, (engine.saving_progress(), self.network.bytes_moved()));
        // An attempt that fails again and again also works, and moves bytes.
        let is_on_its_way = !engine.is_in_trouble() && (bytes != save.seen.1 || engine.is_working_for(save.id));
        if is_on_its_way || left != save.seen.0 {
            save.moved_at = Instant::now();
        }
        let is_over = engine.is_sync_over(save.id);
        if !is_over && save.moved_at.elapsed() <= patience {
            self.last_save = Some(save);
            return Ok(None);
        }
        if is_over && !engine.is_in_trouble() {
            self.network.end_visit(runner.change, patience);
        }
        let mut report = self.report(runner, save.id, Occasion::End);
        report.status.problem = report.status.problem.or((!is_over).then(|| silence(patience)));
        report.note_ignored_writes(ignored_writes::since(self.engine.folder(), self.engine.ignored(), runner.started));
        runner.last_callers = self.waiters.fail_all(&report, &super::stopped());
        Ok(Some(report))
    }
}
