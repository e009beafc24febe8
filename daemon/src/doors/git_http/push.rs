//! Pushes. `git receive-pack` would keep refused objects and move a ref of its own, so this speaks its few lines instead.

use std::fs::File;
use std::io::Seek;

use anyhow::Result;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use ws_shared::proto::Violation;
use ws_shared::text::one_line;

use super::packet::{self, Band, FLUSH};
use super::{RECEIVE_PACK, Service, reply, spool};
use crate::access::ticket::Ticket;
use crate::doors::credentials::ticket_of;
use crate::doors::failure::{self, GitFailure};
use crate::project::Replica;
use crate::project::accept::pack_limits::{self, MAX_PACK_BYTES};
use crate::project::accept::{Decision, bad_pack};
use crate::storage::git::repository::BRANCH;
use crate::support::blocking;

const NO_COMMIT: &str = "0000000000000000000000000000000000000000";
/// With `delete-refs` a deletion reaches us, and can be explained.
const CAPABILITIES: &str = "report-status delete-refs side-band-64k quiet atomic ofs-delta object-format=sha1";
const MAX_REFS: usize = 10_000;
const MAX_SHOWN: usize = 100;

struct RefUpdate {
    old: String,
    new: String,
    name: String,
}

pub async fn advertise(replica: &Replica, ticket: &Ticket) -> Result<Vec<u8>> {
    ticket.require_write()?;
    let head = replica.readable(&ticket.project_id).await?.head;
    let first = if head.commit.is_empty() {
        format!("{NO_COMMIT} capabilities^{{}}")
    } else {
        format!("{} {BRANCH}", head.commit)
    };
    Ok([&packet::service_line(RECEIVE_PACK), &packet::line(format!("{first}\0{CAPABILITIES}\n")), FLUSH].concat())
}

pub async fn serve(State(service): State<Service>, headers: HeaderMap, body: Body) -> Result<Response, GitFailure> {
    let ticket = ticket_of(&service.signer, &headers)?;
    ticket.require_write()?;
    let answer = |body: Vec<u8>| Ok(reply(&format!("{RECEIVE_PACK}-result"), body.into()));
    let Some(mut request) = spool(&service.replica, &headers, body, MAX_PACK_BYTES).await? else {
        return answer(packet::on_band(Band::Message, explain(&[bad_pack(&pack_limits::too_large())]).as_bytes()));
    };
    let ((updates, has_bands), mut request) = blocking(move || Ok((read_updates(&mut request)?, request))).await?;
    let outcome = match updates.as_slice() {
        // Before a large push, Git asks with an empty one whether it may.
        [] => return answer(Vec::new()),
        [update] if update.name == BRANCH && update.new != NO_COMMIT => {
            let old = if update.old == NO_COMMIT { String::new() } else { update.old.clone() };
            let (new, start) = (update.new.clone(), request.stream_position()?);
            // It runs to its end even if the caller goes.
            tokio::spawn(async move { service.replica.accept_push(&ticket, &old, new, request, start).await }).await?
        }
        _ => Ok(Decision::Refused(updates.iter().filter_map(refuse_ref).collect())),
    };
    let (message, refusal) = match outcome {
        Ok(Decision::Accepted(accepted) | Decision::Transplanted(accepted, _)) => {
            (format!("Saved as change {}.\n", accepted.head.unwrap_or_default().change), None)
        }
        Ok(Decision::Stale) => (
            "error: main has moved meanwhile\nhint: run `git pull --rebase`, and push again\n".into(),
            Some("fetch first"),
        ),
        Ok(Decision::Refused(violations)) => (explain(&violations), Some("refused")),
        Err(error) => (failure::problem(error).report() + "\n", Some("failed")),
    };
    let mut report = packet::line("unpack ok\n");
    for RefUpdate { name, .. } in &updates {
        report.extend(packet::line(refusal.map_or_else(|| format!("ok {name}\n"), |why| format!("ng {name} {why}\n"))));
    }
    report.extend(FLUSH);
    answer(if has_bands {
        [&packet::on_band(Band::Message, message.as_bytes()), &packet::on_band(Band::Data, &report), FLUSH].concat()
    } else {
        report
    })
}

/// Also tells whether the client shows messages. Afterwards the file is at the start of the pack.
fn read_updates(request: &mut File) -> Result<(Vec<RefUpdate>, bool)> {
    let (mut updates, mut has_bands) = (Vec::new(), false);
    for _ in 0..MAX_REFS {
        let Some(line) = packet::read(request)? else { return Ok((updates, has_bands)) };
        let (command, capabilities) = line.split_once('\0').unwrap_or((&line, ""));
        has_bands |= capabilities.contains("side-band-64k");
        match command.split(' ').collect::<Vec<_>>()[..] {
            // A shallow clone may push, as long as the project has the rest.
            ["shallow", _] => {}
            [old, new, name] if command.len() < 1024 => {
                updates.push(RefUpdate { old: old.into(), new: new.into(), name: name.into() })
            }
            _ => break,
        }
    }
    Err(packet::malformed().into())
}

fn refuse_ref(update: &RefUpdate) -> Option<Violation> {
    let (reason, hint) = match update.name.as_str() {
        BRANCH if update.new != NO_COMMIT => return None,
        BRANCH => ("main cannot be deleted", "to delete the project, have an admin run `wsctl project delete`"),
        tag if tag.starts_with("refs/tags/") => {
            ("tags cannot be pushed", "push main alone, and name its change with `wsctl tag`")
        }
        _ => ("a project has one branch, main", "push to it alone: `git push origin HEAD:main`"),
    };
    Some(Violation::new(&update.name, "ref", reason, hint))
}

fn explain(violations: &[Violation]) -> String {
    let describe = |Violation { path, reason, hint, .. }: &Violation| {
        let subject = if path.is_empty() { String::new() } else { format!("{}: ", one_line(path)) };
        format!("error: {subject}{}\nhint: {}\n", one_line(reason), one_line(hint))
    };
    let mut text: String = violations.iter().take(MAX_SHOWN).map(describe).collect();
    if violations.len() > MAX_SHOWN {
        text += &format!("error: and {} more\n", violations.len() - MAX_SHOWN);
    }
    if violations.iter().any(|violation| violation.reason.contains("(in commit ")) {
        text += "hint: every pushed commit is checked, so change the one named, as with `git rebase -i`\n";
    }
    text
}
