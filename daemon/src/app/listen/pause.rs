//! Sends the head and the text of an upload's refusal together, over HTTP/2.
//!
//! curl 7.88 (Debian 12's) ends its upload as soon as it has the head of any answer but a success. Its body is then
//! shorter than it announced, so the stream is reset, and a text that has not left by then is dropped. hyper queues the
//! head and the text one after the other while another thread sends, so the connection is paused for that one step.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::ready;

use axum::body::{Body, HttpBody};
use axum::http::{Request, Version};
use axum::response::Response;
use tokio::sync::{Mutex, OwnedMutexGuard};

/// A longer text is streamed like any other answer.
const MAX_TEXT_BYTES: u16 = u16::MAX;

tokio::task_local! {
    static PAUSED: Cell<Option<OwnedMutexGuard<()>>>;
}

/// Runs each stream as a task. A pause ends as soon as its task waits, so no client can draw it out.
#[derive(Clone)]
pub struct Streams;

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        tokio::spawn(end_pause_after_each_poll(stream));
    }
}

async fn end_pause_after_each_poll<T>(stream: impl Future<Output = T>) -> T {
    let mut stream = pin!(stream);
    poll_fn(|cx| PAUSED.sync_scope(Cell::default(), || stream.as_mut().poll(cx))).await
}

/// In HTTP/1 the connection itself runs the request, so it must never be paused.
pub fn is_http2_upload(request: &Request<impl HttpBody>) -> bool {
    request.version() == Version::HTTP_2 && !request.body().is_end_stream()
}

/// One for each connection.
#[derive(Clone, Default)]
pub struct Pause(Arc<Mutex<()>>);

impl Pause {
    /// Runs the connection whenever it is not paused.
    pub async fn drive<T>(&self, connection: impl Future<Output = T>) -> T {
        let (mut connection, mut lock) = (pin!(connection), pin!(self.0.lock()));
        poll_fn(|cx| {
            let _running = ready!(lock.as_mut().poll(cx));
            lock.set(self.0.lock());
            connection.as_mut().poll(cx)
        })
        .await
    }

    /// Must be the last thing that the request waits for: hyper queues the response in the same poll.
    pub async fn unless_success(self, response: Response) -> Result<Response, axum::Error> {
        let is_short = response.body().size_hint().upper().is_some_and(|size| size <= MAX_TEXT_BYTES.into());
        if response.status().is_success() || !is_short {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        // In a fleet the text comes from another role, some time after the head.
        let text = axum::body::to_bytes(body, MAX_TEXT_BYTES.into()).await?;
        let lock = self.0.lock_owned().await;
        PAUSED.try_with(|paused| paused.set(Some(lock))).map_err(axum::Error::new)?;
        Ok(Response::from_parts(head, Body::from(text)))
    }
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;
    use axum::response::IntoResponse;
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_short_refusal_pauses_the_connection_until_its_stream_waits() {
        let (pause, long) = (Pause::default(), "x".repeat(1 << 16));
        let is_paused = || pause.drive(async {}).now_or_never().is_none();
        for (status, text, pauses) in
            [(StatusCode::FORBIDDEN, "no", true), (StatusCode::OK, "yes", false), (StatusCode::CONFLICT, &long, false)]
        {
            let mut seen = None;
            let mut stream = Box::pin(end_pause_after_each_poll(async {
                let response = pause.clone().unless_success((status, text.to_owned()).into_response()).await.unwrap();
                seen = Some((is_paused(), axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap()));
                // As for a client that has no room for the text.
                std::future::pending::<()>().await;
            }));
            assert!(stream.as_mut().now_or_never().is_none() && !is_paused(), "{status}");
            drop(stream);
            assert_eq!(seen, Some((pauses, text.to_owned().into())), "{status}");
        }
    }
}
