//! A change's notes in words, the same for a folder and for the web page.

use serde::{Deserialize, Serialize};

use crate::proto::{Change, Note, note};

/// Who did something. One user may have many agents, and one agent many sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Party {
    pub user: String,
    pub agent: String,
    pub session: String,
}

/// Makes a name safe to show, and sets it off.
pub type Quote = fn(&str) -> String;

impl Party {
    pub fn describe(&self, quote: Quote) -> String {
        let details =
            [("agent", &self.agent), ("session", &self.session)].into_iter().filter(|(_, name)| !name.is_empty());
        let details: Vec<_> = details.map(|(what, name)| format!("{what} {}", quote(name))).collect();
        if details.is_empty() { quote(&self.user) } else { format!("{} ({})", quote(&self.user), details.join(", ")) }
    }
}

impl Change {
    pub fn party(&self) -> Party {
        Party { user: self.user.clone(), agent: self.agent.clone(), session: self.session.clone() }
    }
}

impl Note {
    pub fn other_party(&self) -> Party {
        Party { user: self.other_user.clone(), agent: self.other_agent.clone(), session: self.other_session.clone() }
    }

    pub fn other_work(&self, quote: Quote) -> String {
        match self.other_change {
            0 => "an earlier change".into(),
            number => format!("change {number} by {}", self.other_party().describe(quote)),
        }
    }

    /// What the change's author did, and what came of it. None if that is nothing to tell.
    pub fn describe(&self, author: &Party, quote: Quote) -> Option<String> {
        let (path, copy, other) = (quote(&self.path), quote(&self.copy), self.other_work(quote));
        let what = match (self.kind.as_str(), self.copy.is_empty()) {
            (note::CONFLICT, _) => {
                format!(
                    "wrote {path}, and that edit is in {copy}. It could not be merged with {other}, whose version keeps the name"
                )
            }
            (note::STALE_WRITE, _) => format!(
                "wrote {path} from an outdated copy, without having read {other}. Both edits were kept. To undo theirs, read the file and write it again"
            ),
            (note::OVERWROTE, _) => {
                format!("changed {path} and overwrote work from {other}. Check that this was meant")
            }
            (note::KEPT, true) => {
                format!("deleted {path}, but {other} had edited it. It stays: delete it again if it should go")
            }
            (note::KEPT, false) => format!("deleted {path}, but {other} had moved it to {copy}. It stays there"),
            (note::RESTORED, true) => format!("edited {path}, which {other} had deleted. It is back, with that edit"),
            (note::RESTORED, false) => format!("moved {copy}, which {other} had deleted, to {path}. It stays there"),
            (note::MOVED_FIRST, _) => {
                format!("moved a file to {path}, but {other} had moved it to {copy} first. It stays there")
            }
            (note::FOLLOWED, _) => {
                format!("wrote {path} when {other} had moved it or its folder, so the write went to {copy}")
            }
            (note::CARRIED, _) => {
                format!("moved a folder to which {other} had added {path}, so that file is now {copy}")
            }
            _ => return None,
        };
        Some(format!("{} {what}.", author.describe(quote)))
    }
}
