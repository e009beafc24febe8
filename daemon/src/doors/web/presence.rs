//! Who is at work now, and the short answer by which a page learns that it is outdated.

use anyhow::Result;
use maud::{Markup, html};
use sha2::{Digest, Sha256};
use ws_shared::proto::Actor;
use ws_shared::text::one_line;

use super::failure::Failure;
use super::layout;
use super::page_request::PageRequest;

const MOST_SHOWN: usize = 12;

async fn at_work(request: &PageRequest) -> Result<[Vec<(Actor, u64, String)>; 2]> {
    let (replica, id) = (&request.web.replica, &request.ticket.project_id);
    let attached = replica
        .who(id)
        .await?
        .into_iter()
        .map(|one| (Actor { user: one.user, agent: one.agent }, one.since, one.session));
    let claims = replica
        .claims(id)
        .await?
        .into_iter()
        .map(|one| (Actor { user: one.user, agent: one.agent }, one.since, one.name));
    Ok([attached.collect(), claims.collect()])
}

pub async fn panel(request: &PageRequest) -> Result<Markup> {
    let [attached, claims] = at_work(request).await?;
    let more = |all: usize| html! { @if all > MOST_SHOWN { li .quiet { "and " (all - MOST_SHOWN) " more" } } };
    Ok(html! { @if !attached.is_empty() || !claims.is_empty() { section .panel.presence {
     @if !attached.is_empty() { div { h2 { "Attached now" } ul {
      @for (actor, since, session) in attached.iter().take(MOST_SHOWN) { li title=(one_line(session)) { span .dot.on {} " " (layout::author(actor)) span .quiet { " · " (layout::when(*since)) } } }
      (more(attached.len()))
     } } }
     @if !claims.is_empty() { div { h2 { "Claimed" } ul {
      @for (actor, _, name) in claims.iter().take(MOST_SHOWN) { li { code { (one_line(name)) } span .quiet { " by " (layout::author(actor)) } } }
      (more(claims.len()))
     } } }
    } } })
}

/// It starts with the head, and differs whenever the panel does.
pub async fn pulse(request: PageRequest) -> Result<String, Failure> {
    Ok(format!(
        "{} {}",
        request.head(),
        hex::encode(&Sha256::digest(serde_json::to_vec(&at_work(&request).await?)?)[..6])
    ))
}
