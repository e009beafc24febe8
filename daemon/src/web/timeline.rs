//! Who changed what, newest first.

use maud::{Markup, html};
use ws_shared::attributes;
use ws_shared::path::is_within;
use ws_shared::proto::{Change, LogRequest, PathChange, op};
use ws_shared::text::one_line;
use ws_shared::time::rfc3339;

use super::layout::{self, Failure, Page};
use super::place::{Place, Tab};

const PER_PAGE: usize = 40;
const PATHS_SHOWN: usize = 4;

pub async fn page(place: Place) -> Result<Page, Failure> {
    let (replica, id, mut changes) = (&place.web.replica, &place.ticket.project_id, Vec::new());
    let filter = LogRequest {
        path: place.path.clone(),
        limit: PER_PAGE as u64 + 1,
        before: place.options.before,
        ..LogRequest::default()
    };
    let mut log = replica.log(id, &place.ticket.actor, filter).await?;
    while let Some(page) = Some(log.next_page().await?).filter(|page| !page.is_empty()) {
        changes.extend(page);
    }
    let records = &replica.storage.records;
    let seen =
        place.options.seen.or(records.last_visit(id, &place.visitor()).await?).unwrap_or(place.record.head.change);
    if place.path.is_empty() && place.options.before == 0 {
        // Reading must work on a full disk too.
        records.visit(id, &place.visitor(), place.record.head.change).await.ok();
    }
    let url = place.url("history", &place.path);
    let older = changes.get(PER_PAGE).map(|next| ("Older", format!("{url}?before={}&seen={seen}", next.number + 1)));
    changes.truncate(PER_PAGE);
    let day = |change: &Change| rfc3339(change.time)[..10].to_owned();
    place.page(Tab::History, "Timeline", html! {
  @if !place.path.is_empty() { div .row { (place.crumbs("history")) } }
  @if changes.is_empty() { (layout::empty("No changes yet", html! { "Every save by a person or an agent appears here, and can be undone." })) }
  @for same_day in changes.chunk_by(|left, right| day(left) == day(right)) {
   h2 .day { (day(&same_day[0])) }
   ol .panel.timeline { @for change in same_day { (entry(&place, change, change.number > seen && change.actor() != place.ticket.actor)) } }
  }
  (layout::pager((place.options.before > 0).then_some(("Newest", url.clone())), older))
 }).await
}

fn entry(place: &Place, change: &Change, is_new: bool) -> Markup {
    let is_news = |one: &&PathChange| one.path != attributes::FILE || change.path_count == 1;
    let hidden = change.paths.len() - change.paths.iter().filter(is_news).count();
    let shown: Vec<_> = change.paths.iter().filter(is_news).take(PATHS_SHOWN).collect();
    let more = change.path_count as usize - hidden - shown.len();
    let left_it_there = change.paths.iter().any(|one| one.op != op::DELETE && is_within(&one.path, &place.path));
    html! { li .new[is_new] {
     div .grows {
      a .subject href=(place.change_url(change.number)) { (one_line(change.subject())) }
      @if is_new { " " span .tag.fresh { "new" } }
      p .quiet { (layout::author(&change.actor())) " · " (layout::when(change.time)) " · change " (change.number) }
      ul .paths { @for one in shown { li { (path_label(one)) } } @if more > 0 { li .quiet { "and " (more) " more" } } }
     }
     div .tools { @if place.may_write() && change.path_count > 0 {
      @if !place.path.is_empty() && left_it_there { (place.action(&place.url("restore", &place.path), change.number, "Restore")) }
      (place.action(&place.change_url(change.number), 0, "Revert"))
     } }
    } }
}

pub fn path_label(one: &PathChange) -> Markup {
    let (class, verb) = match one.op.as_str() {
        op::ADD => ("add", "added"),
        op::DELETE => ("delete", "deleted"),
        op::MOVE => ("move", "moved"),
        _ => ("modify", "edited"),
    };
    html! { span .op.(class) { (verb) } " " code { @if !one.from.is_empty() { (one_line(&one.from)) " → " } (one_line(&one.path)) } }
}
