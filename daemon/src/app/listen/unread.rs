//! The rest of a request's body, once the request is answered without it.
//!
//! Closing a connection that has unread bytes resets it. Many clients send their whole body before they read, and
//! would see a broken pipe in place of the refusal. HTTP/2 resets only the stream, but some versions of curl take even
//! that for a failure.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::{Version, header};
use http_body::{Frame, SizeHint};
use tokio_stream::StreamExt;

use crate::doors::route::Route;

const DISCARD_TIME: Duration = Duration::from_secs(30);
const SILENCE: Duration = Duration::from_secs(3);

pub fn discard_when_dropped(request: Request) -> Request {
    // The clients of these routes understand a reset stream, and it spares them the rest of an upload.
    let route = Route::of(request.uri().path());
    let takes_reset = matches!(route, Route::ControlRpc | Route::RepositoryRpc(_) | Route::Content(_));
    let is_http2 = request.version() >= Version::HTTP_2;
    if takes_reset && is_http2 || request.body().is_end_stream() {
        return request;
    }
    // In HTTP/1, a client that sends `Expect` keeps its body until the server starts to read.
    let is_coming = is_http2 || !request.headers().contains_key(header::EXPECT);
    request.map(|body| Body::new(Discarding { body, is_coming }))
}

struct Discarding {
    body: Body,
    is_coming: bool,
}

impl HttpBody for Discarding {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.is_coming = true;
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.is_coming = matches!(frame, Some(Ok(_)));
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Discarding {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.is_coming, tokio::runtime::Handle::try_current()) {
            let rest = std::mem::take(&mut self.body).into_data_stream();
            let discard = async move {
                let mut rest = std::pin::pin!(rest.timeout(SILENCE));
                while let Some(Ok(Ok(_))) = rest.next().await {}
            };
            runtime.spawn(tokio::time::timeout(DISCARD_TIME, discard));
        }
    }
}
