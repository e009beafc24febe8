//! An admin's page of a project: who has a token for it, and adding and removing them.

use std::sync::Arc;

use anyhow::Result;
use axum::Form;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Actor, CreateTokenRequest, Grant, Token, role};
use ws_shared::text::{count, shell_word};
use ws_shared::{random, time};

use super::session::{Person, SignedIn};
use super::{Lobby, Named};
use crate::access::invitations::INVITATION_DAYS;
use crate::access::ticket::Ticket;
use crate::doors::web::failure::{self, Failure};
use crate::doors::web::frame::{Frame, Tab};
use crate::doors::web::layout;
use crate::doors::web::page_request::with;

const PER_PAGE: usize = 200;
/// Of the server's tokens, for one page.
const MOST_SCANS: usize = 50;

pub struct Admin {
    lobby: Arc<Lobby>,
    person: Person,
    token: Token,
    ticket: Ticket,
    /// The id of the token that the list goes on after.
    after: Option<String>,
}

impl FromRequestParts<Arc<Lobby>> for Admin {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, lobby: &Arc<Lobby>) -> Result<Self, Response> {
        #[derive(Deserialize)]
        struct Position {
            after: Option<String>,
        }
        let SignedIn(person, token) = SignedIn::from_request_parts(parts, lobby).await?;
        let Path(project) =
            Path::<String>::from_request_parts(parts, lobby).await.map_err(IntoResponse::into_response)?;
        let Query(Position { after }) = Query::try_from_uri(&parts.uri).map_err(IntoResponse::into_response)?;
        let admitted = async {
            let (ticket, _) = lobby.control.ticket(&token, &project).await?;
            ticket.require_admin()?;
            Ok::<_, Failure>(ticket)
        };
        Ok(Self {
            ticket: admitted.await.map_err(IntoResponse::into_response)?,
            lobby: lobby.clone(),
            person,
            token,
            after,
        })
    }
}

impl Admin {
    fn url(&self, action: &str) -> String {
        format!("/people/{}{action}", self.ticket.project)
    }

    fn grant(&self, given: &Named) -> Result<Grant, Problem> {
        self.person.check_csrf(&given.csrf)?;
        Ok(Grant { project: self.ticket.project.clone(), role: given.role.clone(), ..Grant::default() })
    }

    /// What a token may do in this project.
    fn role_of(&self, token: &Token) -> Option<&'static str> {
        let grant = token.grants.iter().find(|grant| grant.project_id == self.ticket.project_id);
        let own = grant.map(|grant| if grant.role == role::WRITE { "can edit" } else { "can read" });
        token
            .administers(&self.ticket.project)
            .then_some("admin")
            .or(own)
            .filter(|_| token.expires.is_none_or(|end| end > time::now()))
    }

    async fn members(&self) -> Result<(Vec<Token>, Option<String>)> {
        let (mut members, mut after) = (Vec::new(), self.after.clone());
        for _ in 0..MOST_SCANS {
            let page;
            (page, after) = self.lobby.control.token_page(&self.token, after.as_deref(), usize::MAX).await?;
            members.extend(page.into_iter().filter(|token| self.role_of(token).is_some()));
            if after.is_none() || members.len() >= PER_PAGE {
                break;
            }
        }
        members.sort_by_key(|token| std::cmp::Reverse(token.last_used.unwrap_or(token.created)));
        Ok((members, after))
    }

    fn adding(&self, action: &str, [button, label, example]: [&str; 3]) -> Result<Markup> {
        Ok(html! { details .menu id=(action) name="menu" {
         summary .button.primary[action == "invite"] { (button) }
         form .stack method="post" action=(self.url(&format!("/{action}"))) {
          (self.person.csrf_field()) input type="hidden" name="attempt" value=(random::hex::<16>()?);
          label { (label) input name="name" required placeholder=(example); }
          label { "Role" select name="role" { option value=(role::WRITE) { "Can edit" } option value=(role::READ) { "Can read" } } }
          button .primary { (if action == "invite" { "Make a link" } else { "Make its command" }) }
         }
        } })
    }

    fn member(&self, token: &Token) -> Markup {
        let actor = Actor { user: token.user.clone(), agent: token.agent.clone() };
        html! { li {
         div .grows {
          (layout::author(&actor)) " " span .tag { (self.role_of(token).unwrap_or_default()) } @if token.id == self.token.id { " " span .tag { "you" } }
          p .quiet {
           @match token.last_used { Some(time) => { "Last used " (layout::when(time)) }, None => "Never used" }
           " · added " (layout::when(token.created))
           @if !token.paths.is_empty() { " · only " code { (token.paths.join(", ")) } }
          }
         }
         @if token.id != self.token.id { details .menu name="menu" {
          summary .button { "Revoke" }
          form .stack method="post" action=(self.url("/revoke")) {
           (self.person.csrf_field()) input type="hidden" name="name" value=(token.id);
           p { "The token of " (layout::author(&actor)) " stops working at once" @if token.grants.len() != 1 { ", in every project that it covers" } "." }
           button .danger { "Revoke this token" }
          }
         } }
        } }
    }

    /// `outcome` is of the form that was just sent.
    async fn page(&self, outcome: Result<Markup>) -> Result<Response, Failure> {
        let (status, above) = match outcome.map_err(Failure::from) {
            Ok(above) => (axum::http::StatusCode::OK, above),
            Err(Failure(problem)) => (failure::status(&problem), failure::notice(&problem)),
        };
        let ((members, next), project) = (self.members().await?, &self.ticket.project);
        let (agents, people): (Vec<_>, Vec<_>) = members.iter().partition(|token| !token.agent.is_empty());
        let content = html! {
         (above)
         div .row {
          p .quiet { (count(people.len(), "token")) " for people, and " (agents.len()) " for agents" }
          div .tools { (self.adding("invite", ["Invite someone", "Their name", "Ana"])?) (self.adding("agent", ["Attach an agent", "The agent's name", "researcher"])?) }
         }
         @for (title, tokens) in [("People", people), ("Agents", agents)] { @if !tokens.is_empty() {
          h2 .day { (title) }
          ul .panel.timeline.members { @for token in tokens { (self.member(token)) } }
         } }
         (layout::pager(self.after.as_ref().map(|_| ("First", self.url(""))), next.map(|id| ("More", with(&self.url(""), "after", id)))))
         details #delete-project {
          summary .quiet { "Delete this project" }
          form .stack.panel.padded method="post" action=(self.url("/delete")) {
           (self.person.csrf_field())
           label { "This deletes all its files and history, for everyone and for good. To go on, type " code { (project) } input name="name" required autocomplete="off"; }
           div { button .danger { "Delete " (project) } }
          }
         }
        };
        Ok((status, Frame::of(&self.ticket, Tab::People).around("People", Some(&self.person), content)).into_response())
    }
}

