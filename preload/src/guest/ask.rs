//! Asking a folder's sidecar, and telling the user when that fails.

use super::folder::Located;
use super::sys::{self, EACCES, EAGAIN, EINTR, EIO, Errno, Owned, STANDARD_ERROR};
use crate::protocol::{DONE, FETCH, LOOK_AWAY, PLAIN, SILENT_SECONDS, VERSION, WAIT};
use crate::text::{Path, Text};

/// Signals other than those that stop a program are handled this often.
const WAIT_MILLISECONDS: u64 = 100;
/// A search is not worth a longer wait. Its read then counts like any other.
const LOOK_AWAY_SECONDS: u64 = 1;
const CLEAR_LINE: &[u8] = b"\r\x1b[K";

pub type Line = Text<2048>;

#[derive(PartialEq)]
pub enum Fetched {
    Content,
    /// It is to be read as it is.
    Plain,
}

enum Failure {
    Interrupted,
    Silent,
    Gone(Errno),
}

fn request(file: &Located, verb: u8) -> Result<Owned, Failure> {
    let socket = file.connect().map_err(Failure::Gone)?;
    socket.send(Path::of(&[&[VERSION, verb], file.inside(), &[0]]).bytes()).map_err(Failure::Gone)?;
    Ok(socket)
}

fn read_line(socket: &Owned, seconds: u64) -> Result<Line, Failure> {
    let (mut line, mut byte, mut waits) = (Line::of(&[]), [0], 0..seconds * 1000 / WAIT_MILLISECONDS);
    loop {
        match socket.read(&mut byte) {
            Ok(1) if byte == *b"\n" => return Ok(line),
            Ok(1) => line.push(&byte),
            Err(EAGAIN) if waits.next().is_none() => return Err(Failure::Silent),
            Err(EAGAIN) => _ = socket.wait(WAIT_MILLISECONDS as i64).map_err(|_| Failure::Interrupted)?,
            other => return Err(Failure::Gone(other.err().unwrap_or(EIO))),
        }
    }
}

/// Returns the sidecar's last word.
fn wait_for_content(file: &Located) -> Result<Line, Failure> {
    let (socket, mut has_drawn) = (request(file, FETCH)?, false);
    loop {
        let reply = read_line(&socket, SILENT_SECONDS);
        match reply.as_ref().map(Line::bytes) {
            Ok([WAIT, progress @ ..]) if !progress.is_empty() && STANDARD_ERROR.is_terminal() => {
                let mut line = Line::of(&[CLEAR_LINE]);
                line.push_shown(progress);
                has_drawn = STANDARD_ERROR.write(line.bytes()).is_ok();
            }
            Ok([WAIT, ..]) => {}
            _ => {
                has_drawn.then(|| STANDARD_ERROR.write(CLEAR_LINE));
                return reply;
            }
        }
    }
}

/// Has the content put in place of a pointer, or of all those in a folder.
pub fn fetch(file: &Located) -> sys::Result<Fetched> {
    let reply = wait_for_content(file);
    let cause: &[u8] = match reply.as_ref().map(Line::bytes) {
        Ok([DONE]) => return Ok(Fetched::Content),
        Ok([PLAIN]) => return Ok(Fetched::Plain),
        Err(Failure::Interrupted) => return Err(EINTR),
        Ok(failed) => failed.get(1..).unwrap_or_default(),
        Err(Failure::Silent) => b"the folder's sidecar does not answer; check that it is not stopped, and try again",
        Err(Failure::Gone(EACCES)) => {
            b"this user may not talk to the folder's sidecar; check the permissions of its .ws"
        }
        Err(Failure::Gone(_)) => b"no sidecar is running in its folder; start one with `wsctl attach PROJECT DIR`",
    };
    Err(fail(file, cause))
}

/// Prints why, and returns the error for the program.
pub fn fail(file: &Located, cause: &[u8]) -> Errno {
    let mut line = Text::<8192>::of(&[b"workspaces: cannot fetch the content of "]);
    [file.path.bytes(), b": ", cause].iter().for_each(|part| line.push_shown(part));
    line.push(b"\n");
    STANDARD_ERROR.write(line.bytes()).ok();
    EIO
}

/// Runs `read`, which opens the file and closes it again, without that counting as the agent having read it.
pub fn unnoticed<T>(file: &Located, read: impl FnOnce() -> T) -> T {
    let socket = file.may_be_unread().then(|| request(file, LOOK_AWAY).ok()).flatten();
    let socket = socket.filter(|socket| read_line(socket, LOOK_AWAY_SECONDS).is_ok());
    let result = read();
    // The next read may be a real one, so the sidecar must be watching again.
    socket.filter(|socket| socket.send(&[DONE]).is_ok()).map(|socket| read_line(&socket, LOOK_AWAY_SECONDS));
    result
}
