//! A folder's state in words.

use ws_shared::problem::Problem;
use ws_shared::proto::note;
use ws_shared::settings::rounded_size;
use ws_shared::text::{count, one_line};

use crate::sync::status::{Condition, PathProblem, PathReason, PathStatus, Status, SyncReport};
use crate::texts::TextProgress;

const MAX_LISTED: usize = 20;

pub fn section(title: &str, lines: impl ExactSizeIterator<Item = String>) -> String {
    let total = lines.len();
    let listed: String = lines.take(MAX_LISTED).map(|line| format!("  {line}\n")).collect();
    match total {
        0 => String::new(),
        1..=MAX_LISTED => format!("{title}:\n{listed}"),
        _ => format!("{title}:\n{listed}  and {} more (--json lists them)\n", total - MAX_LISTED),
    }
}

/// A hint that many paths share is given once.
pub fn problems(title: &str, all: &[PathProblem]) -> String {
    let group = |group: &[PathProblem]| {
        let lines = group.iter().map(|one| format!("{}: {}", one_line(&one.path), one_line(&one.reason)));
        section(title, lines)
            + &group.first().map(|one| format!("  hint: {}\n", one_line(&one.hint))).unwrap_or_default()
    };
    let mut all = all.to_vec();
    all.sort_by(|left, right| left.hint.cmp(&right.hint));
    all.chunk_by(|left, right| left.hint == right.hint).map(group).collect()
}

pub fn problem(problem: &Problem) -> String {
    format!("{}\nhint: {}\n", one_line(&problem.message), one_line(&problem.hint))
}

pub fn unsaved(status: &Status) -> String {
    let pending = section("pending", status.pending.iter().map(|path| one_line(path).into()));
    status.problem.as_ref().map(problem).unwrap_or_default() + &pending + &problems("held", &status.held)
}

pub fn conflicts(status: &Status) -> String {
    let lines = status.conflicts.iter().map(|conflict| {
        let author = status.origin_of(conflict).map(|origin| origin.author.describe(|name| one_line(name).into()));
        let by = author.map(|author| format!(", by {author}")).unwrap_or_default();
        format!("{}: the other version is {}{by}", one_line(&conflict.path), one_line(&conflict.copy))
    });
    section("conflicts (merge the two, then delete the copy)", lines)
}

pub fn reasons(title: &str, all: &[PathReason]) -> String {
    section(title, all.iter().map(|one| format!("{}: {}", one_line(&one.path), one_line(&one.reason))))
}

/// What a report tells even if all is saved.
pub fn warnings(report: &SyncReport) -> String {
    let caused = report.caused.iter().flatten().filter(|one| one.kind != note::STALE_WRITE);
    let caused: Vec<_> = caused.map(|one| one.text.clone()).collect();
    let unkept =
        report.message_not_kept.as_ref().map(|cause| format!("warning: the message was not kept: {}", problem(cause)));
    reasons("warning: not saved as written", &report.stale_writes)
        + &section("warning: this work met someone else's", caused.into_iter())
        + &unkept.unwrap_or_default()
        + &reasons(
            &format!("warning: written in {}, but ignored and so not saved", one_line(&report.status.folder)),
            &report.ignored_writes,
        )
}

pub fn headline(status: &Status) -> String {
    let state = match status.state {
        Condition::Synced => "synced",
        Condition::Pending => "pending",
        Condition::Offline => "offline",
        Condition::Halted => "halted",
    };
    format!("{}: {state}, at change {}\n", status.project, status.change)
}

fn text(progress: &TextProgress) -> String {
    let TextProgress { documents, pending, left_out, .. } = *progress;
    let mut lines = String::new();
    if documents > 0 {
        lines +=
            &format!("text: {} of {} in _workspace/text", documents - pending - left_out, count(documents, "document"));
        lines.extend((pending > 0).then(|| format!(", {pending} pending")));
        lines.extend((left_out > 0).then(|| format!(", {left_out} left out (raise WS_TEXT_BUDGET)")));
        lines.push('\n');
    }
    lines
        + &progress
            .problem
            .iter()
            .filter(|_| pending > 0)
            .map(|cause| format!("text is waiting: {}", problem(cause)))
            .collect::<String>()
}

fn notices(status: &Status) -> String {
    let ours = status.notices.iter().filter(|one| one.kind != note::CONFLICT && one.concerns(&status.user));
    section(
        "notices, newest first",
        ours.map(|one| format!("change {}: {}", one.change, one.text)).collect::<Vec<_>>().into_iter(),
    )
}

fn rules(Status { only, paths, protected, .. }: &Status) -> String {
    let all = [("has only", only), ("may change only", paths), ("protected", protected)];
    all.iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(rule, list)| format!("{rule}: {}\n", one_line(&list.join(", "))))
        .collect()
}

/// A mistyped part would leave an agent with an empty folder, and no word why.
pub fn empty_parts(status: &Status) -> String {
    let empty =
        status.only.iter().filter(|part| std::path::Path::new(&status.folder).join(part).symlink_metadata().is_err());
    empty.map(|part| format!("warning: the project has nothing at {} yet\n", one_line(part))).collect()
}

pub fn status(status: &Status) -> String {
    let joined = status.joined_anew.as_ref().map(|time| {
        format!("joined anew at {time}: the server did not know this folder's history, as after a restore\n")
    });
    let put_back = status.state_put_back.as_ref().map(|time| {
        format!("put back at {time}: .ws was removed; it came back, with the saved files that were missing\n")
    });
    [
        headline(status),
        if status.read_only { "read-only: nothing that is written here is saved\n".into() } else { String::new() },
        rules(status),
        unsaved(status),
        text(&status.text),
        conflicts(status),
        notices(status),
        reasons("not up to date", &status.behind),
        reasons("ignored", &status.ignored),
        section("fallbacks", status.fallbacks.iter().cloned()),
        joined.unwrap_or_default(),
        put_back.unwrap_or_default(),
    ]
    .concat()
}

pub fn path_status(status: &PathStatus) -> String {
    let path = if status.path.is_empty() { ".".into() } else { one_line(&status.path) };
    let mut text = format!("{path}: {}, {}, {}\n", status.state, status.kind, rounded_size(status.size));
    text.extend(status.reason.iter().map(|reason| format!("reason: {}\n", one_line(reason))));
    let hydrate = (status.kind == "pointer").then(|| "`wsctl hydrate` on it fetches the real content".to_owned());
    text.extend(status.hint.clone().or(hydrate).map(|hint| format!("hint: {}\n", one_line(&hint))));
    text
}

pub fn files(number: usize, bytes: u64) -> String {
    count(number, "file") + &if bytes > 0 { format!(" ({})", rounded_size(bytes)) } else { String::new() }
}
