//! Who changed what, newest first. The changes of one session stand together.

use std::collections::{BTreeMap, HashMap};

use axum::Form;
use axum::response::Redirect;
use maud::{Markup, html};
use ws_shared::attributes;
use ws_shared::proto::{Change, LogRequest, PathChange, op};
use ws_shared::text::{count, one_line};

use super::failure::Failure;
use super::form::Fields;
use super::frame::Tab;
use super::layout::{self, Page};
use super::page_request::{PageRequest, with};
use super::{presence, tags};
use crate::project::read::visits::Unseen;
use crate::storage::database::{Reverted, Visitor};

const MOST_CHANGES: usize = 300;
const MOST_ENTRIES: usize = 30;
const PATHS_SHOWN: usize = 4;
/// After so many milliseconds without a change, a session's next one starts an entry of its own.
const PAUSE: u64 = 4 * 3600 * 1000;

struct Marks {
    unseen: Unseen,
    reverted: HashMap<u64, Reverted>,
}

/// Each newest first. Also returns the first change that did not fit.
fn entries(changes: &[Change], is_grouped: bool) -> (Vec<Vec<&Change>>, Option<&Change>) {
    let mut entries = Vec::<Vec<&Change>>::new();
    for (at, change) in changes.iter().enumerate() {
        let continues = |entry: &&mut Vec<&Change>| {
            entry
                .last()
                .is_some_and(|later| later.party() == change.party() && later.time.saturating_sub(change.time) < PAUSE)
        };
        let is_full = entries.len() == MOST_ENTRIES;
        match entries.iter_mut().rfind(continues).filter(|_| is_grouped && !change.session.is_empty()) {
            _ if at == MOST_CHANGES => return (entries, Some(change)),
            Some(entry) => entry.push(change),
            None if is_full => return (entries, Some(change)),
            None => entries.push(vec![change]),
        }
    }
    (entries, None)
}

pub async fn page(request: PageRequest) -> Result<Page, Failure> {
    let (replica, id, options) = (&request.web.replica, &request.ticket.project_id, &request.options);
    let path = if request.path.is_empty() { options.path.trim().trim_matches('/') } else { &request.path };
    let named = [("user", &*options.user), ("agent", &options.agent), ("session", &options.session), ("path", path)]
        .map(|(key, value)| (key, value.trim()));
    let is_grouped = path.is_empty() && options.session.is_empty();
    let [user, agent, session, _] = named.map(|(_, value)| value.to_owned());
    let limit = 1 + if is_grouped { MOST_CHANGES } else { MOST_ENTRIES } as u64;
    let filter =
        LogRequest { path: path.into(), user, agent, session, limit, before: options.before, ..LogRequest::default() };
    let changes = replica.log(id, &request.ticket.actor, filter).await?.all().await?;
    let marks = Marks {
        unseen: replica.unseen(id, &request.ticket.actor).await?,
        reverted: replica.reverted(id, &changes).await?,
    };
    let (entries, next) = entries(&changes, is_grouped);
    let given = named.iter().filter(|(_, value)| !value.is_empty());
    let (url, is_filtered) =
        (given.clone().fold(request.url("history", ""), |url, (key, value)| with(&url, key, value)), given.count() > 0);
    let has_new = entries.iter().flatten().any(|change| marks.unseen.has(change));
    let (tags, presence) = (tags::menu(&request).await?, presence::panel(&request).await?);
    request.page(Tab::History, "Timeline", html! {
     div data-live="presence" { (presence) }
     div .row {
      @if request.path.is_empty() { (filters(&request, named, &changes, is_filtered)) } @else { (request.crumbs("history")) }
      div .tools data-live="tools" { @if has_new { (request.action(&request.url("seen", ""), request.head(), "Mark all as seen")) } (tags) }
     }
     div data-live="entries" {
      @if entries.is_empty() && is_filtered { (layout::empty("No such changes", html! { a href=(request.url("history", "")) { "Show all" } })) }
      @else if entries.is_empty() { (layout::empty("No changes yet", html! { "Every save by a person or an agent appears here, and can be undone." })) }
      @else { ol .panel.timeline { @for own in &entries { @match own.as_slice() {
       [change] => (single(&request, change, &marks, path)),
       all => (session_entry(&request, all, &marks)),
      } } } }
      (layout::pager((options.before > 0).then_some(("Newest", url.clone())), next.map(|next| ("Older", with(&url, "before", next.number + 1)))))
     }
    }).await
}

fn filters(request: &PageRequest, named: [(&str, &str); 4], changes: &[Change], is_filtered: bool) -> Markup {
    let suggested = |key: &str| {
        let value = |change: &'_ Change| match key {
            "user" => change.user.clone(),
            "agent" => change.agent.clone(),
            "session" => change.session.clone(),
            _ => String::new(),
        };
        std::collections::BTreeSet::from_iter(changes.iter().map(value).filter(|value| !value.is_empty()))
    };
    html! { form .filters action=(request.url("history", "")) {
     @for ((key, value), label) in named.into_iter().zip(["Person", "Agent", "Session", "Path"]) {
      input name=(key) value=(value) list={ "known-" (key) } placeholder=(label) aria-label=(label) autocomplete="off";
      datalist id={ "known-" (key) } { @for one in suggested(key) { option value=(one) {} } }
     }
     button { "Filter" }
     @if is_filtered { a .button href=(request.url("history", "")) { "Clear" } }
    } }
}

