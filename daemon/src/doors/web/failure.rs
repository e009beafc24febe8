//! Errors as pages: in the project's frame, and in words for someone who has no terminal.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use ws_shared::problem::{Code, Problem};

use super::Web;
use super::frame::{Frame, Tab};
use super::guard::secured;
use super::layout::{self, sentence};
use super::lobby::session::Person;
use crate::access::ticket::Ticket;
use crate::doors::failure::{self, HttpFailure};

pub struct Failure(pub Problem);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(failure::problem(error.into()))
    }
}

/// The server's hints are written for a terminal.
fn hint_for_page(problem: &Problem) -> &str {
    if !["`", "--", "WS_", "WSD_", ".wsignore", "admin.token", "Locate"].iter().any(|mark| problem.hint.contains(mark))
    {
        return &problem.hint;
    }
    match problem.code {
        Code::NotFound => "check the link; the timeline shows what was changed",
        Code::Forbidden => "ask an admin for access",
        Code::Unauthenticated => "ask an admin for a new invitation",
        Code::Exists => "choose another name",
        Code::Unavailable | Code::Failed => "try again, and tell an admin if it lasts",
        _ if problem.message.contains(" limit") => "an admin can raise the limit",
        _ => "look at the files as they are now, and at the timeline",
    }
}

pub fn notice(problem: &Problem) -> Markup {
    html! { p .notice.bad role="alert" { strong { (sentence(&problem.message)) } " " (sentence(hint_for_page(problem))) } }
}

pub fn status(problem: &Problem) -> StatusCode {
    HttpFailure(problem.clone()).into_response().status()
}

fn explanation(problem: &Problem, home: &str, label: &str) -> Markup {
    html! { section .narrow { h1 { "That did not work" } (notice(problem)) p { "Go back, or " a href=(home) { (label) } "." } } }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let page = layout::page("Error", None, explanation(&self.0, "/", "to your projects"));
        (status(&self.0), axum::Extension(self.0), page).into_response()
    }
}

pub fn refusal(error: anyhow::Error) -> Response {
    secured(Failure::from(error).into_response())
}

pub async fn no_such_page() -> Failure {
    Failure(Problem::new(Code::NotFound, "there is no such page", "check the link"))
}

/// Ours, or one in place of the framework's own few words.
fn problem_in(response: &Response) -> Option<Problem> {
    let is_page =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    response.extensions().get::<Problem>().cloned().or_else(|| match response.status() {
        _ if is_page => None,
        StatusCode::PAYLOAD_TOO_LARGE => {
            Some(Problem::new(Code::TooLarge, "the form is too large", "upload long text as a file"))
        }
        StatusCode::METHOD_NOT_ALLOWED => Some(Problem::new(Code::NotFound, "there is no such page", "check the link")),
        StatusCode::BAD_REQUEST | StatusCode::UNSUPPORTED_MEDIA_TYPE | StatusCode::UNPROCESSABLE_ENTITY => {
            Some(Problem::invalid("that address or form is not valid", "check the link, or load the page again"))
        }
        _ => None,
    })
}

pub async fn show_in_lobby(request: Request, next: Next) -> Response {
    let response = next.run(request).await;
    problem_in(&response).map_or(response, |problem| Failure(problem).into_response())
}

pub async fn show_in_project(State(web): State<Arc<Web>>, request: Request, next: Next) -> Response {
    let ticket = request.extensions().get::<Ticket>().cloned();
    let person = ticket.as_ref().and_then(|ticket| Person::of(&web.signer, request.headers(), &ticket.actor.user).ok());
    let response = next.run(request).await;
    let Some((problem, ticket)) = problem_in(&response).zip(ticket) else { return response };
    let content = explanation(&problem, &format!("/p/{}", ticket.project), "to the project's files");
    (status(&problem), Frame::of(&ticket, Tab::None).around("Error", person.as_ref(), content)).into_response()
}
