//! Whom a command about history asks: the folder's sidecar, or the server about a named project.

use std::path::{Path, PathBuf};

use ws_shared::problem::{Code, Problem};

use super::block_on;
use super::connection::Connection;
use super::folder::Context;
use crate::remote::credentials::Credentials;
use crate::remote::query::{Emit, Query};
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
