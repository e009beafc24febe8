//! Whom a command about the project asks: the folder's sidecar, or the server about a named project.

use std::path::{Path, PathBuf};

use ws_shared::change_name::ChangeName;
use ws_shared::problem::{Code, Problem};

use super::connection::Connection;
use super::folder::Context;
use super::output::warn;
use super::{NOT_SAVED, block_on, render};
use crate::remote::credentials::Credentials;
use crate::remote::query::{Emit, Item, Query};
use crate::remote::{Server, Session};
use crate::runner::protocol::Command;
use crate::sync::SyncRequest;
use crate::sync::status::SyncReport;

const SYNC_PATIENCE_MS: u64 = 30_000;

#[derive(clap::Args)]
pub struct Scope {
    /// Ask the server about this project, outside a folder. Paths are then from its root
    #[arg(long)]
    project: Option<String>,
}

pub enum Source {
    Folder(Connection, PathBuf),
    Project(Credentials, String),
}

impl Source {
    /// Also returns `path` from the project's root, which is empty for none.
    pub fn open(context: &Context, scope: Scope, path: Option<&PathBuf>) -> Result<(Self, String), Problem> {
        let outside = |problem: Problem| match problem.code {
            Code::NotFound => Problem { hint: "name a project with --project, or go to a folder".into(), ..problem },
            _ => problem,
        };
        let source = match scope.project {
            Some(project) => Self::Project(Credentials::find(context.server.clone())?, project),
            None => Self::Folder(context.connect(path).map_err(outside)?, context.here.clone()),
        };
        let path = path.map(|path| source.relative(path)).transpose()?.unwrap_or_default();
        Ok((source, path))
    }

    fn relative(&self, path: &Path) -> Result<String, Problem> {
        match self {
            Self::Folder(sidecar, here) => sidecar.relative(here, path),
            Self::Project(..) => Ok(path
                .to_string_lossy()
                .split('/')
                .filter(|name| !matches!(*name, "" | "."))
                .collect::<Vec<_>>()
                .join("/")),
        }
    }

    pub fn ask(&mut self, query: Query, each: Emit) -> Result<(), Problem> {
        match self {
            Self::Folder(sidecar, _) => sidecar.ask_for_items(Command::Ask { query }, None, each),
            Self::Project(credentials, project) => block_on(async {
                Session::new(Server::new(credentials.clone())?, project, drop).query(query, each).await
            }),
        }
    }

    /// All that it answers of one kind.
    pub fn gather<T>(&mut self, query: Query, pick: fn(Item) -> Option<T>) -> Result<Vec<T>, Problem> {
        let mut all = Vec::new();
        self.ask(query, &mut |item| {
            all.extend(pick(item));
            Ok(())
        })?;
        Ok(all)
    }

    pub fn get<T>(&mut self, query: Query, pick: fn(Item) -> Option<T>) -> Result<T, Problem> {
        self.gather(query, pick)?.pop().ok_or_else(broke_off)
    }

    pub fn number(&mut self, name: ChangeName) -> Result<u64, Problem> {
        match name {
            ChangeName::Number(number) => Ok(number),
            ChangeName::Tag(name) => self.get(Query::Tags(name), Item::tag).map(|tag| tag.change),
        }
    }

    pub fn number_if_given(&mut self, name: Option<ChangeName>) -> Result<Option<u64>, Problem> {
        name.map(|name| self.number(name)).transpose()
    }

    /// The change that a command about "now" means: in a folder, the one that has its work. None stands for the head.
    /// The inner error is an exit code, and has been reported.
    pub fn change_meant(&mut self, named: Option<ChangeName>) -> Result<Result<Option<u64>, u8>, Problem> {
        let (None, Self::Folder(sidecar, _)) = (&named, &mut *self) else { return self.number_if_given(named).map(Ok) };
        let report: SyncReport =
            sidecar.ask(Command::Sync { request: SyncRequest::default(), timeout_ms: SYNC_PATIENCE_MS }, None)?;
        warn(&render::warnings(&report));
        if report.is_saved {
            return Ok(Ok(Some(report.status.change)));
        }
        let hint = "hint: to go on without it, name a change with --at";
        warn(&format!("error: work is not saved, and would be missing\n{}{hint}", render::unsaved(&report.status)));
        Ok(Err(NOT_SAVED))
    }

    /// What cannot be saved or landed is for `status` to tell, and stops no undo.
    pub fn sync(&mut self) {
        if let Self::Folder(sidecar, _) = self {
            sidecar
                .ask::<SyncReport>(
                    Command::Sync { request: SyncRequest::default(), timeout_ms: SYNC_PATIENCE_MS },
                    None,
                )
                .ok();
        }
    }
}

pub fn broke_off() -> Problem {
    Problem::new(Code::Unavailable, "the server's answer broke off", "try again")
}
