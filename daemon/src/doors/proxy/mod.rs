//! Stands before control and the cells: checks every request, and turns tokens and sign-ins into tickets.

mod cut;
pub mod fleet;
pub mod forward;
mod rate;

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use futures_util::FutureExt;
use ws_shared::problem::Code;
use ws_shared::proto::Token;

use super::credentials::{credential, ticket_of};
use super::route::Route;
use super::{failure, web};
use crate::access::permit::Permit;
use crate::access::signer::Claims;
use crate::access::ticket::Ticket;
use crate::access::{Control, token_id};
use rate::Limiter;

#[derive(clap::Args)]
#[group(id = "guarding")]
pub struct Options {
    /// Requests a second that each token may make; 0 for no limit
    #[arg(long, env = "WSD_RATE_LIMIT", value_name = "N", default_value = "0")]
    rate_limit: u32,
}

struct Gate {
    control: Arc<Control>,
    limiter: Limiter,
}

/// A request for one project that was let through.
#[derive(Clone)]
pub struct Admitted {
    cell: String,
    project_id: String,
    /// None for a link from before links named their token.
    token_id: Option<String>,
}

pub fn guard(routes: Router, control: Arc<Control>, options: &Options) -> Router {
    let gate = Gate { control, limiter: Limiter::new(options.rate_limit) };
    routes.layer(middleware::from_fn_with_state(Arc::new(gate), pass))
}

async fn pass(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let (uri, (mut parts, body)) = (request.uri().clone(), request.into_parts());
    let route = Route::of(uri.path());
    let admitted = match (gate.admit(route, &mut parts).await.map_err(failure::problem), route) {
        (Ok(admitted), _) => admitted,
        (Err(problem), Route::ProjectPage(_)) if problem.code == Code::Unauthenticated => {
            return web::ask_to_sign_in(&parts, body, &problem).await;
        }
        (Err(problem), _) => return route.refuse(problem),
    };
    let token_id = admitted.as_ref().and_then(|admitted| admitted.token_id.clone());
    parts.extensions.insert(admitted);
    let Some(token_id) = token_id else { return next.run(Request::from_parts(parts, body)).await };
    let revoked = || gate.control.clone().until_invalid(token_id.clone());
    let (only_reads, upload_cut) = (parts.method.is_safe(), revoked().shared());
    let answer = next.run(Request::from_parts(parts, cut::when(body, upload_cut.clone())));
    let response = tokio::select! {
        response = answer => response,
        // A long poll has no body to cut while it waits.
        problem = revoked(), if only_reads => return route.refuse(problem),
    };
    match upload_cut.peek() {
        // Whoever read the upload knows only that it broke off.
        Some(problem) if !response.status().is_success() => route.refuse(problem.clone()),
        _ => response.map(|body| cut::when(body, revoked())),
    }
}

impl Gate {
    /// None for a request that control serves, and checks itself.
    async fn admit(&self, route: Route<'_>, parts: &mut Parts) -> Result<Option<Admitted>> {
        let (control, given) = (&self.control, credential(&parts.headers));
        let ticket = match route {
            Route::ControlRpc | Route::ControlApi | Route::ControlPage => {
                given.iter().try_for_each(|secret| self.limiter.take(&token_id(secret)))?;
                return Ok(None);
            }
            Route::Content(signed) => return self.admit_link(signed).await.map(Some),
            Route::ProjectPage(project) => {
                let token_id = web::signed_in_token(control, &parts.headers).await?;
                self.limiter.take(&token_id)?;
                self.exchange(&control.token_by_id(&token_id).await?, project, parts).await?
            }
            _ => match (route.project(), given?) {
                (Some(project), secret) if !secret.starts_with(Ticket::PURPOSE) => {
                    self.limiter.take(&token_id(&secret))?;
                    self.exchange(&control.authenticate(&secret).await?, project, parts).await?
                }
                (project, _) => {
                    let ticket = ticket_of(&control.signer, &parts.headers)?;
                    ticket.require_project(project)?;
                    self.limiter.take(&ticket.token_id)?;
                    control.require_live(&ticket.token_id).await?;
                    ticket
                }
            },
        };
        Ok(Some(Admitted { cell: ticket.cell, project_id: ticket.project_id, token_id: Some(ticket.token_id) }))
    }

    /// From here on the request carries a ticket, so no token reaches a replica.
    async fn exchange(&self, token: &Token, project: &str, parts: &mut Parts) -> Result<Ticket> {
        let (ticket, _) = self.control.ticket(token, project).await?;
        let mut value = HeaderValue::try_from(format!("Bearer {}", self.control.signer.sign(&ticket)?))?;
        value.set_sensitive(true);
        parts.headers.insert(header::AUTHORIZATION, value);
        Ok(ticket)
    }

    /// Links do not count towards the rate: the batch that gave them did.
    async fn admit_link(&self, signed: &str) -> Result<Admitted> {
        let Permit { project_id, token_id, cell, .. } = Permit::of(&self.control.signer, signed)?;
        if let Some(id) = &token_id {
            self.control.require_live(id).await?;
        }
        Ok(Admitted { cell, project_id, token_id })
    }
}
