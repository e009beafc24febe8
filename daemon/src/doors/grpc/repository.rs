//! One project over gRPC.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::repository_server::{Repository, RepositoryServer, SERVICE_NAME};
use ws_shared::proto::{
    AddMessageRequest, ArchivePart, ArchiveRequest, Attached, Change, Claim, ClaimAnswer, ClaimProof, ClaimRequest,
    CompactRequest, Compacted, DescribeRequest, Descriptions, DiffPart, DiffRequest, Empty, EventBatch, EventsRequest,
    FetchRequest, FilePart, ForkRequest, Found, GiveBackTurnRequest, LogRequest, MergeRequest, ProjectState,
    PurgeRequest, Purged, ReadRequest, Refused, RenewClaimRequest, SearchRequest, Source, SpaceReport, SpaceRequest,
    SubmitPart, SubmitReply, Tag, TagRequest, UndoRequest, Undone, Update, VisitRequest, submit_reply,
};
use ws_shared::time;

use crate::access::signer::Signer;
use crate::access::ticket::Ticket;
use crate::doors::credentials::ticket_of;
use crate::doors::failure;
use crate::doors::reply_stream::{self, Replies, ReplyStream};
use crate::project::Replica;
use crate::project::accept::pack_limits::{self, MAX_PACK_BYTES};
use crate::project::accept::{Decision, Submission, bad_pack};
use crate::storage::database::Visitor;
use crate::support::spool::Spool;
use crate::support::streams::Sink;

const SILENT_CALLER: Duration = Duration::from_secs(60);
const VIOLATIONS_PER_MESSAGE: usize = 500;

pub fn routes(replica: Arc<Replica>, signer: Signer, stopping: CancellationToken) -> Router {
    Router::new().route_service(
        &format!("/{SERVICE_NAME}/{{method}}"),
        RepositoryServer::new(Service { replica, signer, stopping }),
    )
}

struct Service {
    replica: Arc<Replica>,
    signer: Signer,
    stopping: CancellationToken,
}

type Reply<T> = Result<Response<ReplyStream<T>>, Status>;

impl Service {
    fn open<T>(&self, request: Request<T>) -> Result<(Arc<Replica>, Ticket, T), Problem> {
        let (metadata, _, message) = request.into_parts();
        Ok((self.replica.clone(), ticket_of(&self.signer, &metadata.into_headers())?, message))
    }
}

#[tonic::async_trait]
impl Repository for Service {
    type FetchStream = ReplyStream<Update>;
    type SubmitStream = ReplyStream<SubmitReply>;
    type WatchStream = ReplyStream<Update>;
    type LogStream = ReplyStream<Change>;
    type EventsStream = ReplyStream<EventBatch>;
    type DiffStream = ReplyStream<DiffPart>;
    type ReadFileStream = ReplyStream<FilePart>;
    type ReadTextStream = ReplyStream<FilePart>;
    type ListClaimsStream = ReplyStream<Claim>;
    type WhoStream = ReplyStream<Attached>;
    type ListTagsStream = ReplyStream<Tag>;
    type ArchiveStream = ReplyStream<ArchivePart>;

    async fn fetch(&self, request: Request<FetchRequest>) -> Reply<Update> {
        let (replica, ticket, request) = self.open(request)?;
        Ok(reply_stream::spawn(|replies| async move {
            if request.visits {
                // Reading must work on a full disk too.
                visit(&replica, &ticket, u64::MAX).await.ok();
            }
            replica.send_update(&ticket.project_id, &request, &replies).await
        }))
    }

    async fn submit(&self, request: Request<Streaming<SubmitPart>>) -> Reply<SubmitReply> {
        let (replica, ticket, parts) = self.open(request)?;
        ticket.require_write()?;
        Ok(reply_stream::spawn(|replies| submit(replica, ticket, parts, replies)))
    }

    async fn give_back_turn(&self, request: Request<GiveBackTurnRequest>) -> Result<Response<Empty>, Status> {
        let (replica, ticket, GiveBackTurnRequest { unit }) = self.open(request)?;
        replica.give_back_turn(&ticket, &unit);
        Ok(Response::new(Empty {}))
    }

