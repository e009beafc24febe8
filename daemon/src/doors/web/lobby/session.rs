//! Signing in. The cookie is signed, and names the token without holding it.

use std::sync::Arc;

use anyhow::Result;
use axum::Form;
use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::Token;
use ws_shared::{random, time};

use super::{Lobby, Named};
use crate::access::Control;
use crate::access::signer::{Claims, Signer};
use crate::doors::failure;
use crate::doors::web::MAX_FORM_BYTES;
use crate::doors::web::editor::text_area;
use crate::doors::web::failure::Failure;
use crate::doors::web::guard::{is_from_elsewhere, secured};
use crate::doors::web::layout::{self, Page};

const COOKIE: &str = "ws_session";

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
    Problem::new(Code::Unauthenticated, "you are signed out, so nothing was changed", "")
}

async fn live_session(control: &Control, headers: &HeaderMap) -> Result<Session> {
    let session = Session::of(&control.signer, headers)?;
    if control.is_signed_out(&session.csrf).await? { Err(signed_out().into()) } else { Ok(session) }
}

/// The id of the token that a browser signed in with.
pub async fn signed_in_token(control: &Control, headers: &HeaderMap) -> Result<String> {
    Ok(live_session(control, headers).await?.token_id)
}

/// What was typed into a form that came without a sign-in goes along, to be sent again afterwards.
pub async fn ask_to_sign_in(parts: &Parts, body: Body, why: &Problem) -> Response {
    let (address, is_post) = (parts.uri.path_and_query().map_or("/", |own| own.as_str()), parts.method == Method::POST);
    let mut kept = SignIn::default();
    if is_post
        && !is_from_elsewhere(&parts.headers)
        && parts.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/x-www-form-urlencoded")
    {
        let bytes = axum::body::to_bytes(body, MAX_FORM_BYTES / 4).await.unwrap_or_default();
        let mut request = Request::from_parts(parts.clone(), bytes.into());
        axum::extract::DefaultBodyLimit::disable().apply(&mut request);
        kept = Form::from_request(request, &()).await.map(|Form(kept)| kept).unwrap_or_default();
    }
    let project = || String::from_iter(address.split_inclusive('/').take(3));
    kept.next = if !is_post || kept.text.is_some() { address.into() } else { project() };
    let is_first_visit = *why == signed_out() && !is_post;
    let status = if is_first_visit && parts.uri.path() == "/" { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    secured((status, form(&kept, Some(why).filter(|_| !is_first_visit))).into_response())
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

    /// It is known only to this browser and to the server.
    pub(super) fn secret(&self) -> &str {
        &self.csrf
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
            let Session { token_id, csrf, .. } = live_session(&lobby.control, &parts.headers).await?;
            let token = lobby.control.token_by_id(&token_id).await?;
            Ok(Self(Person { user: token.user.clone(), csrf }, token))
        };
        match signed_in.await.map_err(failure::problem) {
            Err(problem) if problem.code == Code::Unauthenticated => {
                Err(ask_to_sign_in(parts, Body::empty(), &problem).await)
            }
            other => other.map_err(|problem| Failure(problem).into_response()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SignIn {
    token: String,
    code: String,
    next: String,
    /// The rest is of an editor's form.
    text: Option<String>,
    at: String,
    draft: String,
    name: String,
    message: String,
}

impl SignIn {
    /// Only a page of ours.
    fn next(&self) -> &str {
        let is_ours = ["/p/", "/people/"].iter().any(|start| self.next.starts_with(start));
        if is_ours && self.next.bytes().all(|byte| byte.is_ascii_graphic()) { &self.next } else { "/" }
    }

    fn kept_fields(&self) -> Markup {
        html! { @if let Some(text) = &self.text {
         @for (name, value) in [("at", &self.at), ("draft", &self.draft), ("name", &self.name), ("message", &self.message)] { input type="hidden" name=(name) value=(value); }
         (text_area(text, false))
        } }
    }
}

fn form(given: &SignIn, problem: Option<&Problem>) -> Page {
    layout::page(
        "Sign in",
        None,
        html! { section .narrow {
         h1 { "Sign in" }
         p .quiet { "Shared folders for people and agents." }
         @if let Some(problem) = problem { p .notice.bad role="alert" { (layout::sentence(&problem.message)) } }
         form .stack method="post" action="/sign-in" {
          input type="hidden" name="next" value=(given.next);
          label for="token" { "Token" }
          input #token type="password" name="token" required autofocus autocomplete="current-password";
          button .primary { "Sign in" }
          @if given.text.is_some() { p { "Your text is kept here. You can save it once you are signed in." } (given.kept_fields()) }
         }
         p .quiet { "If you have none, ask an admin to invite you." }
        } },
    )
}

pub async fn sign_in(State(lobby): State<Arc<Lobby>>, headers: HeaderMap, Form(given): Form<SignIn>) -> Response {
    lobby.welcome(&headers, lobby.control.authenticate(given.token.trim()).await, &given).await
}

pub async fn sign_in_by_link(
    State(lobby): State<Arc<Lobby>>,
    headers: HeaderMap,
    Query(given): Query<SignIn>,
) -> Response {
    let given = SignIn { text: None, ..given };
    if given.code.is_empty() {
        return form(&given, None).into_response();
    }
    lobby.welcome(&headers, lobby.control.redeem(&given.code).await, &given).await
}

pub async fn sign_out(
    State(lobby): State<Arc<Lobby>>,
    headers: HeaderMap,
    Form(given): Form<Named>,
) -> Result<Response, Failure> {
    if let Ok(Session { csrf, expires, .. }) = Session::of(&lobby.control.signer, &headers) {
        Person { user: String::new(), csrf }.check_csrf(&given.csrf)?;
        lobby.control.sign_out(&given.csrf, expires).await?;
    }
    Ok((lobby.cookie(&headers, "", 0), Redirect::to("/")).into_response())
}

pub type Cookie = [(HeaderName, String); 1];

impl Lobby {
    pub(super) async fn start_session(&self, headers: &HeaderMap, token: Token) -> Result<(Person, Cookie)> {
        self.control.note_sign_in(&token).await;
        let session = Session {
            token_id: token.id,
            csrf: random::hex::<16>()?,
            expires: time::now() + time::millis(self.sign_in_ttl),
        };
        let cookie = self.cookie(headers, &self.control.signer.sign(&session)?, self.sign_in_ttl.as_secs());
        Ok((Person { user: token.user, csrf: session.csrf }, cookie))
    }

    async fn welcome(&self, headers: &HeaderMap, token: Result<Token>, given: &SignIn) -> Response {
        match async { self.start_session(headers, token?).await }.await.map_err(failure::problem) {
            Ok((person, cookie)) if given.text.is_some() => {
                let content = html! {
                 p .notice.warn { "You are signed in again. Your text is not saved yet." }
                 form .stack #editor method="post" action=(given.next()) { (person.csrf_field()) (given.kept_fields()) div .tools { button .primary { "Save" } } }
                };
                (cookie, layout::page("Save your text", Some(&person), content)).into_response()
            }
            Ok((_, cookie)) => (cookie, Redirect::to(given.next())).into_response(),
            Err(problem) if problem.code == Code::Unauthenticated => {
                (StatusCode::UNAUTHORIZED, form(given, Some(&problem))).into_response()
            }
            Err(problem) => Failure(problem).into_response(),
        }
    }

    fn cookie(&self, headers: &HeaderMap, value: &str, seconds: u64) -> Cookie {
        let secure = if self.url(headers).starts_with("https:") { "; Secure" } else { "" };
        [(header::SET_COOKIE, format!("{COOKIE}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
    }
}
