//! A body that breaks off when something happens, however long it would have gone on.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use http_body::{Frame, SizeHint};
use ws_shared::problem::Problem;

pub fn when(body: Body, reason: impl Future<Output = Problem> + Send + 'static) -> Body {
    Body::new(Cut { body, reason: reason.boxed().fuse() })
}

struct Cut {
    body: Body,
    reason: Fuse<BoxFuture<'static, Problem>>,
}

impl HttpBody for Cut {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        match self.reason.poll_unpin(cx) {
            Poll::Ready(problem) => Poll::Ready(Some(Err(axum::Error::new(problem)))),
            Poll::Pending => Pin::new(&mut self.body).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