    async fn watch(&self, request: Request<FetchRequest>) -> Reply<Update> {
        let ((replica, ticket, request), stopping) = (self.open(request)?, self.stopping.clone());
        Ok(reply_stream::spawn(|replies| async move {
            let presence = replica.admit_watcher(&ticket, &request)?;
            while_welcome(
                &ticket,
                &stopping,
                &replies,
                replica.watch(&ticket.project_id, request, &presence, &replies),
            )
            .await?;
            if ticket.expires <= time::now() || stopping.is_cancelled() {
                presence.expect_back();
            }
            Ok(())
        }))
    }

    async fn log(&self, request: Request<LogRequest>) -> Reply<Change> {
        let (replica, ticket, filter) = self.open(request)?;
        Ok(reply_stream::spawn(|replies| async move { replica.send_log(&ticket, filter, replies).await }))
    }

    async fn events(&self, request: Request<EventsRequest>) -> Reply<EventBatch> {
        let ((replica, ticket, request), stopping) = (self.open(request)?, self.stopping.clone());
        Ok(reply_stream::spawn(|replies| async move {
            let events = replica.send_events(&ticket.project_id, request, &replies);
            if request.follow { while_welcome(&ticket, &stopping, &replies, events).await } else { events.await }
        }))
    }

    async fn visit(&self, request: Request<VisitRequest>) -> Result<Response<Empty>, Status> {
        let (replica, ticket, VisitRequest { change }) = self.open(request)?;
        visit(&replica, &ticket, change).await.map(|()| Response::new(Empty {})).map_err(failure::status)
    }

    async fn add_message(&self, request: Request<AddMessageRequest>) -> Result<Response<Empty>, Status> {
        let (replica, ticket, request) = self.open(request)?;
        replica.add_message(&ticket, request).await.map(|()| Response::new(Empty {})).map_err(failure::status)
    }

    async fn diff(&self, request: Request<DiffRequest>) -> Reply<DiffPart> {
        let (replica, ticket, request) = self.open(request)?;
        Ok(reply_stream::spawn(|replies| async move { replica.send_diff(&ticket.project_id, request, replies).await }))
    }

    async fn read_file(&self, request: Request<ReadRequest>) -> Reply<FilePart> {
        let (replica, ticket, request) = self.open(request)?;
        Ok(reply_stream::spawn(|replies| async move { replica.send_file(&ticket.project_id, request, replies).await }))
    }

    async fn describe(&self, request: Request<DescribeRequest>) -> Result<Response<Descriptions>, Status> {
        let (replica, ticket, request) = self.open(request)?;
        replica.describe(&ticket.project_id, request).await.map(Response::new).map_err(failure::status)
    }

    async fn search(&self, request: Request<SearchRequest>) -> Result<Response<Found>, Status> {
        let (replica, ticket, request) = self.open(request)?;
        let found = replica.search(&ticket.project_id, request).await.map_err(failure::status)?;
        Ok(Response::new(found.into()))
    }

    async fn read_text(&self, request: Request<Source>) -> Reply<FilePart> {
        let (replica, ticket, source) = self.open(request)?;
        Ok(reply_stream::spawn(|replies| async move { replica.send_text(&ticket.project_id, source, replies).await }))
    }

    async fn undo(&self, request: Request<UndoRequest>) -> Result<Response<Undone>, Status> {
        let (replica, ticket, request) = self.open(request)?;
        to_its_end(async move { replica.undo(&ticket, request).await }).await
    }

    async fn fork(&self, request: Request<ForkRequest>) -> Result<Response<ProjectState>, Status> {
        let (replica, ticket, request) = self.open(request)?;
        to_its_end(async move { replica.fork(&ticket, request).await.map(Into::into) }).await
    }

    async fn compact(&self, request: Request<CompactRequest>) -> Result<Response<Compacted>, Status> {
        let (replica, ticket, request) = self.open(request)?;
        let work = to_its_end(replica.compact_for(ticket, request)?);
        if request.when_due { Ok(Response::new(Compacted::default())) } else { work.await }
    }

