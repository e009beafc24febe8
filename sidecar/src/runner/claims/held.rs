//! The claims that a folder has, or is asking for. They outlast an engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use ws_shared::problem::Problem;
use ws_shared::proto::{Claim, ClaimProof, ClaimRequest};

use crate::remote::Session;
use crate::runner::Message;
use crate::runner::caller::Caller;

/// A release that cannot get through is given up, as the claim lapses by itself.
const RELEASE_PATIENCE: Duration = Duration::from_secs(5);

pub enum ClaimNews {
    /// To the request with this id.
    Answer(String, Result<Claim, Problem>),
    Lost(ClaimProof, Problem),
}

pub struct Held {
    pub claim: Claim,
    pub id: String,
    /// The connection whose run it is for.
    pub run: Option<Caller>,
    /// One that the folder had before its run stays after it.
    pub ends_with_run: bool,
    pub loss: Option<Problem>,
    session: Arc<Session>,
    _renewal: AbortOnDropHandle<()>,
}

pub struct Asking {
    pub caller: Caller,
    pub request: ClaimRequest,
    pub is_for_run: bool,
    session: Arc<Session>,
    _call: AbortOnDropHandle<()>,
}

pub struct Claims {
    runtime: Handle,
    inbox: Sender<Message>,
    /// By name. One that was lost stays until it is released or claimed again, so that its holder hears of it.
    pub held: BTreeMap<String, Held>,
    pub asking: Vec<Asking>,
    releasing: Vec<tokio::task::JoinHandle<()>>,
}

impl Held {
    pub fn proof(&self) -> ClaimProof {
        ClaimProof { name: self.claim.name.clone(), id: self.id.clone() }
    }
}

impl Claims {
    pub fn new(runtime: Handle, inbox: Sender<Message>) -> Self {
        Self { runtime, inbox, held: BTreeMap::new(), asking: Vec::new(), releasing: Vec::new() }
    }

    pub fn ask(&mut self, session: Arc<Session>, caller: Caller, request: ClaimRequest, is_for_run: bool) {
        let (inbox, asker, asked) = (self.inbox.clone(), session.clone(), request.clone());
        let call = self.runtime.spawn(async move {
            inbox.send(Message::Claim(ClaimNews::Answer(asked.id.clone(), asker.take_claim(asked).await))).ok();
        });
        self.asking.push(Asking { caller, request, is_for_run, session, _call: AbortOnDropHandle::new(call) });
    }

    /// From now on it is renewed.
    pub fn hold(&mut self, Asking { caller, request, is_for_run, session, .. }: Asking, claim: Claim) {
        let (inbox, keeper) = (self.inbox.clone(), session.clone());
        let proof = ClaimProof { name: claim.name.clone(), id: request.id.clone() };
        let renewal = self.runtime.spawn(async move {
            let loss = keeper.keep_claim(proof.clone(), Duration::from_millis(request.ttl_ms)).await;
            inbox.send(Message::Claim(ClaimNews::Lost(proof, loss))).ok();
        });
        let (id, run, _renewal) = (request.id, is_for_run.then_some(caller), AbortOnDropHandle::new(renewal));
        self.held.insert(
            claim.name.clone(),
            Held { claim, id, run, ends_with_run: is_for_run, loss: None, session, _renewal },
        );
    }

    /// For a caller that has gone. The server may have granted its request just now.
    pub fn stop_asking(&mut self, chosen: impl Fn(&Caller) -> bool) -> Vec<Caller> {
        let stopped: Vec<_> = self.asking.extract_if(.., |asking| chosen(&asking.caller)).collect();
        let stop = |Asking { caller, request: ClaimRequest { names, id, .. }, session, .. }| {
            self.releasing.push(self.runtime.spawn(async move {
                for name in names {
                    session.release_claim(ClaimProof { name, id: id.clone() }, Duration::ZERO).await.ok();
                }
            }));
            caller
        };
        stopped.into_iter().map(stop).collect()
    }

    /// `then` gets the news of its loss, if it was lost.
    pub fn release(&mut self, name: &str, then: impl FnOnce(Result<Option<Problem>, Problem>) + Send + 'static) {
        let Some((proof, Held { loss, session, .. })) = self.held.remove(name).map(|held| (held.proof(), held)) else {
            return then(Ok(None));
        };
        self.releasing.retain(|task| !task.is_finished());
        self.releasing.push(self.runtime.spawn(async move {
            then(if loss.is_some() { Ok(loss) } else { session.release_claim(proof, RELEASE_PATIENCE).await });
        }));
    }

    /// For the sidecar's end. What is not through by then lapses.
    pub fn release_all(&mut self, patience: Duration) -> Vec<Caller> {
        let callers = self.stop_asking(|_| true);
        self.held.keys().cloned().collect::<Vec<_>>().iter().for_each(|name| self.release(name, drop));
        let all = join_all(self.releasing.drain(..));
        self.runtime.block_on(async { tokio::time::timeout(patience, all).await.ok() });
        callers
    }
}
