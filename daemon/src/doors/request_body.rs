//! Large request bodies, which may break off or fall silent.

use std::io;
use std::time::Duration;

use axum::body::Body;
use futures_util::StreamExt;
use ws_shared::problem::{Code, Problem};

use crate::storage::blobs::Pieces;

const SILENT_CALLER: Duration = Duration::from_secs(120);

pub fn pieces(body: Body) -> Pieces {
    let broken =
        || io::Error::other(Problem::new(Code::Unavailable, "the request broke off before its end", "send it again"));
    let timed = tokio_stream::StreamExt::timeout(body.into_data_stream(), SILENT_CALLER);
    timed.map(move |piece| piece.ok().and_then(Result::ok).ok_or_else(broken)).boxed()
}
