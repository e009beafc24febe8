//! One content over one signed link, streamed.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use reqwest::header::{CONTENT_LENGTH, RANGE};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode};
use tokio::io::AsyncReadExt;
use tokio::task::spawn_blocking;
use tokio_util::io::ReaderStream;
use ws_shared::lfs::batch::{Link, Object};
use ws_shared::lfs::pointer::{ContentHasher, Pointer};
use ws_shared::problem::{Code, Problem};

use crate::folder::Folder;
use crate::folder::cache::Cache;
use crate::state::Source;
use crate::sync::Transfer;

const PIECE: usize = 512 * 1024;
const STALL: Duration = Duration::from_secs(60);
/// The slowest that a server may be at checking what it has received, in bytes a second.
const SLOWEST_CHECK: u64 = 10 << 20;

pub struct Wire<'a> {
    pub http: &'a reqwest::Client,
    pub folder: &'a Folder,
    pub cache: &'a Cache,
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

fn disk(error: io::Error) -> Problem {
    Problem::failed(
        format!("cannot keep a large file in the folder's .ws: {error}"),
        "free some space there, and try again",
    )
}

async fn refusal(response: Response) -> Problem {
    let status = response.status();
    match response.json::<Problem>().await {
        Ok(problem) => Problem { code: Code::Unavailable, ..problem },
        Err(_) => broken(format!("its store answered {status}")),
    }
}

impl Wire<'_> {
    fn request(&self, method: Method, link: &Link) -> RequestBuilder {
        link.header
            .iter()
            .fold(self.http.request(method, &link.href), |request, (name, value)| request.header(name, value))
    }

    /// A slow link may take any time, as long as bytes move.
    async fn unless_stalled<T>(&self, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
        let stalled = async {
            loop {
                let before = self.moved.load(Ordering::Relaxed);
                let checking = if before == self.pointer.size { before / SLOWEST_CHECK } else { 0 };
                tokio::time::sleep(STALL + Duration::from_secs(checking)).await;
                if self.moved.load(Ordering::Relaxed) == before {
                    return Err(broken("nothing moved for a minute"));
                }
            }
        };
        tokio::select! { result = work => result, result = stalled => result }
    }

    pub async fn upload(
        &self,
        link: &Link,
        verify: Option<&Link>,
        source: Option<Source>,
    ) -> Result<Transfer, Problem> {
        let (pointer, moved) = (self.pointer, self.moved.clone());
        let open = || self.cache.open_or(self.folder, source.as_ref().map(Source::place), pointer);
        let Some(file) = open() else { return Ok(Transfer::Gone) };
        moved.store(0, Ordering::Relaxed);
        let pieces = ReaderStream::with_capacity(
            tokio::fs::File::from_std(file).take(pointer.size),
            PIECE.min(pointer.size as usize + 1),
        );
        let body = Body::wrap_stream(pieces.inspect_ok(move |piece| {
            moved.fetch_add(piece.len() as u64, Ordering::Relaxed);
        }));
        let mut request = self.request(Method::PUT, link).body(body).build().map_err(lost)?;
        request.headers_mut().insert(CONTENT_LENGTH, pointer.size.into());
        let mut response = self.unless_stalled(async { self.http.execute(request).await.map_err(lost) }).await?;
        if let Some(verify) = verify.filter(|_| response.status().is_success()) {
            response = self
                .unless_stalled(async {
                    self.request(Method::POST, verify).json(&Object::from(pointer)).send().await.map_err(lost)
                })
                .await?;
        }
        if response.status().is_success() {
            return Ok(Transfer::Done);
        }
        // The server checks the hash. Only if it objects is it worth reading the file again.
        if matches!(response.status(), StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY) {
            let Some(file) = open() else { return Ok(Transfer::Gone) };
            let hashed = spawn_blocking(move || Pointer::of(&mut file.take(pointer.size), &mut io::sink()))
                .await
                .map_err(broken)?;
            if hashed.ok() != Some(pointer) {
                return Ok(Transfer::Gone);
            }
        }
        Err(refusal(response).await)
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
        let (whole, gathering) = (self.cache.path(pointer), partial.clone());
        let writer = spawn_blocking(move || {
            let (mut file, mut hasher) =
                (OpenOptions::new().read(true).append(true).create(true).open(&gathering)?, ContentHasher::default());
            file.set_len(start)?;
            io::copy(&mut io::BufReader::with_capacity(PIECE.min(start as usize + 1), &file), &mut hasher)?;
            while let Some(piece) = pieces.blocking_recv() {
                hasher.update(&piece);
                file.write_all(&piece)?;
            }
            if hasher.size() < pointer.size {
                return Ok(false);
            } else if hasher.finish() != pointer {
                return fs::remove_file(&gathering).map(|()| false);
            }
            file.sync_data()?;
            fs::rename(&gathering, whole).map(|()| true)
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
        match writer.await.map_err(broken)? {
            Ok(true) => Ok(Transfer::Done),
            Ok(false) => {
                Err(received.err().unwrap_or_else(|| broken("what arrived is not the content that the pointer names")))
            }
            // On a full disk it would stand in the way of everything else.
            Err(error) => Err(disk(
                fs::remove_file(&partial)
                    .err()
                    .filter(|other| other.kind() != io::ErrorKind::NotFound)
                    .unwrap_or(error),
            )),
        }
    }
}
