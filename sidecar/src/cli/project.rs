//! `wsctl project`.

use std::process::ExitCode;

use clap::Subcommand;
use futures_util::TryStreamExt;
use serde_json::json;
use ws_shared::change_name::ChangeName;
use ws_shared::problem::Problem;
use ws_shared::proto::{
    CompactRequest, Compacted, Empty, ForkRequest, Project, ProjectName, ProjectState, PurgeRequest, Purged,
};
use ws_shared::settings::{Settings, rounded_size};
use ws_shared::text::{count, one_line};

use super::Outcome;
use super::folder::Context;
use super::output::{self, Output, heading, table};
use crate::remote::credentials::Credentials;
use crate::remote::{Server, Session};

#[derive(Subcommand)]
pub enum ProjectCommand {
    /// Make an empty project
    Create {
        name: String,
        /// A knowledge project holds only small text files
        #[arg(long, default_value = "project", value_parser = ["project", "knowledge"])]
        kind: String,
        /// Where it is stored
        #[arg(long)]
        cell: Option<String>,
        /// A limit or option, such as file-size=1GB; `wsctl project show` lists them
        #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
        settings: Vec<(String, String)>,
    },
    /// List the projects that your token reaches
    List,
    /// Show a project's head, usage and settings
    Show { name: String },
    /// Change limits and options
    Set {
        name: String,
        #[arg(value_name = "KEY=VALUE", required = true, value_parser = parse_setting)]
        settings: Vec<(String, String)>,
    },
    /// Make a new project from another's files and history. `project merge` brings its work back
    Fork {
        name: String,
        new: String,
        /// As it was after this change [default: the head]
        #[arg(long, value_name = "CHANGE")]
        at: Option<ChangeName>,
    },
    /// Bring a fork's work into the project that it was forked from, as one change
    ///
    /// On a conflict nothing is changed, and the exit code is 4. It can be repeated as the fork goes on.
    Merge(super::undo::Merge),
    /// Thin history now: all but the last compact-keep changes become snapshots
    ///
    /// It needs an admin token, unless compaction is due.
    /// Change numbers and the log stay. Commit ids change, so a Git clone needs `git pull --rebase`.
    Compact {
        name: String,
        /// Keep only the head and what is tagged, and free the rest at once (admins only)
        #[arg(long)]
        all: bool,
    },
    /// Erase a leaked file or folder from all history and storage. This cannot be undone
    Purge {
        name: String,
        /// From the project's root
        path: String,
    },
    /// Delete a project and its history for good; attached folders keep their files
    Delete { name: String },
}

fn parse_setting(pair: &str) -> Result<(String, String), &'static str> {
    pair.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("give KEY=VALUE, as in file-size=1GB")
}

pub fn project(context: &Context, command: ProjectCommand) -> Outcome {
    if let ProjectCommand::Merge(merge) = command {
        return super::undo::merge(context, merge);
    }
    let connect = || Server::new(Credentials::find(context.server.clone())?);
    super::block_on(async { manage(context.output, connect()?, command).await }).map(|()| ExitCode::SUCCESS)
}