pub async fn page(admin: Admin) -> Result<Response, Failure> {
    admin.page(Ok(html! {})).await
}

pub async fn invite(
    admin: Admin,
    State(lobby): State<Arc<Lobby>>,
    headers: HeaderMap,
    Form(given): Form<Named>,
) -> Result<Response, Failure> {
    let outcome = async {
        let code = lobby.control.invite(&admin.token, given.name.trim(), admin.grant(&given)?).await?;
        Ok(html! { div .notice.good role="status" {
         p { "Send this link to " strong { (given.name.trim()) } ". It works once, within " (INVITATION_DAYS) " days." }
         (layout::to_copy("The invitation's link", &format!("{}/invitation/{code}", lobby.url(&headers))))
        } })
    };
    admin.page(outcome.await).await
}

pub async fn add_agent(
    admin: Admin,
    State(lobby): State<Arc<Lobby>>,
    headers: HeaderMap,
    Form(given): Form<Named>,
) -> Result<Response, Failure> {
    let outcome = async {
        let (agent, grants) = (given.name.trim().to_owned(), vec![admin.grant(&given)?]);
        if agent.is_empty() {
            return Err(Problem::invalid("the agent has no name", "give it one").into());
        }
        let wanted =
            CreateTokenRequest { user: admin.token.user.clone(), agent, grants, ..CreateTokenRequest::default() };
        let (created, _) =
            lobby.control.create_token_once((&admin.token, admin.person.secret()), &given.attempt, wanted).await?;
        let (server, project) = (shell_word(&lobby.url(&headers)), &admin.ticket.project);
        Ok(html! { div .notice.good role="status" {
         p { "Run this where " strong { (given.name.trim()) } " works. It holds the agent's token, and is not shown again." }
         (layout::to_copy("The command", &format!("WS_SERVER={server} WS_TOKEN={} wsctl attach {project} ./{project}", created.secret)))
        } })
    };
    admin.page(outcome.await).await
}

pub async fn revoke(admin: Admin, Form(given): Form<Named>) -> Result<Response, Failure> {
    admin.person.check_csrf(&given.csrf)?;
    let outcome = match admin.lobby.control.revoke_token(&admin.token, &given.name).await {
        // A double click finds it gone. One that this admin may not revoke is not found either, but is not listed.
        Err(error) if error.downcast_ref::<Problem>().is_some_and(|problem| problem.code == Code::NotFound) => {
            if admin.lobby.control.token_by_id(&given.name).await.is_ok() { Err(error) } else { Ok(()) }
        }
        other => other.map(drop),
    };
    admin.page(outcome.map(|()| html! { p .notice.good role="status" { "The token is revoked." } })).await
}

pub async fn delete_project(admin: Admin, Form(given): Form<Named>) -> Result<Response, Failure> {
    admin.person.check_csrf(&given.csrf)?;
    if given.name.trim() != admin.ticket.project {
        return admin
            .page(Err(
                Problem::invalid("that is not the project's name, so nothing was deleted", "type it exactly").into()
            ))
            .await;
    }
    admin.lobby.control.delete_project(&admin.token, &admin.ticket.project).await?;
    Ok(Redirect::to("/").into_response())
}
