//! All that the engine knows of the world beyond its folder, so that a simulation can stand in for it.

use std::io;
use std::time::Duration;

use ws_shared::parts::Parts;
use ws_shared::path::WsPath;
use ws_shared::settings::Globs;

use crate::folder::Abilities;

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
    /// For the small files that a project fetches by default.
    pub hydrate_budget: u64,
    pub abilities: Abilities,
    pub only: Parts,
}
