//! Who changed what, newest first.

use maud::{Markup, html};
use ws_shared::attributes;
use ws_shared::path::is_within;
use ws_shared::proto::{Change, LogRequest, PathChange, op};
use ws_shared::text::one_line;
use ws_shared::time::rfc3339;

use super::layout::{self, Failure, Page};
use super::page_request::{PageRequest, Tab};

const PER_PAGE: usize = 40;
const PATHS_SHOWN: usize = 4;

pub async fn page(request: PageRequest) -> Result<Page, Failure> {
    let (replica, id) = (&request.web.replica, &request.ticket.project_id);
    let filter = LogRequest {
        path: request.path.clone(),
        limit: PER_PAGE as u64 + 1,
        before: request.options.before,
        ..LogRequest::default()
    };
    let mut changes = replica.log(id, &request.ticket.actor, filter).await?.all().await?;
    let seen = request
        .options
        .seen
        .or(replica.last_visit(id, &request.visitor()).await?)
        .unwrap_or(request.record.head.change);
    if request.path.is_empty() && request.options.before == 0 {
        // Reading must work on a full disk too.
        replica.record_visit(id, &request.visitor(), request.record.head.change).await.ok();
    }
    let url = request.url("history", &request.path);
    let older = changes.get(PER_PAGE).map(|next| ("Older", format!("{url}?before={}&seen={seen}", next.number + 1)));
    changes.truncate(PER_PAGE);
    let day = |change: &Change| rfc3339(change.time)[..10].to_owned();
    request.page(Tab::History, "Timeline", html! {
  @if !request.path.is_empty() { div .row { (request.crumbs("history")) } }
  @if changes.is_empty() { (layout::empty("No changes yet", html! { "Every save by a person or an agent appears here, and can be undone." })) }
  @for same_day in changes.chunk_by(|left, right| day(left) == day(right)) {
   h2 .day { (day(&same_day[0])) }
   ol .panel.timeline { @for change in same_day { (entry(&request, change, change.number > seen && change.actor() != request.ticket.actor)) } }
  }
  (layout::pager((request.options.before > 0).then_some(("Newest", url.clone())), older))
 }).await
}

fn entry(request: &PageRequest, change: &Change, is_new: bool) -> Markup {
    let is_news = |one: &&PathChange| one.path != attributes::FILE || change.path_count == 1;
    let hidden = change.paths.len() - change.paths.iter().filter(is_news).count();
    let shown: Vec<_> = change.paths.iter().filter(is_news).take(PATHS_SHOWN).collect();
    let more = change.path_count as usize - hidden - shown.len();
    let left_it_there = change.paths.iter().any(|one| one.op != op::DELETE && is_within(&one.path, &request.path));
    html! { li .new[is_new] {
     div .grows {
      a .subject href=(request.change_url(change.number)) { (one_line(change.subject())) }
      (layout::tags(change))
                @if is_new { " " span .tag.fresh { "new" } }
      p .quiet { (layout::author(&change.actor())) " · " (layout::when(change.time)) " · change " (change.number) }
      ul .paths { @for one in shown { li { (path_label(one)) } } @if more > 0 { li .quiet { "and " (more) " more" } } }
     }
     div .tools { @if request.may_write() && change.path_count > 0 {
      @if !request.path.is_empty() && left_it_there { (request.action(&request.url("restore", &request.path), change.number, "Restore")) }
      (request.action(&request.change_url(change.number), 0, "Revert"))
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
