//! `wsctl login`, `web` and `git-credential`.

use std::collections::HashMap;
use std::io::{BufRead, IsTerminal, Read};

use serde_json::json;
use ws_shared::problem::Problem;
use ws_shared::proto::{Empty, SignInRequest};

use super::output::{self, Output};
use super::system_problem;
use crate::remote::Server;
use crate::remote::credentials::Credentials;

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

pub async fn web(
    output: Output,
    server: Server,
    project: Option<String>,
    ttl: std::time::Duration,
) -> Result<(), Problem> {
    let request = server.with_token(SignInRequest { ttl_ms: ws_shared::time::millis(ttl) })?;
    let code =
        server.control().create_sign_in_code(request).await.map_err(|status| server.problem(status))?.into_inner().code;
    let next = project.map(|project| format!("&next=/p/{project}")).unwrap_or_default();
    let url = format!("{}/sign-in?code={code}{next}", server.credentials.server);
    output.show(&json!({"url": url}), |_| url.clone());
    Ok(())
}

/// Git asks every helper about every host. Saying nothing lets it go on to the next.
pub fn git_credential(operation: &str, credentials: Credentials) -> Result<(), Problem> {
    let lines: Vec<_> = std::io::stdin()
        .lock()
        .take(1 << 16)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let asked: HashMap<_, _> = lines.iter().filter_map(|line| line.split_once('=')).collect();
    if let ("get", Some(protocol), Some(host)) = (operation, asked.get("protocol"), asked.get("host"))
        && let Ok(token) = credentials.for_origin(&format!("{protocol}://{host}")).token()
    {
        output::print(format!("username=token\npassword={token}\n"));
    }
    Ok(())
}