    async fn purge(&self, request: Request<PurgeRequest>) -> Result<Response<Purged>, Status> {
        let (replica, ticket, PurgeRequest { path }) = self.open(request)?;
        to_its_end(async move { replica.purge(&ticket, &path).await }).await
    }

    async fn take_claim(&self, request: Request<ClaimRequest>) -> Result<Response<ClaimAnswer>, Status> {
        let (replica, ticket, request) = self.open(request)?;
        let request =
            ClaimRequest { wait_ms: request.wait_ms.min(ticket.expires.saturating_sub(time::now())), ..request };
        let answer = self.stopping.run_until_cancelled(replica.take_claim(&ticket, request)).await;
        answer.ok_or_else(failure::stopping)?.map(Response::new).map_err(failure::status)
    }

    async fn renew_claim(&self, request: Request<RenewClaimRequest>) -> Result<Response<ClaimAnswer>, Status> {
        let (replica, ticket, RenewClaimRequest { claim, ttl_ms }) = self.open(request)?;
        to_its_end(async move { replica.renew_claim(&ticket, &claim.unwrap_or_default(), ttl_ms).await }).await
    }

    async fn release_claim(&self, request: Request<ClaimProof>) -> Result<Response<ClaimAnswer>, Status> {
        let (replica, ticket, proof) = self.open(request)?;
        to_its_end(async move { replica.release_claim(&ticket, &proof).await }).await
    }

    async fn list_claims(&self, request: Request<Empty>) -> Reply<Claim> {
        let (replica, ticket, _) = self.open(request)?;
        one_by_one(replica.claims(&ticket.project_id).await)
    }

    async fn who(&self, request: Request<Empty>) -> Reply<Attached> {
        let (replica, ticket, _) = self.open(request)?;
        one_by_one(replica.who(&ticket.project_id).await)
    }

    async fn create_tag(&self, request: Request<TagRequest>) -> Result<Response<Tag>, Status> {
        let (replica, ticket, request) = self.open(request)?;
        to_its_end(async move { replica.create_tag(&ticket, request).await.map(|(tag, _)| tag) }).await
    }

    async fn delete_tag(&self, request: Request<TagRequest>) -> Result<Response<Tag>, Status> {
        let (replica, ticket, TagRequest { name, .. }) = self.open(request)?;
        to_its_end(async move { replica.delete_tag(&ticket, &name).await }).await
    }

    async fn list_tags(&self, request: Request<TagRequest>) -> Reply<Tag> {
        let (replica, Ticket { project_id, .. }, TagRequest { name, .. }) = self.open(request)?;
        one_by_one(if name.is_empty() {
            replica.tags(&project_id).await
        } else {
            replica.tag(&project_id, &name).await.map(|tag| vec![tag])
        })
    }

    async fn merge(&self, request: Request<MergeRequest>) -> Result<Response<Undone>, Status> {
        let (replica, ticket, request) = self.open(request)?;
        to_its_end(async move { replica.merge(&ticket, request).await }).await
    }

    async fn archive(&self, request: Request<ArchiveRequest>) -> Reply<ArchivePart> {
        let (replica, ticket, request) = self.open(request)?;
        Ok(reply_stream::spawn(
            |replies| async move { replica.send_archive(&ticket.project_id, request, replies).await },
        ))
    }

    async fn measure_space(&self, request: Request<SpaceRequest>) -> Result<Response<SpaceReport>, Status> {
        let (replica, ticket, SpaceRequest { path }) = self.open(request)?;
        replica.measure_space(&ticket.project_id, path).await.map(Response::new).map_err(failure::status)
    }
}

async fn visit(replica: &Replica, ticket: &Ticket, change: u64) -> Result<()> {
    replica.record_visit(&ticket.project_id, &Visitor::Folder(ticket.actor.clone()), change).await
}

