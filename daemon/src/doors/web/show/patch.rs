//! What a dry run would change.

use maud::{Markup, html};
use ws_shared::attributes;
use ws_shared::proto::Undone;

use super::diff::clipped;
use crate::doors::web::layout;

const MAX_LINES: usize = 300;
const MOST_FILES: usize = 50;

pub fn render(outcome: &Undone) -> Markup {
    // A file that becomes a link has two patches, and then they can no longer be matched with their paths.
    let patches = Vec::from_iter(
        outcome.patch.strip_prefix("diff --git ").into_iter().flat_map(|all| all.split("\ndiff --git ")),
    );
    let is_matched = patches.len() <= outcome.paths.len();
    let shown = Vec::from_iter(
        outcome.paths.iter().enumerate().filter(|(_, one)| one.path != attributes::FILE || outcome.path_count == 1),
    );
    let unlisted = outcome.path_count as usize - outcome.paths.len();
    html! {
     @for (at, one) in shown.iter().take(MOST_FILES) { section .panel.changed {
      header .row { span { (layout::path_label(one)) } }
      @match patches.get(*at).filter(|_| is_matched) {
       Some(patch) => (hunks(patch, *at + 1 == patches.len() && patches.len() < outcome.paths.len())),
       None => p .quiet.padded { "Its differences are not shown." },
      }
     } }
     @if shown.len() > MOST_FILES { (layout::some_of(shown[MOST_FILES..].iter().map(|(_, one)| layout::path_label(one)).collect())) }
     @if unlisted > 0 { p .quiet { "And " (unlisted) " more that are not listed." } }
    }
}

fn hunks(patch: &str, may_be_cut: bool) -> Markup {
    let lines = Vec::from_iter(
        patch.lines().skip_while(|line| !line.starts_with("@@")).skip(1).filter(|line| !line.starts_with('\\')),
    );
    html! {
     @if lines.is_empty() && patch.contains(" differ") { p .quiet.padded { "It is not text, or too large to compare." } }
     @if !lines.is_empty() { div .scrolls tabindex="0" { table .code { @for line in lines.iter().take(MAX_LINES) { @match line.split_at_checked(1) {
      Some(("@", _)) => tr .gap { td { "⋯" } },
      Some((sign, words)) => tr .(match sign { "+" => "added", "-" => "removed", _ => "same" }) { td .line { (clipped(words)) } },
      None => {},
     } } } } }
     @if lines.len() > MAX_LINES || may_be_cut { p .quiet.padded { "This is only the start of its differences." } }
    }
}
