//! The files of `_workspace`, from which an agent learns how the folder works and what went wrong.

pub mod changes;
mod large_files;

use std::io;

use ws_shared::proto::note;
use ws_shared::text::one_line;
use ws_shared::time::rfc3339;

use crate::folder::Folder;
use crate::state::Notice;
use crate::sync::status::Status;
pub use large_files::{LargeFiles, OnOpen};

const MARK: &str = "<!-- Written by the Workspaces sidecar. Edits to this file are not kept. -->\n";
const MAX_LISTED: usize = 100;
const WRITABLE: &str = "- **Just edit files.** Your work is saved a moment after you stop writing, and theirs appears here. No command is needed.";
const READ_ONLY: &str = "- **This folder is read-only: nothing that you write here is saved**, as its token may only read. Others' work appears
  here. `_workspace/notices.md` lists what you wrote and nobody else gets. What follows on saving needs another token.";

pub fn write<'a>(
    folder: &Folder,
    status: &Status,
    large: LargeFiles,
    notices: impl DoubleEndedIterator<Item = &'a Notice>,
    news: Option<&String>,
) -> io::Result<()> {
    let guide = include_str!("guide.md")
        .replace("{saving}", if status.read_only { READ_ONLY } else { WRITABLE })
        .replace("{large}", &large.explain())
        .replace("{project}", &status.project);
    let news = news.cloned().unwrap_or_else(changes::News::unknown);
    folder.write_reserved(MARK, &[("README.md", guide), ("changes.md", news), ("notices.md", render(status, notices))])
}

/// A name stays text, whatever it holds.
fn code(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", one_line(text))
}

fn render<'a>(status: &Status, notices: impl DoubleEndedIterator<Item = &'a Notice>) -> String {
    let held = status
        .held
        .iter()
        .map(|held| format!("{}: {}. Next: {}.", code(&held.path), one_line(&held.reason), one_line(&held.hint)));
    let conflicts = status.conflicts.iter().map(|conflict| {
        format!(
            "{} has a conflict copy, {}. Merge the two, then delete the copy.",
            code(&conflict.path),
            code(&conflict.copy)
        )
    });
    let concerns_us = |notice: &&Notice| [&notice.author.user, &notice.note.other_user].contains(&&status.user);
    let joined = status.joined_anew.iter().map(|time| {
        format!("{time}: the server did not know this folder's history, as after a restore from a backup. Its files joined anew: those that differed became conflict copies, and nothing was deleted.")
    });
    let put_back = status.state_put_back.iter().map(|time| {
format!("{time}: `.ws` was removed, and the sidecar put it back. Saved files that were removed with it came back too, and were not deleted for others.")
});
    let unsaved = status.pending.iter().map(|path| format!("{} is not saved.", code(path)));
    let read_only = ["This folder's token may only read. Nothing that is written here is saved.".to_owned()]
        .into_iter()
        .chain(unsaved);
    let sections: [(&str, Vec<String>); 6] = [
        ("Read-only: not saved", read_only.filter(|_| status.read_only).collect()),
        ("Held: not saved", held.collect()),
        ("Conflicts", conflicts.collect()),
        ("Overwrites, newest first", notices.rev().filter(concerns_us).filter_map(describe).collect()),
        ("Joined anew", joined.collect()),
        ("Put back", put_back.collect()),
    ];
    let mut text = String::from("# Notices\n");
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("\n## {title}\n\n");
        text.extend(lines.iter().take(MAX_LISTED).map(|line| format!("- {line}\n")));
        if lines.len() > MAX_LISTED {
            text += &format!("- And {} more: see `wsctl status --json`.\n", lines.len() - MAX_LISTED);
        }
    }
    if sections.iter().all(|(_, lines)| lines.is_empty()) { text + "\nThere are none.\n" } else { text }
}

fn describe(Notice { time, change, author, note }: &Notice) -> Option<String> {
    let theirs = format!("change {} by {}", note.other_change, code(&note.other_user));
    let what = match note.kind.as_str() {
        note::STALE_WRITE => format!(
            "from an outdated copy, without having read {theirs}. Both edits were kept. To undo theirs, read the file and write it again"
        ),
        note::OVERWROTE => format!("and overwrote work from {theirs}. Check that this was meant"),
        _ => return None,
    };
    Some(format!("{}, change {change}: {} wrote {} {what}.", rfc3339(*time), code(&author.user), code(&note.path)))
}