fn one_by_one<T: Send + Sync + 'static>(all: Result<Vec<T>>) -> Reply<T> {
    let all = all.map_err(failure::status)?;
    Ok(reply_stream::spawn(|replies| async move {
        for one in all {
            replies.send(one).await?;
        }
        Ok(())
    }))
}

/// For a stream that has no end of its own.
async fn while_welcome<T>(
    ticket: &Ticket,
    stopping: &CancellationToken,
    replies: &Replies<T>,
    stream: impl Future<Output = Result<()>>,
) -> Result<()> {
    tokio::select! {
     result = stream => result,
     () = tokio::time::sleep(Duration::from_millis(ticket.expires.saturating_sub(time::now()))) => Ok(()),
     () = stopping.cancelled() => Ok(()),
     () = replies.closed() => Ok(()),
    }
}

/// Starts work that goes on whether or not anyone waits for it.
fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<Response<T>, Status>> {
    let task = tokio::spawn(async { work.await.map(Response::new).map_err(failure::status) }.in_current_span());
    async { task.await.map_err(|error| failure::status(error.into()))? }
}

/// An update as one outcome of a submit.
struct Answering<'a>(&'a Replies<SubmitReply>, fn(Update) -> submit_reply::Outcome);

impl Sink<Update> for Answering<'_> {
    async fn send(&self, part: Update) -> Result<()> {
        self.0.send(SubmitReply { outcome: Some(self.1(part)) }).await
    }
}

async fn submit(
    replica: Arc<Replica>,
    ticket: Ticket,
    parts: Streaming<SubmitPart>,
    replies: Replies<SubmitReply>,
) -> Result<()> {
    let reply = |outcome| replies.send(SubmitReply { outcome: Some(outcome) });
    let (header, outcome) = match receive(&replica, parts).await? {
        Some(submission) => (submission.header.clone(), replica.accept(&ticket, submission).await?),
        None => (Default::default(), Decision::Refused(vec![bad_pack(&pack_limits::too_large())])),
    };
    let lacked = FetchRequest { since: header.base, only: header.only, ..FetchRequest::default() };
    match outcome {
        Decision::Accepted(accepted) => reply(submit_reply::Outcome::Accepted(*accepted)).await,
        Decision::Transplanted(accepted, offered) => {
            reply(submit_reply::Outcome::Accepted(*accepted)).await?;
            let missed = Answering(&replies, submit_reply::Outcome::Missed);
            replica.send_update_without(offered, &ticket.project_id, &lacked, &missed).await
        }
        Decision::Stale => {
            let stale = Answering(&replies, submit_reply::Outcome::Stale);
            let sent = replica.send_update(&ticket.project_id, &lacked, &stale).await;
            // A caller that did not get the update cannot use its turn.
            sent.inspect_err(|_| replica.give_back_turn(&ticket, &header.unit))
        }
        Decision::Refused(violations) => {
            for some in violations.chunks(VIOLATIONS_PER_MESSAGE) {
                reply(submit_reply::Outcome::Refused(Refused { violations: some.to_vec() })).await?;
            }
            Ok(())
        }
    }
}

/// Takes the whole pack before any turn, so that a slow link holds up nobody. None if it is too large.
async fn receive(replica: &Replica, mut parts: Streaming<SubmitPart>) -> Result<Option<Submission>> {
    let broken = || Problem::new(Code::Unavailable, "the submit broke off before its end", "send it again");
    let (started, mut pack, mut header) = (Instant::now(), Spool::new(replica.scratch()), None);
    while let Some(part) =
        tokio::time::timeout(SILENT_CALLER, parts.message()).await.map_err(|_| broken())?.map_err(|_| broken())?
    {
        header = header.or(part.header);
        if pack.size() + part.pack.len() as u64 > MAX_PACK_BYTES {
            return Ok(None);
        }
        pack.write(&part.pack).await?;
    }
    let header = header.ok_or_else(|| Problem::invalid("the submit has no header", "put one in its first part"))?;
    Ok(Some(Submission {
        header,
        pack: pack.into_file().await?,
        pack_start: 0,
        transfer_time: started.elapsed(),
        merge: None,
    }))
}
