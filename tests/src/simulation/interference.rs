//! The server's database, with a crash or another process's work at a chosen call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use ws_daemon::storage::database::{Database, Item, Order, Write};

pub const CRASH: &str = "simulated crash of the server";

pub enum Event {
    /// From here on the process reaches nothing, as if it were dead.
    Crash,
    Meanwhile(BoxFuture<'static, ()>),
}

pub struct Interfering {
    real: Arc<dyn Database>,
    /// After so many more steps. A transaction is two: before it, and after.
    next: Mutex<Option<(usize, Event)>>,
    steps: AtomicUsize,
}

impl Interfering {
    pub fn with(real: Arc<dyn Database>) -> Arc<Self> {
        Arc::new(Self { real, next: Mutex::default(), steps: AtomicUsize::new(0) })
    }

    pub fn plan(&self, steps: usize, event: Event) {
        *self.next.lock() = Some((steps, event));
    }

    pub fn steps_so_far(&self) -> usize {
        self.steps.load(Ordering::Relaxed)
    }

    async fn step(&self) -> Result<()> {
        self.steps.fetch_add(1, Ordering::Relaxed);
        let due = match &mut *self.next.lock() {
            Some((0, Event::Crash)) => bail!(CRASH),
            next => next.take_if(|(steps, _)| steps.checked_sub(1).map(|left| *steps = left).is_none()),
        };
        if let Some((_, Event::Meanwhile(work))) = due {
            work.await;
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl Database for Interfering {
    async fn get(&self, partition: &str, keys: &[String]) -> Result<Vec<Item>> {
        self.step().await?;
        self.real.get(partition, keys).await
    }

    async fn scan(&self, partition: &str, after: Option<&str>, order: Order, limit: usize) -> Result<Vec<Item>> {
        self.step().await?;
        self.real.scan(partition, after, order, limit).await
    }

    async fn transact(&self, writes: Vec<Write>) -> Result<bool> {
        self.step().await?;
        let is_done = self.real.transact(writes).await?;
        self.step().await.map(|()| is_done)
    }
}
