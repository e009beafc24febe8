//! One box for names and content.

use maud::html;
use ws_search::Found;
use ws_shared::proto::SearchRequest;
use ws_shared::text::{count, one_line};

use super::layout::{self, Failure, Page};
use super::page_request::{PageRequest, Tab};

const RESULTS: u32 = 20;

pub async fn page(request: PageRequest) -> Result<Page, Failure> {
    let wanted = SearchRequest { query: request.options.q.clone(), limit: RESULTS, within: request.path.clone() };
    let Found { hits, without_text } = request.web.replica.search(&request.ticket.project_id, wanted).await?;
    request.page(Tab::Files, "Search", html! {
     @if without_text > 0 { p .notice { "The text of " (count(without_text, "document")) " is still being read, and was not searched." } }
     @if hits.is_empty() { (layout::empty("Nothing found", html! { "Try other words." })) }
     @for hit in hits {
      @let url = request.url("files", &hit.path);
      section .panel.padded {
       a href=(url) { strong { (one_line(&hit.path)) } }
       @for snippet in hit.snippets {
        @let (anchor, place) = snippet.page.map_or((format!("L{}", snippet.line), format!("line {}", snippet.line)), |page| (format!("page-{page}"), format!("page {page}")));
        p { a href={ (url) "#" (anchor) } { (place) } " " (snippet.text) }
       }
      }
     }
    }).await
}
