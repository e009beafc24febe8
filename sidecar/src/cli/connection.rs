//! Finding the attached folder that we are in, and talking to its sidecar.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Component, Path, PathBuf};

use serde::de::DeserializeOwned;
use ws_shared::path::STATE_FOLDER;
use ws_shared::problem::{Code, Problem};

use super::output::Bar;
use crate::folder::watch::{COOKIES, write_cookie};
use crate::folder::{STATE_FILE, abstract_socket, peer_user, short_path};
use crate::remote::query::Emit;
use crate::runner::protocol::{Command, Reply, Request, SOCKET, VERSION};

pub struct Connection {
    pub root: PathBuf,
    stream: BufReader<UnixStream>,
}

/// An absolute path with its folders' links followed, as far as they exist. A link at its end stays.
pub fn resolve(here: &Path, path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in here.join(path).components() {
        resolved = resolved.canonicalize().unwrap_or(resolved);
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part)
        }
    }
    resolved
}

/// A copy of a connection that child processes inherit. Dropping it ends the connection for them too.
pub struct Shared(UnixStream);

impl Drop for Shared {
    fn drop(&mut self) {
        self.0.shutdown(std::net::Shutdown::Both).ok();
    }
}

impl Connection {
    pub fn share_with_children(&self) -> Result<Shared, Problem> {
        let copy = rustix::io::dup(self.stream.get_ref()).map_err(|error| super::system_problem(error.into()))?;
        Ok(Shared(copy.into()))
    }

    pub fn find(start: &Path) -> Result<Self, Problem> {
        let start = start.canonicalize().unwrap_or_else(|_| start.to_owned());
        for root in start.ancestors() {
            let inside =
                File::open(root.join(STATE_FOLDER)).and_then(|state| UnixStream::connect(short_path(&state, SOCKET)));
            let is_trusted = |stream: &UnixStream| {
                peer_user(stream).is_ok_and(|user| user == 0 || user == rustix::process::geteuid().as_raw())
            };
            let beside =
                || abstract_socket(root).and_then(|address| UnixStream::connect_addr(&address)).ok().filter(is_trusted);
            let error = match inside.or_else(|error| beside().ok_or(error)) {
                Ok(stream) => return Ok(Self { root: root.to_owned(), stream: BufReader::new(stream) }),
                Err(error) => error,
            };
            if root.join(STATE_FOLDER).join(STATE_FILE).exists() {
                return Err(match error.kind() {
                    io::ErrorKind::PermissionDenied => Problem::failed(
                        format!("this user may not talk to the sidecar of {}", root.display()),
                        "run it as a user that may write the folder",
                    ),
                    _ => Problem::failed(
                        format!("no sidecar is running in {}", root.display()),
                        "start one with `wsctl attach PROJECT DIR`; it saves what was written meanwhile",
                    ),
                });
            }
        }
        let hint = "go to one or name it with -C DIR, or attach one with `wsctl attach PROJECT DIR`";
        Err(Problem::new(Code::NotFound, format!("{} is not in an attached folder", start.display()), hint))
    }

    /// From the folder's root.
    pub fn relative(&self, here: &Path, path: &Path) -> Result<String, Problem> {
        let resolved = resolve(here, path);
        let followed = resolved.canonicalize().unwrap_or_default();
        let inside = resolved.strip_prefix(&self.root).or_else(|_| followed.strip_prefix(&self.root));
        let outside = |_| {
            Problem::invalid(
                format!("{} is outside the folder {}", path.display(), self.root.display()),
                "name a path inside it",
            )
        };
        Ok(inside.map_err(outside)?.to_string_lossy().into())
    }

    pub fn ask<T: DeserializeOwned>(&mut self, command: Command, bar: Option<Bar>) -> Result<T, Problem> {
        self.ask_for_items(command, bar, &mut |_| Ok(()))
    }

    pub fn ask_for_items<T: DeserializeOwned>(
        &mut self,
        command: Command,
        bar: Option<Bar>,
        each: Emit,
    ) -> Result<T, Problem> {
        let request =
            Request { version: VERSION, cookie: write_cookie(&self.root.join(STATE_FOLDER).join(COOKIES)), command };
        let mut converse = || -> io::Result<Result<T, Problem>> {
            self.stream.get_mut().write_all(&[serde_json::to_vec(&request)?, vec![b'\n']].concat())?;
            for line in (&mut self.stream).lines() {
                match serde_json::from_str(&line?)? {
                    Reply::Progress(progress) => bar.iter().for_each(|bar| bar.show(progress)),
                    Reply::Item(item) => {
                        if let Err(problem) = each(item) {
                            return Ok(Err(problem));
                        }
                    }
                    Reply::Done(value) => return Ok(Ok(serde_json::from_value(value)?)),
                    Reply::Failed(problem) => return Ok(Err(problem)),
                }
            }
            Err(io::ErrorKind::UnexpectedEof.into())
        };
        converse().map_err(|error| {
            Problem::new(
                Code::Unavailable,
                format!("the sidecar stopped before it answered: {error}"),
                "attach the folder again; it saves what is left",
            )
        })?
    }
}
