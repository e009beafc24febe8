//! A notice, as programs and people get it.

use serde::{Deserialize, Serialize};
use ws_shared::notice::{Party, Quote};
use ws_shared::proto::Note;
use ws_shared::text::{one_line, shell_word};
use ws_shared::time::rfc3339;

use crate::state::Notice;

/// Three kinds that no change carries. Someone deleted a file that this folder had just saved.
pub const DELETED: &str = "deleted";
/// The claim `path` went to someone else. If a run was rolled back for that, its files are in the folder `copy`.
pub const CLAIM_LOST: &str = "claim-lost";
/// An atomic run was not saved, and its files are in the folder `copy`.
pub const ROLLED_BACK: &str = "rolled-back";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShownNotice {
    pub kind: String,
    pub path: String,
    pub copy: Option<String>,
    pub change: u64,
    pub time: String,
    #[serde(flatten)]
    pub author: Party,
    pub other: Option<OtherWork>,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OtherWork {
    pub change: u64,
    #[serde(flatten)]
    pub author: Party,
}

/// As code in Markdown. A name stays text, whatever it holds.
pub fn code(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", one_line(text))
}

impl ShownNotice {
    /// None for a kind that only a later release knows.
    pub fn of(notice @ Notice { note, .. }: &Notice) -> Option<Self> {
        Some(Self {
            text: describe(notice, code)?,
            kind: note.kind.clone(),
            path: note.path.clone(),
            copy: Some(note.copy.clone()).filter(|copy| !copy.is_empty()),
            change: notice.change,
            time: rfc3339(notice.time),
            author: notice.author.clone(),
            other: (note.other_change > 0).then(|| OtherWork { change: note.other_change, author: note.other_party() }),
        })
    }

    pub fn concerns(&self, user: &str) -> bool {
        self.author.user == user || self.other.as_ref().is_some_and(|other| other.author.user == user)
    }
}

fn rolled_back(kept_in: &str, quote: Quote) -> String {
    format!("Its files go back to the project's versions, and what it wrote is kept in {}", quote(kept_in))
}

fn describe(Notice { change, author, note, cause, .. }: &Notice, quote: Quote) -> Option<String> {
    let Note { path, copy, other_change, .. } = note;
    match note.kind.as_str() {
        DELETED => {
            let word = shell_word(&if path.starts_with('-') { format!("./{path}") } else { path.clone() });
            let command = quote(&format!("wsctl restore {word} --at {}", change - 1));
            let deletion = format!("{} deleted {}", author.describe(quote), quote(path));
            Some(format!(
                "{deletion}, which was saved here in change {other_change}. To bring it back, run {command} in the top folder."
            ))
        }
        ROLLED_BACK => {
            let place = if path.is_empty() { String::new() } else { format!("{}: ", quote(path)) };
            let outcome = rolled_back(copy, quote);

            Some(format!("Nothing of an atomic run was saved ({place}{}). {outcome}.", one_line(cause)))
        }
        CLAIM_LOST if copy.is_empty() => Some(format!("This folder did not renew in time, so {}.", one_line(cause))),
        CLAIM_LOST => {
            Some(format!("What a run wrote was not saved, as {}. {}.", one_line(cause), rolled_back(copy, quote)))
        }
        _ => note.describe(author, quote),
    }
}