async fn manage(output: Output, server: Server, command: ProjectCommand) -> Result<(), Problem> {
    let (mut control, failed) = (server.control(), |status| server.problem(status));
    match command {
        ProjectCommand::Create { name, kind, cell, settings } => {
            let project = Project {
                name: name.clone(),
                kind,
                cell: cell.unwrap_or_default(),
                settings: settings.into_iter().collect(),
                ..Project::default()
            };
            let state = control.create_project(server.with_token(project)?).await.map_err(failed)?.into_inner();
            output.show(&state.to_json(), |_| format!("Created project {name}. Next: wsctl attach {name} DIR"));
        }
        ProjectCommand::List => {
            let states: Vec<_> = control
                .list_projects(server.with_token(Empty {})?)
                .await
                .map_err(failed)?
                .into_inner()
                .try_collect()
                .await
                .map_err(failed)?;
            let row = |state: &ProjectState| {
                let (project, head) =
                    (state.project.clone().unwrap_or_default(), state.head.clone().unwrap_or_default());
                vec![
                    project.name,
                    project.kind,
                    head.change.to_string(),
                    head.usage.unwrap_or_default().files.to_string(),
                    rounded_size(state.stored_bytes),
                ]
            };
            output.show(&states.iter().map(ProjectState::to_json).collect::<Vec<_>>(), |_| {
                table(heading("NAME KIND CHANGE FILES STORED").chain(states.iter().map(row)))
            });
        }
        ProjectCommand::Show { name } => {
            let state =
                control.get_project(server.with_token(ProjectName { name })?).await.map_err(failed)?.into_inner();
            output.show(&state.to_json(), |_| describe_project(&state));
        }
        ProjectCommand::Set { name, settings } => {
            let project = Project { name, settings: settings.into_iter().collect(), ..Project::default() };
            let state = control.set_project(server.with_token(project)?).await.map_err(failed)?.into_inner();
            output.show(&state.to_json(), |_| describe_project(&state));
        }
        ProjectCommand::Fork { name, new, at } => {
            let session = Session::new(server.clone(), &name, drop);
            let at = session.number_if_given(at).await?;
            let request = session.ticket().await?.on(ForkRequest { name: new.clone(), at })?;
            let state = session.repository().fork(request).await.map_err(failed)?.into_inner();
            output.show(&state.to_json(), |_| {
                format!("Forked {name} into {new}. Next: wsctl token create --user NAME --project {new}")
            });
        }
        // It may go through a sidecar, so `project` has taken it.
        ProjectCommand::Merge(_) => {}
        ProjectCommand::Compact { name, all } => {
            let session = Session::new(server.clone(), &name, drop);
            let request = session.ticket().await?.on(CompactRequest { when_due: false, all })?;
            let Compacted { change, thinned_through, snapshots, stored_bytes } =
                session.repository().compact(request).await.map_err(failed)?.into_inner();
            if all && stored_bytes.is_none() {
                return Err(Problem::failed(
                    "the server does not know --all, and compacted as it would without",
                    "upgrade wsd",
                ));
            }
            let shown = json!({"project": name, "compacted": change > 0, "change": (change > 0).then_some(change), "thinned_through": thinned_through, "snapshots": snapshots, "stored_bytes": stored_bytes});
            let stored =
                stored_bytes.map(|bytes| format!(". It now stores {}", rounded_size(bytes))).unwrap_or_default();
            output.show(&shown, |_| match change {
                0 if all => format!("{name} has no history to drop{stored}"),
                0 => format!("Nothing to compact: {name} has no changes to thin beyond its compact-keep. To drop all history and free its space, add --all"),
                _ => format!(
                    "Compacted {name}, as change {change}: changes up to {thinned_through} are now {}{stored}",
                    count(snapshots as usize, "snapshot")
                ),
            });
        }
        ProjectCommand::Purge { name, path } => {
            let session = Session::new(server.clone(), &name, drop);
            let request = session.ticket().await?.on(PurgeRequest { path: path.clone() })?;
            let Purged { change, versions, same_content_at } =
                session.repository().purge(request).await.map_err(failed)?.into_inner();
            for other in &same_content_at {
                output::warn(&format!(
                    "warning: {} has or had the same content, and keeps it: purge that path too",
                    one_line(other)
                ));
            }
            let shown = json!({"project": name, "path": path, "change": change, "versions": versions, "same_content_at": same_content_at});
            output.show(&shown, |_| format!("Purged {} of {}, as change {change}. Clones, backups and folders may still have copies: replace any secret that it held", count(versions as usize, "version"), one_line(&path)));
        }
        ProjectCommand::Delete { name } => {
            control.delete_project(server.with_token(ProjectName { name: name.clone() })?).await.map_err(failed)?;
            output.show(&json!({"deleted": name}), |_| format!("Deleted project {name}"));
        }
    }
    Ok(())
}

fn describe_project(state: &ProjectState) -> String {
    let (project, change) =
        (state.project.clone().unwrap_or_default(), state.head.as_ref().map_or(0, |head| head.change));
    let used =
        |key| state.usage().get(key).map(|used| if key == "files" { used.to_string() } else { rounded_size(*used) });
    let rows = Settings::of(&project)
        .shown()
        .into_iter()
        .map(|(key, value)| vec![key.to_owned(), one_line(&value).into(), used(key).unwrap_or_default()]);
    let origin = project
        .forked_from
        .as_ref()
        .map(|origin| format!(", forked from {} at change {}", origin.project, origin.change))
        .unwrap_or_default();
    format!(
        "{} ({}), at change {change}, in cell {}{origin}\n\n{}",
        project.name,
        project.kind,
        project.cell,
        table(heading("SETTING VALUE USED").chain(rows))
    )
}
