//! Serving the preloaded library, which speaks for a program that opens a pointer or searches the folder.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ws_preload::protocol::{DONE, FAILED, FETCH, LOOK_AWAY, PLAIN, VERSION, WAIT};
use ws_shared::path::{PathError, WsPath};
use ws_shared::problem::{Code, Problem};
use ws_shared::settings::rounded_size;
use ws_shared::text::{one_line, truncate};

use super::Message;
use super::caller::Caller;
use super::protocol::{self, Command, Reply, Request};
use crate::folder::{Folder, Place};
use crate::lfs::transfer::Progress;
use crate::sync::OpenProgress;

const MAX_REQUEST_BYTES: u64 = 8192;
/// An open fails once its content has stood still for this long.
const PATIENCE: Duration = Duration::from_secs(15);
/// Flushing what has come may take longer than that, on a disk as slow as this many bytes a second.
const SLOW_DISK: u64 = 10 << 20;
/// A shorter download shows no progress.
const UNNOTICED: Duration = Duration::from_secs(1);
/// For the library's next word.
const READ_TIME: Duration = Duration::from_secs(5);
/// So that the line fits a terminal, where it is drawn over itself.
const NAME_BYTES: usize = 28;

/// What the threads that serve them share. It outlasts an engine.
#[derive(Clone)]
pub struct Openers {
    inbox: Sender<Message>,
    folder: Arc<Mutex<Weak<Folder>>>,
}

impl Openers {
    pub fn new(inbox: Sender<Message>) -> Self {
        Self { inbox, folder: Arc::default() }
    }

    pub fn set_folder(&self, folder: &Arc<Folder>) {
        *self.folder.lock() = Arc::downgrade(folder);
    }

    pub fn converse(&self, stream: UnixStream) -> io::Result<()> {
        let mut request = Vec::new();
        stream.set_read_timeout(Some(READ_TIME))?;
        BufReader::new((&stream).take(MAX_REQUEST_BYTES)).read_until(0, &mut request)?;
        match request.as_slice() {
            [VERSION, FETCH, path @ .., 0] => self.fetch(stream, path),
            [VERSION, LOOK_AWAY, path @ .., 0] => self.look_away(stream, path),
            _ => (&stream).write_all(&line(FAILED, "this folder's sidecar is of another version; restart it")),
        }
    }

    fn fetch(&self, mut stream: UnixStream, path: &[u8]) -> io::Result<()> {
        let path = match parse(path) {
            Ok(path) => path,
            Err(_) if path.split(|byte| *byte == b'/').any(|name| name == b".git") => {
                return stream.write_all(&line(PLAIN, ""));
            }
            Err(error) => return stream.write_all(&line(FAILED, &format!("{error}; {}", error.hint()))),
        };
        let (name, started) = (truncate(path.name(), NAME_BYTES).to_owned(), Instant::now());
        stream.set_read_timeout(None)?;
        let caller = Caller::with_wording(stream, move |reply| word(reply, &name, started.elapsed()));
        let request = Request { version: protocol::VERSION, cookie: None, command: Command::Open { path } };
        self.inbox.send(Message::Request(caller.clone(), request)).ok();
        io::copy(&mut caller.stream(), &mut io::sink()).ok();
        self.inbox.send(Message::Hangup(caller)).ok();
        Ok(())
    }

    fn look_away(&self, mut stream: UnixStream, path: &[u8]) -> io::Result<()> {
        let folder = self.folder.lock().upgrade();
        let (Some(folder), Ok(path)) = (folder, parse(path)) else { return Ok(()) };
        folder.unnoticed(Place::Path(&path), || {
            stream.write_all(&line(DONE, ""))?;
            stream.read_exact(&mut [0])
        })?;
        stream.write_all(&line(DONE, ""))
    }
}

fn parse(path: &[u8]) -> Result<WsPath, PathError> {
    WsPath::new(str::from_utf8(path).map_err(|_| PathError::NotUtf8)?)
}

fn line(verb: u8, text: &str) -> Vec<u8> {
    [&[verb], one_line(text).as_bytes(), b"\n"].concat()
}

/// The result of an open is whether the file has its content now.
fn word(reply: &Reply, name: &str, elapsed: Duration) -> Vec<u8> {
    match reply {
        Reply::Progress(Progress { done, total }) if *total > 0 && elapsed >= UNNOTICED => {
            line(WAIT, &format!("Downloading {name}: {} of {}", rounded_size(*done), rounded_size(*total)))
        }
        Reply::Progress(_) | Reply::Item(_) => line(WAIT, ""),
        Reply::Done(has_content) => line(if *has_content == true { DONE } else { PLAIN }, ""),
        Reply::Failed(problem) => line(FAILED, &format!("{problem}; {}", problem.hint)),
    }
}

/// Tells when an open has waited for long enough.
pub struct Stall {
    seen: (u64, u64),
    since: Instant,
}

impl Stall {
    pub fn new() -> Self {
        Self { seen: (0, 0), since: Instant::now() }
    }

    /// `others` are the bytes that all transfers have moved. Its own may be waiting for a lane behind those.
    pub fn check(&mut self, progress: &OpenProgress, others: u64) -> Result<(), Problem> {
        let now = (progress.done, if progress.done == 0 { others } else { 0 });
        if std::mem::replace(&mut self.seen, now) != now || progress.is_at_work_here {
            self.since = Instant::now();
        }
        let flushing = Duration::from_secs(if progress.done < progress.total { 0 } else { progress.total / SLOW_DISK });
        if self.since.elapsed() < PATIENCE + flushing {
            return Ok(());
        }
        let message = format!("nothing of it has come from the server for {}", humantime::format_duration(PATIENCE));
        Err(Problem::new(Code::Unavailable, message, "check the server and the network, and try again"))
    }
}
