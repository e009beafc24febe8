//! One attach, as the server's mark of how far this user and agent have followed the project sees it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
use ws_shared::problem::Problem;
use ws_shared::proto::{LogRequest, Position, VisitRequest};

use super::Session;
use crate::reserved::changes::News;

/// Most moves of the head are followed by a submit or a fetch, which carry the mark for free.
const MARK_DELAY: Duration = Duration::from_secs(1);
const MARK_INTERVAL: Duration = Duration::from_secs(10);
const CALL_TIME: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Visit {
    /// The mark as this attach found it.
    pub last: OnceLock<Option<u64>>,
    /// What others changed since. The mark moves only once this is known.
    pub news: OnceLock<String>,
    /// Whether the news were asked for, with or without success.
    has_tried: AtomicBool,
    /// One more than the change that the server is known to have as the mark.
    marked: AtomicU64,
}

impl Visit {
    pub fn has_tried(&self) -> bool {
        self.has_tried.load(Ordering::Acquire)
    }

    pub fn moves_mark(&self) -> bool {
        self.news.get().is_some()
    }

    pub fn note_marked(&self, change: u64) {
        self.marked.store(change + 1, Ordering::Relaxed);
    }
}

impl Session {
    /// What others changed since the mark; none on a first visit.
    pub async fn news_filter(&self) -> Result<Option<LogRequest>, Problem> {
        self.ticket().await?;
        Ok(self.visit.last.get().copied().flatten().map(|since| LogRequest {
            since,
            by_others: true,
            ..LogRequest::default()
        }))
    }

    async fn gather_news(&self) -> Result<String, Problem> {
        let Some(filter) = self.news_filter().await? else { return Ok(News::first_visit()) };
        let mut news = News::since(filter.since);
        let request = self.ticket().await?.on(LogRequest { limit: News::MAX_CHANGES, ..filter })?;
        self.drain(self.repository().log(request).await, |change| {
            news.add(&change);
            Ok(())
        })
        .await?;
        Ok(news.render())
    }

    /// If it fails, a few changes are reported again next time.
    pub async fn mark(&self, change: u64) {
        let call = async {
            self.checked(self.repository().visit(self.ticket().await?.on(VisitRequest { change })?).await).await
        };
        if self.visit.moves_mark()
            && self.visit.marked.load(Ordering::Relaxed) != change + 1
            && let Ok(Ok(_)) = tokio::time::timeout(CALL_TIME, call).await
        {
            self.visit.note_marked(change);
        }
    }
}

/// Gathers the news, then keeps the mark near the folder's position, for the case that the sandbox is killed.
pub async fn keep(session: Arc<Session>, mut position: watch::Receiver<Option<Position>>, wake: impl Fn()) {
    let change = |position: &Option<Position>| position.as_ref().map_or(0, |position| position.change);
    while !session.visit.moves_mark() {
        // It is asked beside the first fetch, and again only if that brought more than the news can have.
        let asked_at = session.ticket().await.ok().and_then(|ticket| ticket.change);
        let mut news = session.gather_news().await;
        let Ok(now) = position.wait_for(Option::is_some).await.map(|now| change(&now)) else { return };
        if asked_at < Some(now) {
            news = session.gather_news().await;
        }
        news.into_iter().for_each(|news| drop(session.visit.news.set(news)));
        session.visit.has_tried.store(true, Ordering::Release);
        wake();
        if !session.visit.moves_mark() {
            tokio::time::sleep(RETRY).await;
        }
    }
    let now = change(&position.borrow_and_update());
    session.mark(now).await;
    while position.changed().await.is_ok() {
        tokio::time::sleep(MARK_DELAY).await;
        let now = change(&position.borrow_and_update());
        session.mark(now).await;
        tokio::time::sleep(MARK_INTERVAL).await;
    }
}
