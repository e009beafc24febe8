//! `_workspace/manifest.jsonl` and `_workspace/text/`, kept by a task of their own so that saving never waits for them.

mod ledger;
mod plan;
mod updater;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use ws_shared::document::Original;
use ws_shared::path::WsPath;

use crate::folder::Folder;
use crate::remote::Session;
pub use plan::{Line, TextProgress};

#[derive(Clone, Default)]
struct Wanted {
    revision: u64,
    files: Arc<BTreeMap<WsPath, Original>>,
    /// Raised to have the server asked again, which may have parsed a file anew.
    doubts: u64,
    text_revision: u64,
}

#[derive(Default)]
pub struct Manifest {
    /// Of what was wanted; 0 before the first.
    revision: u64,
    pub lines: BTreeMap<WsPath, Line>,
    pub progress: TextProgress,
    /// Whether the server's word on every file is in it.
    is_confirmed: bool,
}

pub struct Texts {
    wanted: watch::Sender<Wanted>,
    manifest: watch::Receiver<Arc<Manifest>>,
    _task: AbortOnDropHandle<()>,
}

impl Texts {
    pub fn start(runtime: &Handle, session: Arc<Session>, folder: Arc<Folder>, budget: u64) -> Self {
        let ((wanted, wishes), (publisher, manifest)) =
            (watch::channel(Wanted::default()), watch::channel(Arc::default()));
        let task = runtime.spawn(updater::run(session, folder, budget, wishes, publisher));
        Self { wanted, manifest, _task: AbortOnDropHandle::new(task) }
    }

    pub fn want(&self, files: BTreeMap<WsPath, Original>) {
        self.wanted.send_modify(|wanted| (wanted.revision, wanted.files) = (wanted.revision + 1, Arc::new(files)));
    }

    /// The server is asked again whenever the project's number for its texts changes.
    pub fn follow(&self, text_revision: u64) {
        self.wanted.send_if_modified(|wanted| {
            // The first round asks anyway.
            let is_new =
                std::mem::replace(&mut wanted.text_revision, text_revision) != text_revision && wanted.revision > 0;
            (wanted.revision, wanted.doubts) = (wanted.revision + u64::from(is_new), wanted.doubts + u64::from(is_new));
            is_new
        });
    }

    pub fn progress(&self) -> TextProgress {
        match &**self.manifest.borrow() {
            Manifest { revision: 0, .. } => TextProgress::at_start(self.wanted.borrow().files.keys()),
            manifest => manifest.progress.clone(),
        }
    }

    /// The manifest, once it lists all that is wanted now. That takes no server.
    pub fn listed(&self, patience: Duration) -> impl Future<Output = Arc<Manifest>> + use<> {
        self.wait(patience, |_| true)
    }

    /// The manifest, once nothing in it is pending. Texts that were edited or removed are put back first.
    pub fn complete(&self, patience: Duration) -> impl Future<Output = Arc<Manifest>> + use<> {
        self.wanted.send_modify(|wanted| (wanted.revision, wanted.doubts) = (wanted.revision + 1, wanted.doubts + 1));
        self.wait(patience, Manifest::is_complete)
    }

    fn wait(
        &self,
        patience: Duration,
        is_enough: fn(&Manifest) -> bool,
    ) -> impl Future<Output = Arc<Manifest>> + use<> {
        let (revision, mut manifest) = (self.wanted.borrow().revision, self.manifest.clone());
        async move {
            let arrival = manifest.wait_for(|manifest| manifest.revision >= revision && is_enough(manifest));
            let arrived = tokio::time::timeout(patience, arrival)
                .await
                .ok()
                .and_then(Result::ok)
                .map(|manifest| manifest.clone());
            arrived.unwrap_or_else(|| {
                let last = manifest.borrow();
                Arc::new(Manifest { lines: last.lines.clone(), progress: last.progress.clone(), ..Manifest::default() })
            })
        }
    }
}

impl Manifest {
    pub fn is_complete(&self) -> bool {
        self.is_confirmed && self.progress.pending == 0 && self.progress.problem.is_none()
    }
}
