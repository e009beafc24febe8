//! Who a request says that it is from.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ws_shared::problem::{Code, Problem};

use super::route::Route;
use crate::access::signer::Signer;
use crate::access::ticket::{Ticket, require_cell};

/// A bearer credential, or the password of basic authentication.
pub fn credential(headers: &HeaderMap) -> Result<String, Problem> {
    let given = headers.get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, rest) = value.to_str().ok()?.split_once(' ')?;
        if scheme.eq_ignore_ascii_case("basic") {
            let pair = BASE64.decode(rest).ok()?;
            Some(String::from_utf8_lossy(&pair).rsplit_once(':')?.1.to_owned())
        } else {
            Some(rest.to_owned())
        }
    });
    given.ok_or_else(|| {
        Problem::new(Code::Unauthenticated, "the request has no token", "set WS_TOKEN, or run `wsctl login`")
    })
}

pub fn ticket_of(signer: &Signer, headers: &HeaderMap) -> Result<Ticket, Problem> {
    Ticket::verify(signer, &credential(headers)?)
}

/// Stands before a replica's routes, and puts the ticket among the request's extensions.
pub async fn require_ticket(
    State((signer, cell)): State<(Signer, String)>,
    mut request: Request,
    next: Next,
) -> Response {
    let route = Route::of(request.uri().path());
    let checked = ticket_of(&signer, request.headers()).and_then(|ticket| {
        ticket.require_project(route.project())?;
        require_cell(&ticket.cell, &cell).map(|()| ticket)
    });
    match checked {
        Ok(ticket) => request.extensions_mut().insert(ticket),
        Err(problem) => return route.refuse(problem),
    };
    next.run(request).await
}
