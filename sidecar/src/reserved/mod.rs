//! The files of `_workspace`, from which an agent learns how the folder works and what went wrong.

pub mod changes;
mod large_files;

use std::io;

use ws_shared::proto::note;
use ws_shared::text::one_line;

use crate::folder::Folder;
use crate::sync::status::{ShownNotice, Status, code};
pub use large_files::{LargeFiles, OnOpen};

const MARK: &str = "<!-- Written by the Workspaces sidecar. Edits to this file are not kept. -->\n";
const MAX_LISTED: usize = 100;
const WRITABLE: &str = "- **Just edit files.** Your work is saved a moment after you stop writing, and theirs appears here. No command is needed.";
const READ_ONLY: &str = "- **This folder is read-only: nothing that you write here is saved**, as its token may only read. Others' work appears
  here. `_workspace/notices.md` lists what you wrote and nobody else gets. What follows on saving needs another token.";

pub fn write(folder: &Folder, status: &Status, large: LargeFiles, news: Option<&String>) -> io::Result<()> {
    let guide = include_str!("guide.md")
        .replace("{saving}", if status.read_only { READ_ONLY } else { WRITABLE })
        .replace("{large}", &large.explain())
        .replace("{project}", &status.project)
        .replace("{rules}", &rules(status));
    let news = news.cloned().unwrap_or_else(changes::News::unknown);
    folder.write_reserved(MARK, &[("README.md", guide), ("changes.md", news), ("notices.md", render(status))])
}

fn rules(Status { only, paths, protected, .. }: &Status) -> String {
    let all = [
        ("This folder has only these parts of the project, and saves nothing outside them", only),
        ("You may change only these paths; any other edit is held", paths),
        ("Only an admin may change these paths; your edits there are held", protected),
    ];
    let line = |(rule, list): (&str, &Vec<String>)| {
        format!("\n- **{rule}:** {}", list.iter().map(|one| code(one)).collect::<Vec<_>>().join(", "))
    };
    all.into_iter().filter(|(_, list)| !list.is_empty()).map(line).collect()
}

fn render(status: &Status) -> String {
    let held = status
        .held
        .iter()
        .map(|held| format!("{}: {}. Next: {}.", code(&held.path), one_line(&held.reason), one_line(&held.hint)));
    let conflicts = status.conflicts.iter().map(|conflict| {
        let (path, copy) = (code(&conflict.path), code(&conflict.copy));
        let origin = status.origin_of(conflict).map(|origin| format!(" {}", origin.text)).unwrap_or_default();
        format!("{path} has a conflict copy, {copy}. Merge the two, then delete the copy.{origin}")
    });
    let told = |is_overwrite: bool| {
        let is_wanted = |one: &&ShownNotice| {
            one.kind != note::CONFLICT
                && [note::OVERWROTE, note::STALE_WRITE].contains(&one.kind.as_str()) == is_overwrite
        };
        let ours = status.notices.iter().filter(|one| one.concerns(&status.user)).filter(is_wanted);
        ours.map(|one| format!("{}, change {}: {}", one.time, one.change, one.text)).collect()
    };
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
    let sections: [(&str, Vec<String>); 7] = [
        ("Read-only: not saved", read_only.filter(|_| status.read_only).collect()),
        ("Held: not saved", held.collect()),
        ("Conflicts", conflicts.collect()),
        ("Overwrites, newest first", told(true)),
        ("Moves, deletions, rollbacks and lost claims, newest first", told(false)),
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
