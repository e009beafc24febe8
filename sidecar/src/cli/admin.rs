//! `wsctl project`, `token` and `login`.

use std::io::{BufRead, IsTerminal, Read};
use std::time::Duration;

use clap::Subcommand;
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use ws_shared::problem::Problem;
use ws_shared::proto::{
    CreateTokenRequest, Empty, Grant, Project, ProjectName, ProjectState, RevokeTokenRequest, Token,
};
use ws_shared::settings::{Settings, rounded_size};
use ws_shared::text::one_line;
use ws_shared::time::{millis, rfc3339};

use super::output::{self, Output, table};
use super::system_problem;
use crate::remote::Server;
use crate::remote::credentials::Credentials;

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
    /// Delete a project and its history for good; attached folders keep their files
    Delete { name: String },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token and print it. It cannot be shown again
    Create {
        /// The person on record for its changes
        #[arg(long)]
        user: String,
        /// The agent that acts for them
        #[arg(long)]
        agent: Option<String>,
        /// A project that it reaches
        #[arg(long = "project", value_name = "PROJECT[:ROLE]", required = true)]
        projects: Vec<String>,
        /// The role in projects that name none
        #[arg(long, default_value = "write", value_parser = ["read", "write"])]
        role: String,
        /// How long it lasts, such as 8h [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
    },
    /// List tokens, without their secrets
    List,
    /// End a token at once
    Revoke { token_or_id: String },
}

fn parse_setting(pair: &str) -> Result<(String, String), &'static str> {
    pair.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("give KEY=VALUE, as in file-size=1GB")
}

pub async fn project(output: Output, server: Server, command: ProjectCommand) -> Result<(), Problem> {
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
            output.show(&project_json(&state), |_| format!("Created project {name}. Next: wsctl attach {name} DIR"));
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
            output.show(&states.iter().map(project_json).collect::<Vec<_>>(), |_| {
                table(heading("NAME KIND CHANGE FILES STORED").chain(states.iter().map(row)))
            });
        }
        ProjectCommand::Show { name } => {
            let state =
                control.get_project(server.with_token(ProjectName { name })?).await.map_err(failed)?.into_inner();
            output.show(&project_json(&state), |_| describe_project(&state));
        }
        ProjectCommand::Set { name, settings } => {
            let project = Project { name, settings: settings.into_iter().collect(), ..Project::default() };
            let state = control.set_project(server.with_token(project)?).await.map_err(failed)?.into_inner();
            output.show(&project_json(&state), |_| describe_project(&state));
        }
        ProjectCommand::Delete { name } => {
            control.delete_project(server.with_token(ProjectName { name: name.clone() })?).await.map_err(failed)?;
            output.show(&json!({"deleted": name}), |_| format!("Deleted project {name}"));
        }
    }
    Ok(())
}

fn heading(names: &str) -> impl Iterator<Item = Vec<String>> {
    std::iter::once(names.split(' ').map(str::to_owned).collect())
}

