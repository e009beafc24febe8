use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use ws_shared::proto::{CreateTokenRequest, Grant, Token, role};

use super::{Answer, Caller, InBody, InPath, InQuery, created_or_found, malformed, page, page_size};
use crate::access::Control;
use crate::doors::credentials::credential;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    after: Option<String>,
    limit: Option<usize>,
}

pub async fn list(
    State(control): State<Arc<Control>>,
    Caller(caller): Caller,
    InQuery(asked): InQuery<Listing>,
) -> Answer {
    let after = asked.after.as_deref().filter(|id| !id.is_empty());
    let (tokens, next) = control.token_page(&caller, after, page_size(asked.limit)?).await?;
    Ok(page(tokens.iter().map(Token::to_json), next))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wanted {
    user: String,
    agent: Option<String>,
    projects: Vec<WantedGrant>,
    admin: bool,
    prefix: Option<String>,
    ttl_seconds: Option<u64>,
    paths: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WantedGrant {
    project: String,
    role: Option<String>,
}

pub async fn create(
    State(control): State<Arc<Control>>,
    Caller(caller): Caller,
    headers: HeaderMap,
    InBody(wanted): InBody<Wanted>,
) -> Answer<(StatusCode, Json<Value>)> {
    if wanted.prefix.is_some() && !wanted.admin {
        return Err(malformed("only an admin token has a prefix"));
    }
    let grant =
        |WantedGrant { project, role }| Grant { project, role: role.unwrap_or(role::WRITE.into()), ..Grant::default() };
    let request = CreateTokenRequest {
        user: wanted.user,
        agent: wanted.agent.unwrap_or_default(),
        grants: wanted.projects.into_iter().map(grant).collect(),
        ttl_ms: wanted.ttl_seconds.map(|seconds| seconds.saturating_mul(1000)),
        admin_prefix: wanted.admin.then(|| wanted.prefix.unwrap_or_default()),
        paths: wanted.paths,
    };
    let (created, is_new) = match headers.get("idempotency-key").filter(|key| !key.is_empty()) {
        Some(key) => control.create_token_once((&caller, &credential(&headers)?), &hex::encode(key), request).await?,
        None => (control.create_token(&caller, request).await?, true),
    };
    Ok((created_or_found(is_new), Json(created.to_json())))
}

pub async fn show(State(control): State<Arc<Control>>, Caller(caller): Caller, InPath(id): InPath<String>) -> Answer {
    Ok(Json(control.managed_token(&caller, named(&caller, &id)?).await?.to_json()))
}

pub async fn revoke(
    State(control): State<Arc<Control>>,
    Caller(caller): Caller,
    InPath(id): InPath<String>,
) -> Answer<StatusCode> {
    control.revoke_token(&caller, named(&caller, &id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A secret has no place in a URL, so one is not taken for its id.
fn named<'a>(caller: &'a Token, id: &'a str) -> Answer<&'a str> {
    match id {
        "self" => Ok(&caller.id),
        _ if id.len() == caller.id.len() => Ok(id),
        _ => Err(malformed("name a token by its id, or as 'self'")),
    }
}
