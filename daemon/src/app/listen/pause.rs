//! Sends the head and the text of an upload's refusal together, over HTTP/2.
//!
//! curl 7.88 (Debian 12's) ends its upload as soon as it has a refusal's head. Its body is then shorter than it
//! announced, so the stream is reset, and a text that has not left by then is dropped. hyper queues the head and the
//! text one after the other while another thread sends, so the connection is paused until both are queued.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::ready;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{Request, Version};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

/// The text is queued only if the client has room for it, and a paused connection would never hear of more room.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A longer text does not fit a client's first window, and is streamed like any other answer.
const MAX_TEXT_BYTES: u16 = u16::MAX;

/// One for each connection.
#[derive(Clone, Default)]
pub struct Pause(Arc<Mutex<()>>);

/// In HTTP/1 the connection itself runs the request, so it must never be paused.
pub fn is_http2_upload(request: &Request<impl HttpBody>) -> bool {
    request.version() == Version::HTTP_2 && !request.body().is_end_stream()
}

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

    /// If the response is a refusal, pauses the connection until hyper has queued its text and drops its body.
    pub async fn for_refusal(self, response: Response) -> Result<Response, axum::Error> {
        let is_short = response.body().size_hint().upper().is_some_and(|size| size <= MAX_TEXT_BYTES.into());
        if response.status().is_success() || response.body().is_end_stream() || !is_short {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        // In a fleet the text comes from another role, some time after the head.
        let text = axum::body::to_bytes(body, MAX_TEXT_BYTES.into()).await?;
        let (paused, queued) = (self.0.lock_owned().await, CancellationToken::new());
        let tells_when_dropped = queued.clone().drop_guard();
        tokio::spawn(async move {
            tokio::time::timeout(LONGEST_PAUSE, queued.cancelled()).await.ok();
            drop(paused);
        });
        let body = stream::iter([text]).map(move |text| {
            let _kept = &tells_when_dropped;
            Ok::<_, axum::Error>(text)
        });
        Ok(Response::from_parts(head, Body::from_stream(body)))
    }
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;
    use axum::response::IntoResponse;
    use futures_util::FutureExt;

    use super::*;

    fn is_running(pause: &Pause) -> bool {
        pause.drive(async {}).now_or_never().is_some()
    }

    async fn answer(pause: &Pause, status: StatusCode, text: &str) -> Response {
        pause.clone().for_refusal((status, text.to_owned()).into_response()).await.unwrap()
    }

    #[tokio::test]
    async fn the_connection_is_paused_until_a_refusal_is_taken() {
        let pause = Pause::default();
        let mut refusal = answer(&pause, StatusCode::FORBIDDEN, "no").await.into_body().into_data_stream();
        assert_eq!(refusal.next().await.unwrap().unwrap(), "no");
        tokio::task::yield_now().await;
        assert!(!is_running(&pause), "hyper has the text, and may not have queued it");
        drop(refusal);
        tokio::task::yield_now().await;
        assert!(is_running(&pause));
    }

    #[tokio::test]
    async fn the_pause_ends_although_the_client_has_no_room() {
        let pause = Pause::default();
        let _never_taken = answer(&pause, StatusCode::FORBIDDEN, "no").await;
        assert!(!is_running(&pause));
        assert!(tokio::time::timeout(Duration::from_secs(60), pause.drive(async {})).await.is_ok());
    }

    #[tokio::test]
    async fn no_other_answer_pauses_it() {
        let (pause, long) = (Pause::default(), "x".repeat(1 << 16));
        for (status, text) in [(StatusCode::OK, "yes"), (StatusCode::SEE_OTHER, ""), (StatusCode::CONFLICT, &long)] {
            let _answer = answer(&pause, status, text).await;
            assert!(is_running(&pause), "{status}");
        }
    }
}