/// By the key of the limit.
fn usage(state: &ProjectState) -> [(&'static str, u64); 4] {
    let usage = state.head.as_ref().and_then(|head| head.usage).unwrap_or_default();
    [
        ("files", usage.files),
        ("inline-total", usage.inline_bytes),
        ("lfs-total", usage.lfs_bytes),
        ("stored-total", state.stored_bytes),
    ]
}

fn project_json(state: &ProjectState) -> Value {
    let (project, head) = (state.project.clone().unwrap_or_default(), state.head.clone().unwrap_or_default());
    json!({
        "name": project.name,
        "id": project.id,
        "kind": project.kind,
        "cell": project.cell,
        "created": rfc3339(project.created),
        "change": head.change,
        "commit": Some(head.commit).filter(|commit| !commit.is_empty()),
        "usage": std::collections::BTreeMap::from(usage(state)),
        "settings": Settings::of(&project).shown(),
    })
}

fn describe_project(state: &ProjectState) -> String {
    let (project, change) =
        (state.project.clone().unwrap_or_default(), state.head.as_ref().map_or(0, |head| head.change));
    let used = |key| {
        usage(state)
            .into_iter()
            .find(|(limit, _)| *limit == key)
            .map(|(_, used)| if key == "files" { used.to_string() } else { rounded_size(used) })
    };
    let rows = Settings::of(&project)
        .shown()
        .into_iter()
        .map(|(key, value)| vec![key.to_owned(), one_line(&value).into(), used(key).unwrap_or_default()]);
    format!(
        "{} ({}), at change {change}, in cell {}\n\n{}",
        project.name,
        project.kind,
        project.cell,
        table(heading("SETTING VALUE USED").chain(rows))
    )
}

pub async fn token(output: Output, server: Server, command: TokenCommand) -> Result<(), Problem> {
    let (mut control, failed) = (server.control(), |status| server.problem(status));
    match command {
        TokenCommand::Create { user, agent, projects, role, ttl } => {
            let grant = |given: &String| {
                let (project, role) = given.split_once(':').unwrap_or((given, &role));
                Grant { project: project.into(), role: role.into(), ..Grant::default() }
            };
            let request = CreateTokenRequest {
                user,
                agent: agent.unwrap_or_default(),
                grants: projects.iter().map(grant).collect(),
                ttl_ms: ttl.map(millis),
            };
            let created = control.create_token(server.with_token(request)?).await.map_err(failed)?.into_inner();
            let mut shown = token_json(&created.token.unwrap_or_default());
            shown["token"] = created.secret.clone().into();
            output.show(&shown, |_| created.secret);
        }
        TokenCommand::List => {
            let mut tokens: Vec<_> = control
                .list_tokens(server.with_token(Empty {})?)
                .await
                .map_err(failed)?
                .into_inner()
                .try_collect()
                .await
                .map_err(failed)?;
            tokens.sort_by_key(|token| token.created);
            let row = |token: &Token| {
                let grants = token
                    .grants
                    .iter()
                    .map(|grant| format!("{}:{}", grant.project, grant.role))
                    .collect::<Vec<_>>()
                    .join(",");
                let expires = token.expires.map_or("never".into(), rfc3339);
                vec![
                    token.id.clone(),
                    token.user.clone(),
                    token.agent.clone(),
                    if token.admin { "all (admin)".into() } else { grants },
                    expires,
                ]
            };
            output.show(&tokens.iter().map(token_json).collect::<Vec<_>>(), |_| {
                table(heading("ID USER AGENT PROJECTS EXPIRES").chain(tokens.iter().map(row)))
            });
        }
        TokenCommand::Revoke { token_or_id } => {
            let token = control
                .revoke_token(server.with_token(RevokeTokenRequest { token_or_id })?)
                .await
                .map_err(failed)?
                .into_inner();
            output.show(&token_json(&token), |_| format!("Revoked token {} of {}", token.id, token.user));
        }
    }
    Ok(())
}

fn token_json(token: &Token) -> Value {
    json!({
        "id": token.id,
        "user": token.user,
        "agent": Some(&token.agent).filter(|agent| !agent.is_empty()),
        "admin": token.admin,
        "projects": token.grants.iter().map(|grant| json!({"project": grant.project, "role": grant.role})).collect::<Vec<_>>(),
        "created": rfc3339(token.created),
        "expires": token.expires.map(rfc3339),
    })
}

pub async fn login(output: Output, mut credentials: Credentials) -> Result<(), Problem> {
    if !credentials.is_token_given() {
        let token = read_secret(&format!("Token for {}:", credentials.server)).map_err(system_problem)?;
        credentials = credentials.with_token(token);
    }
    let server = Server::new(credentials)?;
    let token = server
        .control()
        .identify(server.with_token(Empty {})?)
        .await
        .map_err(|status| server.problem(status))?
        .into_inner();
    let (file, url) = (server.credentials.store()?, &server.credentials.server);
    output.show(&json!({"server": url, "user": token.user}), |_| {
        format!("Logged in to {url} as {}. The token is in {}", token.user, file.display())
    });
    Ok(())
}

fn read_secret(prompt: &str) -> std::io::Result<String> {
    use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
    let (input, mut line) = (std::io::stdin(), Vec::new());
    let shown = input.is_terminal().then(|| tcgetattr(&input)).transpose()?;
    if let Some(mut hidden) = shown.clone() {
        hidden.local_modes.remove(LocalModes::ECHO);
        tcsetattr(&input, OptionalActions::Now, &hidden)?;
        output::warn(prompt);
    }
    let read = input.lock().take(4096).read_until(b'\n', &mut line);
    shown.map(|shown| tcsetattr(&input, OptionalActions::Now, &shown)).transpose()?;
    read.map(|_| encoding_rs::UTF_8.decode(&line).0.trim().to_owned())
}
