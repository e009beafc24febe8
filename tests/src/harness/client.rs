//! The gRPC protocol without a sidecar, to send what no sidecar would.

use futures_util::TryStreamExt;
use ws_shared::proto::submit_reply::Outcome;
use ws_shared::proto::{Head, ProjectName, SubmitHeader, SubmitPart};
use ws_sidecar::remote::credentials::Credentials;
use ws_sidecar::remote::{Server, Session};

use super::World;

pub struct Client {
    runtime: tokio::runtime::Runtime,
    session: Session,
    project_id: String,
    pub head: Head,
}

impl Client {
    pub fn new(world: &World) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let credentials = Credentials::find(Some(world.url())).unwrap().with_token(world.token("raw", &[]));
        let (server, state) = runtime.block_on(async {
            let server = Server::new(credentials).unwrap();
            let request = server.with_token(ProjectName { name: "demo".into() }).unwrap();
            let state = server.control().get_project(request).await.unwrap().into_inner();
            (server, state)
        });
        let session = Session::new(server, "demo", drop);
        Self { runtime, session, project_id: state.project.unwrap().id, head: state.head.unwrap() }
    }

    /// On the head as this client last saw it.
    pub fn submit(&mut self, commit: impl ToString, pack: &[u8]) -> Outcome {
        self.submit_with(SubmitHeader::default(), commit, pack)
    }

    pub fn submit_with(&mut self, rest: SubmitHeader, commit: impl ToString, pack: &[u8]) -> Outcome {
        let base = Some(self.head.position(&self.project_id));
        let mut header = Some(SubmitHeader { base, commit: commit.to_string(), ..rest });
        let part = |piece: &[u8]| SubmitPart { header: header.take(), pack: piece.to_vec().into() };
        let parts: Vec<_> = pack.chunks(1 << 20).map(part).collect();
        let outcome = self.runtime.block_on(async {
            let request = self.session.ticket().await.unwrap().on(tokio_stream::iter(parts)).unwrap();
            let replies = self.session.repository().submit(request).await.unwrap().into_inner();
            replies.try_collect::<Vec<_>>().await.unwrap().pop().unwrap().outcome.unwrap()
        });
        if let Outcome::Accepted(accepted) = &outcome {
            self.head = accepted.head.clone().unwrap();
        }
        outcome
    }

    /// Each violation as "path: reason".
    #[track_caller]
    pub fn refused(&mut self, commit: impl ToString, pack: &[u8]) -> String {
        let Outcome::Refused(refused) = self.submit(commit, pack) else { panic!("it was not refused") };
        assert!(refused.violations.iter().all(|violation| !violation.hint.is_empty()));
        refused.violations.iter().map(|one| format!("{}: {}\n", one.path, one.reason)).collect()
    }
}