pub fn reverted_mark(request: &PageRequest, reverted: Option<&Reverted>) -> Markup {
    html! { @if let Some(one) = reverted {
     " " a .tag href=(request.change_url(one.by)) { @if one.is_partial { "partly " } "reverted in change " (one.by) }
    } }
}

fn subject(request: &PageRequest, change: &Change, marks: &Marks) -> Markup {
    let reverted = marks.reverted.get(&change.number);
    html! {
     a .subject.undone[reverted.is_some_and(|one| !one.is_partial)] href=(request.change_url(change.number)) { (one_line(change.subject())) }
     (layout::tags(change)) (reverted_mark(request, reverted))
     @if marks.unseen.has(change) { " " span .tag.fresh { "new" } }
    }
}

fn revert_button(request: &PageRequest, change: &Change, marks: &Marks) -> Markup {
    let is_undone = marks.reverted.get(&change.number).is_some_and(|one| !one.is_partial);
    html! { @if request.may_write() && change.path_count > 0 && !is_undone { (request.action(&request.change_url(change.number), change.number, "Revert")) } }
}

/// Each path once, with what was last done to it. A new file stays new.
fn paths(changes: &[&Change]) -> Markup {
    let mut all = BTreeMap::<&str, &PathChange>::new();
    for one in changes
        .iter()
        .flat_map(|change| change.paths.iter().filter(|one| one.path != attributes::FILE || change.path_count == 1))
    {
        all.entry(&one.path)
            .and_modify(|later| *later = if later.op == op::MODIFY { one } else { later })
            .or_insert(one);
    }
    let unlisted: u64 = changes.iter().map(|change| change.path_count.saturating_sub(change.paths.len() as u64)).sum();
    let more = all.len().saturating_sub(PATHS_SHOWN) as u64 + unlisted;
    html! { ul .paths { @for one in all.values().take(PATHS_SHOWN) { li { (layout::path_label(one)) } } @if more > 0 { li .quiet { "and " (more) " more" } } } }
}

/// `path` is the one whose history this is, if any.
fn single(request: &PageRequest, change: &Change, marks: &Marks, path: &str) -> Markup {
    let left_it_there = !path.is_empty()
        && change.paths.iter().any(|one| one.op != op::DELETE && ws_shared::path::is_within(&one.path, path));
    html! { li .new[marks.unseen.has(change)] {
     div .grows {
      (subject(request, change, marks))
      p .quiet { (layout::author(&change.actor())) " · " (layout::when(change.time)) " · change " (change.number) }
      (paths(&[change]))
     }
     div .tools {
      @if request.may_write() && left_it_there { (request.action(&request.url("restore", path), change.number, "Restore")) }
      (revert_button(request, change, marks))
     }
    } }
}

fn session_entry(request: &PageRequest, all: &[&Change], marks: &Marks) -> Markup {
    let (last, new) = (all[0], all.iter().filter(|change| marks.unseen.has(change)).count());
    let reverted = all.iter().filter(|change| marks.reverted.contains_key(&change.number)).count();
    let is_undone = reverted == all.len();
    html! { li .session.new[new > 0] {
     div .grows {
      a .subject href=(with(&request.url("session", ""), "session", &last.session)) { (one_line(last.subject())) span .rest { ", and " (count(all.len() - 1, "change")) " before" } }
      @for change in all { (layout::tags(change)) }
      @if is_undone { (reverted_mark(request, all.iter().filter_map(|change| marks.reverted.get(&change.number)).max_by_key(|one| one.is_partial))) }
      @else if reverted > 0 { " " span .tag { (reverted) " reverted" } }
       @if new > 0 { " " span .tag.fresh { (new) " new" } }
      p .quiet { (layout::author(&last.actor())) " · " (layout::when(last.time)) " · session " code { (one_line(&last.session)) } }
      (paths(all))
      details id={ "from-" (all[all.len() - 1].number) } {
       summary .quiet { "Its " (count(all.len(), "change")) }
       ol { @for change in all { li .row {
        span .grows { (subject(request, change, marks)) span .quiet { " · " (layout::when(change.time)) } }
        (revert_button(request, change, marks))
       } } }
      }
     }
     div .tools { @if request.may_write() && !is_undone { a .button href=(with(&request.url("undo", ""), "session", &last.session)) { "Undo session" } } }
    } }
}

pub async fn mark_seen(request: PageRequest, Form(fields): Form<Fields>) -> Result<Redirect, Failure> {
    request.person.check_csrf(&fields.csrf)?;
    let visitor = Visitor::Browser(request.ticket.actor.clone());
    request.web.replica.record_visit(&request.ticket.project_id, &visitor, fields.at).await?;
    Ok(Redirect::to(&request.url("history", "")))
}
