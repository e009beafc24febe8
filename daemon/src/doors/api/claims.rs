//! Claims for a caller with no sidecar, and who has one.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use ws_shared::proto::{Attached, Claim, ClaimAnswer, ClaimProof, ClaimRequest};
use ws_shared::time::millis;
use ws_shared::{claim, random};

use super::{Answer, InBody, InPath, InQuery, wait_time, whole_list};
use crate::access::ticket::Ticket;
use crate::doors::failure;
use crate::project::Replica;

pub async fn who(State(replica): State<Arc<Replica>>, Extension(ticket): Extension<Ticket>) -> Answer {
    Ok(whole_list(replica.who(&ticket.project_id).await?.iter().map(Attached::to_json)))
}

pub async fn list(State(replica): State<Arc<Replica>>, Extension(ticket): Extension<Ticket>) -> Answer {
    Ok(whole_list(replica.claims(&ticket.project_id).await?.iter().map(Claim::to_json)))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Taking {
    names: Vec<String>,
    id: Option<String>,
    ttl_seconds: Option<u64>,
    wait_seconds: f64,
    session: String,
}

fn ttl_ms(seconds: Option<u64>) -> u64 {
    seconds.map_or(millis(claim::DEFAULT_TTL), |seconds| seconds.saturating_mul(1000))
}

fn with_id(own: &Claim, id: String) -> Json<Value> {
    let mut shown = own.to_json();
    shown["id"] = id.into();
    Json(shown)
}

fn still_held(name: &str, ClaimAnswer { own, others }: ClaimAnswer) -> Answer<Claim> {
    Ok(own.ok_or_else(|| claim::lost(name, others.first()))?)
}

pub async fn take(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    Extension(stopping): Extension<CancellationToken>,
    InBody(Taking { names, id, ttl_seconds, wait_seconds, session }): InBody<Taking>,
) -> Answer {
    let (id, wait_ms) = (id.map_or_else(random::hex::<16>, Ok)?, millis(wait_time(wait_seconds)?));
    let request =
        ClaimRequest { names, id: id.clone(), ttl_ms: ttl_ms(ttl_seconds), wait_ms, asks_again: false, session };
    let answer =
        stopping.run_until_cancelled(replica.take_claim(&ticket, request)).await.ok_or_else(failure::stopping)??;
    Ok(with_id(&answer.own.ok_or_else(|| claim::all_taken(&answer.others))?, id))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Renewing {
    id: String,
    ttl_seconds: Option<u64>,
}

pub async fn renew(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, name)): InPath<(String, String)>,
    InBody(Renewing { id, ttl_seconds }): InBody<Renewing>,
) -> Answer {
    let proof = ClaimProof { name, id };
    let answer = replica.renew_claim(&ticket, &proof, ttl_ms(ttl_seconds)).await?;
    Ok(with_id(&still_held(&proof.name, answer)?, proof.id))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Releasing {
    id: String,
}

pub async fn release(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, name)): InPath<(String, String)>,
    InQuery(Releasing { id }): InQuery<Releasing>,
) -> Answer<StatusCode> {
    let proof = ClaimProof { name, id };
    still_held(&proof.name, replica.release_claim(&ticket, &proof).await?).map(|_| StatusCode::NO_CONTENT)
}
