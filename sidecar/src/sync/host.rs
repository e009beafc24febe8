//! All that the engine knows of the world beyond its folder, so that a simulation can stand in for it.

use std::io::{self, Read};
use std::time::Duration;

use tempfile::SpooledTempFile;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::{Accepted, Position, SubmitHeader, Update, Violation};
use ws_shared::settings::Globs;

use crate::folder::Abilities;
use crate::state::{Access, Source};

pub trait Host {
    /// Milliseconds since 1970. It never goes back.
    fn now(&self) -> u64;
    fn unit_id(&self) -> io::Result<String>;
    /// Of the token that would be used now.
    fn fingerprint(&self) -> String;
    fn watch(&self, folder: &str);
    fn unwatch(&self, folder: &str);

    fn watch_all(&self, folders: &[&str]) {
        folders.iter().for_each(|folder| self.watch(folder));
    }

    /// A simulation crashes the sidecar here, or races it with a write.
    fn reached(&self, _point: Point) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Point<'a> {
    BeforeCommit,
    AfterCommit,
    BeforeSwap(&'a WsPath),
    AfterSwap(&'a WsPath),
}

#[derive(Clone, Debug)]
pub struct Options {
    pub project: String,
    pub session: String,
    pub settle: Duration,
    /// How often a file that stays open or busy is saved.
    pub checkpoint: Duration,
    pub hydrate: Globs,
    pub hydrate_under: u64,
    pub abilities: Abilities,
}

/// Work for the network. At most one fetch or submit is under way at a time.
pub enum Job {
    Fetch(Option<Position>),
    /// To be sent only under a token of `user`.
    Submit {
        header: Box<SubmitHeader>,
        pack: SpooledTempFile,
        user: String,
    },
    /// Content that is not in the cache is read from its source.
    Upload(Vec<(Pointer, Option<Source>)>),
    /// Into the cache.
    Download(Vec<Pointer>),
}

/// What the network has to say.
pub enum Report {
    Access(Access),
    /// To the fetch or submit.
    Answer(Result<Answer, Problem>),
    /// From the watch.
    Pushed(Update),
    WatchOpened,
    WatchBroke,
    Uploaded(Vec<(Pointer, Transfer)>),
    Downloaded(Vec<(Pointer, Transfer)>),
}

pub enum Answer {
    /// With its whole pack.
    Update(Update, Box<dyn Read + Send>),
    Accepted(Accepted),
    Refused(Vec<Violation>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transfer {
    Done,
    /// The sending side does not have that content, or no longer does.
    Gone,
    Refused(String),
    /// Trying again may work.
    Failed(Problem),
}
