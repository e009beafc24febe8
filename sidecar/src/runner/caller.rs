//! One connection from `wsctl` or the preloaded library. Whoever answers it never waits for it to read.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rustix::net::SendFlags;
use serde::Serialize;
use ws_shared::problem::Problem;

use super::protocol::Reply;

/// How long the sidecar's exit waits for a caller to read its last answer.
const LAST_WORDS: Duration = Duration::from_secs(10);

/// Clones are equal.
#[derive(Clone)]
pub struct Caller(Arc<Connection>);

type Wording = dyn Fn(&Reply) -> Vec<u8> + Send + Sync;

struct Connection {
    stream: UnixStream,
    word: Box<Wording>,
    /// Some while a thread writes what the socket would not take at once, with what comes after that.
    backlog: Mutex<Option<Vec<u8>>>,
    drained: Condvar,
}

impl PartialEq for Caller {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

fn json_line(reply: &Reply) -> Vec<u8> {
    let mut line = serde_json::to_vec(reply).unwrap_or_default();
    line.push(b'\n');
    line
}

impl Caller {
    pub fn new(stream: UnixStream) -> Self {
        Self::with_wording(stream, json_line)
    }

    pub fn with_wording(stream: UnixStream, word: impl Fn(&Reply) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Connection { stream, word: Box::new(word), backlog: Mutex::default(), drained: Condvar::new() }))
    }

    pub fn stream(&self) -> &UnixStream {
        &self.0.stream
    }

    fn send(&self, reply: &Reply) {
        let (line, mut backlog) = ((self.0.word)(reply), self.0.backlog.lock());
        if let Some(backlog) = &mut *backlog {
            return backlog.extend(line);
        }
        let sent = match rustix::net::send(self.stream(), &line, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(sent) => sent,
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => 0,
            // A caller that has gone needs no answer.
            Err(_) => return,
        };
        if sent < line.len() {
            *backlog = Some(line[sent..].to_vec());
            let caller = self.clone();
            std::thread::spawn(move || caller.drain());
        }
    }

    fn drain(&self) {
        let mut backlog = self.0.backlog.lock();
        while let Some(bytes) = backlog.as_mut().map(std::mem::take).filter(|bytes| !bytes.is_empty()) {
            parking_lot::MutexGuard::unlocked(&mut backlog, || self.stream().write_all(&bytes).ok());
        }
        *backlog = None;
        self.0.drained.notify_all();
    }

    /// For news that the next replaces. It is dropped if the caller is behind.
    pub fn send_if_reading(&self, reply: &Reply) {
        if self.0.backlog.lock().is_none() {
            self.send(reply);
        }
    }

    /// For a thread of its own that streams at the pace of its reader, which may be a pager.
    pub fn send_and_wait(&self, reply: &Reply) -> io::Result<()> {
        self.0.drained.wait_while(&mut self.0.backlog.lock(), |backlog| backlog.is_some());
        self.stream().write_all(&(self.0.word)(reply))
    }

    pub fn answer(&self, result: Result<impl Serialize, Problem>) {
        let value = result.map(|value| serde_json::to_value(value).unwrap_or_default());
        self.send(&value.map_or_else(Reply::Failed, Reply::Done));
    }

    pub fn fail(&self, problem: Problem) {
        self.answer(Err::<(), _>(problem));
    }

    /// For when the process is about to end.
    pub fn hang_up(&self) {
        self.0.drained.wait_while_for(&mut self.0.backlog.lock(), |backlog| backlog.is_some(), LAST_WORDS);
        self.stream().shutdown(std::net::Shutdown::Both).ok();
    }
}
