//! A gRPC reply that a task writes at the pace of its reader.

use anyhow::Result;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};
use tracing::Instrument;

use super::failure;
use crate::support::streams::Sink;

pub type ReplyStream<T> = ReceiverStream<Result<T, Status>>;

pub struct Replies<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Replies<T> {
    pub async fn send(&self, message: T) -> Result<()> {
        self.0.send(Ok(message)).await.map_err(|_| anyhow::anyhow!("the caller is gone"))
    }

    pub async fn closed(&self) {
        self.0.closed().await;
    }
}

impl<T: Send> Sink<T> for Replies<T> {
    async fn send(&self, part: T) -> Result<()> {
        Self::send(self, part).await
    }
}

/// The task runs to its end even if the caller goes, so no step is left half done.
pub fn spawn<T, F>(write: impl FnOnce(Replies<T>) -> F) -> Response<ReplyStream<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(2);
    let task = write(Replies(sender.clone()));
    let work = async move {
        if let (Err(error), false) = (task.await, sender.is_closed()) {
            sender.send(Err(failure::status(error))).await.ok();
        }
    };
    tokio::spawn(work.in_current_span());
    Response::new(ReceiverStream::new(receiver))
}
