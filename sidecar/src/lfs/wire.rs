//! One content over one signed link, streamed.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use prost::Message;
use reqwest::header::{CONTENT_LENGTH, RANGE};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode};
use tokio::io::AsyncReadExt;
use tokio::task::spawn_blocking;
use tokio_util::io::ReaderStream;
use ws_shared::lfs::batch::{Link, Object};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};

use super::gathering::{Gathering, outcome};
use super::kin::Kin;
use crate::folder::Folder;
use crate::folder::cache::Cache;
use crate::state::Source;
use crate::sync::{Transfer, Upload};

const PIECE: usize = 512 * 1024;
const STALL: Duration = Duration::from_secs(60);
/// The slowest that a server may be at checking what it has received, in bytes a second.
const SLOWEST_CHECK: u64 = 10 << 20;

pub struct Wire<'a> {
    pub http: &'a reqwest::Client,
    pub folder: &'a Arc<Folder>,
    pub cache: &'a Cache,
    pub(super) kin: &'a Kin,
    pub pointer: Pointer,
    pub moved: Arc<AtomicU64>,
}

pub fn broken(cause: impl std::fmt::Display) -> Problem {
    Problem::new(
        Code::Unavailable,
        format!("moving a large file failed: {cause}"),
        "check the network, the server and its blob store, and try again",
    )
}

/// A link is a credential, so it stays out of messages.
pub fn lost(error: reqwest::Error) -> Problem {
    let store = error.url().map(|url| format!("{}: ", url.origin().ascii_serialization())).unwrap_or_default();
    broken(format!("{store}{}", anyhow::Error::from(error.without_url()).root_cause()))
}

pub(super) async fn refusal(response: Response) -> Problem {
    let status = response.status();
    match response.json::<Problem>().await {
        Ok(problem) => Problem { code: Code::Unavailable, ..problem },
        Err(_) => broken(format!("its store answered {status}")),
    }
}

impl Wire<'_> {
    pub(super) fn request(&self, method: Method, link: &Link) -> RequestBuilder {
        link.header
            .iter()
            .fold(self.http.request(method, &link.href), |request, (name, value)| request.header(name, value))
    }

    /// A slow link may take any time, as long as bytes move.
    pub(super) async fn unless_stalled<T>(&self, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
        let stalled = async {
            loop {
                let before = self.moved.load(Ordering::Relaxed);
                let checking = if before >= self.pointer.size { before / SLOWEST_CHECK } else { 0 };
                tokio::time::sleep(STALL + Duration::from_secs(checking)).await;
                if self.moved.load(Ordering::Relaxed) == before {
                    return Err(broken("nothing moved for a minute"));
                }
            }
        };
        tokio::select! { result = work => result, result = stalled => result }
    }

    /// One step of a transfer in chunks.
    pub(super) async fn step<T: Message + Default>(
        &self,
        link: &Link,
        name: &str,
        message: impl Message,
    ) -> Result<T, Problem> {
        let request = self.http.post(format!("{}/{name}", link.href)).body(message.encode_to_vec());
        self.unless_stalled(async {
            let response = request.send().await.map_err(lost)?;
            if !response.status().is_success() {
                return Err(refusal(response).await);
            }
            T::decode(response.bytes().await.map_err(lost)?).map_err(broken)
        })
        .await
    }

    /// It starts with the content, unless it has changed.
    pub(super) fn open(&self, upload: &Upload) -> Option<File> {
        self.cache.open_or(self.folder, upload.source.as_ref().map(Source::place), self.pointer)
    }

    /// The server checks the hash. Only if it objects is it worth reading the file again.
    pub(super) async fn still_has_content(&self, upload: &Upload) -> Result<bool, Problem> {
        let (Some(file), pointer) = (self.open(upload), self.pointer) else { return Ok(false) };
        let hashed = spawn_blocking(move || Pointer::of(&mut file.take(pointer.size), &mut io::sink()));
        Ok(hashed.await.map_err(broken)?.ok() == Some(pointer))
    }

    /// Returns the last answer.
    pub(super) async fn put(
        &self,
        link: &Link,
        verify: Option<&Link>,
        blob: Pointer,
        body: Body,
    ) -> Result<Response, Problem> {
        let mut request = self.request(Method::PUT, link).body(body).build().map_err(lost)?;
        request.headers_mut().insert(CONTENT_LENGTH, blob.size.into());
        let response = self.unless_stalled(async { self.http.execute(request).await.map_err(lost) }).await?;
        let Some(verify) = verify.filter(|_| response.status().is_success()) else { return Ok(response) };
        let request = self.request(Method::POST, verify).json(&Object::from(blob));
        self.unless_stalled(async { request.send().await.map_err(lost) }).await
    }

    pub async fn upload(&self, link: &Link, verify: Option<&Link>, upload: &Upload) -> Result<Transfer, Problem> {
        let (pointer, moved) = (self.pointer, self.moved.clone());
        let Some(file) = self.open(upload) else { return Ok(Transfer::Gone) };
        moved.store(0, Ordering::Relaxed);
        let pieces = ReaderStream::with_capacity(
            tokio::fs::File::from_std(file).take(pointer.size),
            PIECE.min(pointer.size as usize + 1),
        );
        let body = Body::wrap_stream(pieces.inspect_ok(move |piece| {
            moved.fetch_add(piece.len() as u64, Ordering::Relaxed);
        }));
        let response = self.put(link, verify, pointer, body).await?;
        match response.status() {
            status if status.is_success() => Ok(Transfer::Done),
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY if !self.still_has_content(upload).await? => {
                Ok(Transfer::Gone)
            }
            _ => Err(refusal(response).await),
        }
    }

    pub async fn download(&self, link: &Link) -> Result<Transfer, Problem> {
        let (pointer, partial) = (self.pointer, self.cache.partial_path(self.pointer));
        let have = partial.metadata().map(|file| file.len()).ok().filter(|have| *have < pointer.size).unwrap_or(0);
        let request = self.request(Method::GET, link);
        let request = if have > 0 { request.header(RANGE, format!("bytes={have}-")) } else { request };
        let mut response = self.unless_stalled(async { request.send().await.map_err(lost) }).await?;
        let start = match response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT => have,
            StatusCode::NOT_FOUND => return Ok(Transfer::Gone),
            _ => return Err(refusal(response).await),
        };
        self.moved.store(start, Ordering::Relaxed);

        let (sender, mut pieces) = tokio::sync::mpsc::channel::<Bytes>(8);
        let cache = self.cache.clone();
        let writer = spawn_blocking(move || {
            let mut gathering = Gathering::open(&cache, pointer)?;
            gathering.file.set_len(start)?;
            gathering.pass(start)?;
            while let Some(piece) = pieces.blocking_recv() {
                gathering.add(&piece)?;
            }
            gathering.end()
        });
        let receive = async move {
            while let Some(piece) = response.chunk().await.map_err(lost)? {
                let length = piece.len() as u64;
                if sender.send(piece).await.is_err()
                    || self.moved.fetch_add(length, Ordering::Relaxed) + length > pointer.size
                {
                    break;
                }
            }
            Ok(())
        };
        let received = self.unless_stalled(receive).await;
        outcome(self.cache, pointer, writer.await.map_err(broken)?, received)
    }
}
