//! Which notices a report tells of.

use ws_shared::proto::note;

use crate::sync::status::ShownNotice;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Run,
    Sync,
    /// The sidecar stops.
    End,
}

/// Each field is the last notice at some moment.
#[derive(Default)]
pub struct Told {
    at_start: u64,
    by_sync: u64,
    pub by_any: u64,
}

impl Told {
    pub fn new(last: u64) -> Self {
        Self { at_start: last, by_sync: last, by_any: last }
    }

    /// `since` gives what this folder's work has caused after a notice, oldest first.
    pub fn take(&mut self, occasion: Occasion, last: u64, since: impl Fn(u64) -> Vec<ShownNotice>) -> Vec<ShownNotice> {
        let news = since(std::mem::replace(&mut self.by_any, last));
        match occasion {
            Occasion::Run => news,
            // `--strict` answers for the conflicts of the runs before it too.
            Occasion::Sync => {
                let mut earlier = since(std::mem::replace(&mut self.by_sync, last));
                earlier.truncate(earlier.len().saturating_sub(news.len()));
                earlier.into_iter().filter(|notice| notice.kind == note::CONFLICT).chain(news).collect()
            }
            // Whoever started the sidecar has not seen what its commands were told.
            Occasion::End => since(self.at_start),
        }
    }
}
