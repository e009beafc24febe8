//! `wsctl token`.

use std::time::Duration;

use clap::Subcommand;
use futures_util::TryStreamExt;

use ws_shared::problem::Problem;
use ws_shared::proto::{CreateTokenRequest, Empty, Grant, RevokeTokenRequest, Token};
use ws_shared::text::one_line;
use ws_shared::time::{millis, rfc3339};

use super::output::{Output, heading, table};
use crate::remote::Server;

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
        #[arg(long = "project", value_name = "PROJECT[:ROLE]", required_unless_present = "admin")]
        projects: Vec<String>,
        /// In place of projects: let it manage projects and tokens
        #[arg(long, conflicts_with = "projects")]
        admin: bool,
        /// Make it an admin only of the projects whose names start with this
        #[arg(long, requires = "admin", conflicts_with = "projects", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        prefix: Option<String>,
        /// The role in projects that name none
        #[arg(long, default_value = "write", value_parser = ["read", "write"])]
        role: String,
        /// Let it change only what these globs cover, such as 'out/**'. They start at the root, and limit no reading
        #[arg(long = "path", value_name = "GLOB", num_args = 1.., conflicts_with = "admin")]
        paths: Vec<String>,
        /// How long it lasts, such as 8h [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
    },
    /// List tokens, without their secrets
    List,
    /// End a token at once
    Revoke { token_or_id: String },
}

pub async fn token(output: Output, server: Server, command: TokenCommand) -> Result<(), Problem> {
    let (mut control, failed) = (server.control(), |status| server.problem(status));
    match command {
        TokenCommand::Create { user, agent, projects, admin, prefix, role, paths, ttl } => {
            let grant = |given: &String| {
                let (project, role) = given.split_once(':').unwrap_or((given, &role));
                Grant { project: project.into(), role: role.into(), ..Grant::default() }
            };
            let request = CreateTokenRequest {
                user,
                agent: agent.unwrap_or_default(),
                grants: projects.iter().map(grant).collect(),
                ttl_ms: ttl.map(millis),
                admin_prefix: admin.then(|| prefix.unwrap_or_default()),
                paths: paths.clone(),
            };
            let created = control.create_token(server.with_token(request)?).await.map_err(failed)?.into_inner();
            if let Some(unlimited) = created.token.as_ref().filter(|token| token.paths != paths) {
                control
                    .revoke_token(server.with_token(RevokeTokenRequest { token_or_id: unlimited.id.clone() })?)
                    .await
                    .map_err(failed)?;
                return Err(Problem::failed("the server cannot limit a token to paths", "upgrade wsd"));
            }
            output.show(&created.to_json(), |_| created.secret);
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
                    match token.admin_scope() {
                        Some("") => "all (admin)".into(),
                        Some(prefix) => format!("{prefix}* (admin)"),
                        None => grants,
                    },
                    expires,
                    token.last_used.map_or("never".into(), rfc3339),
                    one_line(&token.paths.join(",")).into(),
                ]
            };
            output.show(&tokens.iter().map(Token::to_json).collect::<Vec<_>>(), |_| {
                table(heading("ID USER AGENT PROJECTS EXPIRES LAST-USED PATHS").chain(tokens.iter().map(row)))
            });
        }
        TokenCommand::Revoke { token_or_id } => {
            let token = control
                .revoke_token(server.with_token(RevokeTokenRequest { token_or_id })?)
                .await
                .map_err(failed)?
                .into_inner();
            output.show(&token.to_json(), |_| format!("Revoked token {} of {}", token.id, token.user));
        }
    }
    Ok(())
}
