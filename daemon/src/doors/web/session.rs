//! Signing in. The cookie is signed, and names the token without holding it.

use std::sync::Arc;

use axum::Form;
use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::Token;
use ws_shared::{random, time};

use super::Lobby;
use super::actions::Fields;
use super::layout::{self, Failure, Page};
use crate::access::signer::{Claims, Signer};
use crate::doors::failure;

const COOKIE: &str = "ws_session";
const SESSION_SECONDS: u64 = 14 * 24 * 3600;

#[derive(Serialize, Deserialize)]
struct Session {
    token_id: String,
    csrf: String,
    expires: u64,
}

impl Claims for Session {
    const PURPOSE: &'static str = "session1";

    fn expires(&self) -> u64 {
        self.expires
    }
}

impl Session {
    fn of(signer: &Signer, headers: &HeaderMap) -> Result<Self, Problem> {
        let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
        let mut ours = lines
            .flat_map(|line| line.split(';'))
            .filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='));
        ours.find_map(|signed| signer.verify(signed)).ok_or_else(signed_out)
    }
}

fn signed_out() -> Problem {
    let message = "you are signed out: to keep what you sent, sign in in another tab, then reload this one";
    Problem::new(Code::Unauthenticated, message, "")
}

/// The id of the token that a browser signed in with.
pub fn signed_in_token(signer: &Signer, headers: &HeaderMap) -> Result<String, Problem> {
    Session::of(signer, headers).map(|session| session.token_id)
}

pub fn ask_to_sign_in(parts: &Parts, why: &Problem) -> Response {
    let next = parts.uri.path_and_query().filter(|_| parts.method == Method::GET).map_or("/", |next| next.as_str());
    let is_first_visit = *why == signed_out() && parts.method != Method::POST;
    let status = if is_first_visit && parts.uri.path() == "/" { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    super::secured((status, form(next, Some(why).filter(|_| !is_first_visit))).into_response())
}

/// Someone who is signed in.
pub struct Person {
    pub user: String,
    csrf: String,
}

pub struct SignedIn(pub Person, pub Token);

impl Person {
    pub fn of(signer: &Signer, headers: &HeaderMap, user: &str) -> Result<Self, Problem> {
        Ok(Self { user: user.to_owned(), csrf: Session::of(signer, headers)?.csrf })
    }

    /// For the changes of this sign-in, so that they can be undone together.
    pub fn session(&self) -> String {
        format!("web-{}", hex::encode(&Sha256::digest(&self.csrf)[..4]))
    }

    pub fn csrf_field(&self) -> Markup {
        html! { input type="hidden" name="csrf" value=(self.csrf); }
    }

    pub fn check_csrf(&self, sent: &str) -> Result<(), Problem> {
        if sent == self.csrf {
            return Ok(());
        }
        Err(Problem::new(
            Code::Forbidden,
            "the form is not from this session",
            "nothing was changed; send it again from a fresh page",
        ))
    }
}

impl FromRequestParts<Arc<Lobby>> for SignedIn {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, lobby: &Arc<Lobby>) -> Result<Self, Response> {
        let signed_in = async {
            let Session { token_id, csrf, .. } = Session::of(&lobby.control.signer, &parts.headers)?;
            let token = lobby.control.token_by_id(&token_id).await?;
            Ok(Self(Person { user: token.user.clone(), csrf }, token))
        };
        signed_in.await.map_err(failure::problem).map_err(|problem| match problem.code {
            Code::Unauthenticated => ask_to_sign_in(parts, &problem),
            _ => Failure(problem).into_response(),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SignIn {
    token: String,
    code: String,
    next: String,
}

fn form(next: &str, problem: Option<&Problem>) -> Page {
    layout::page(
        "Sign in",
        None,
        html! {
         section .narrow {
          h1 { "Sign in" }
          p .quiet { "Shared folders for people and agents." }
          @if let Some(problem) = problem { p .notice.bad role="alert" { (layout::sentence(&problem.message)) } }
          form .stack method="post" action="/sign-in" {
           input type="hidden" name="next" value=(next);
           label for="token" { "Token" }
           input #token type="password" name="token" required autofocus autocomplete="current-password";
           button .primary { "Sign in" }
          }
          p .quiet { "An admin makes you one with " code { "wsctl token create" } "." }
         }
        },
    )
}

fn refuse(next: &str, error: anyhow::Error) -> Response {
    match failure::problem(error) {
        problem if problem.code == Code::Unauthenticated => {
            (StatusCode::UNAUTHORIZED, form(next, Some(&problem))).into_response()
        }
        problem => Failure::from(problem).into_response(),
    }
}

pub async fn sign_in(State(lobby): State<Arc<Lobby>>, headers: HeaderMap, Form(given): Form<SignIn>) -> Response {
    lobby.start_session(&headers, lobby.control.authenticate(given.token.trim()).await, &given.next)
}

pub async fn sign_in_by_link(
    State(lobby): State<Arc<Lobby>>,
    headers: HeaderMap,
    Query(given): Query<SignIn>,
) -> Response {
    if given.code.is_empty() {
        return form(&given.next, None).into_response();
    }
    lobby.start_session(&headers, lobby.control.redeem(&given.code).await, &given.next)
}

pub async fn sign_out(
    State(lobby): State<Arc<Lobby>>,
    SignedIn(person, _): SignedIn,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> Result<Response, Failure> {
    person.check_csrf(&fields.csrf)?;
    Ok(lobby.with_cookie(&headers, "", 0, "/"))
}

impl Lobby {
    fn start_session(&self, headers: &HeaderMap, token: anyhow::Result<Token>, next: &str) -> Response {
        // Only to a page of ours.
        let next = if next.starts_with("/p/") && next.bytes().all(|byte| byte.is_ascii_graphic()) { next } else { "/" };
        let sign = |token: Token| {
            self.control.signer.sign(&Session {
                token_id: token.id,
                csrf: random::hex::<16>()?,
                expires: time::now() + SESSION_SECONDS * 1000,
            })
        };
        token.and_then(sign).map_or_else(
            |error| refuse(next, error),
            |signed| self.with_cookie(headers, &signed, SESSION_SECONDS, next),
        )
    }

    fn with_cookie(&self, headers: &HeaderMap, value: &str, seconds: u64, next: &str) -> Response {
        let is_https = self.is_https || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        let cookie = format!(
            "{COOKIE}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{}",
            if is_https { "; Secure" } else { "" }
        );
        ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
    }
}
