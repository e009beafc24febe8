//! `changes.md`: what others did since the last visit, in about a screen however much that was.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ws_shared::proto::{Change, op};
use ws_shared::text::{count, truncate};
use ws_shared::time::rfc3339;

use super::code;

const TITLE: &str = "# Changes since your last visit\n\n";
const MAX_AUTHORS: usize = 8;
const MAX_MESSAGES: usize = 3;
const MAX_FILES: usize = 30;
const MAX_FOLDERS: usize = 20;
const MAX_TRACKED_PATHS: usize = 100_000;
const MAX_TEXT_BYTES: usize = 120;

#[derive(Default)]
pub struct News {
    since: u64,
    /// The number and time of the newest.
    newest: Option<(u64, u64)>,
    changes: usize,
    authors: HashMap<String, Author>,
    files: BTreeMap<String, File>,
    /// Some changes had more paths than were listed.
    is_partial: bool,
}

#[derive(Default)]
struct Author {
    changes: usize,
    messages: Vec<(u64, String)>,
}

struct File {
    existed: bool,
    exists: bool,
    moved_from: Option<String>,
    last_author: String,
    last_change: u64,
}

impl File {
    fn verb(&self) -> &'static str {
        match (self.existed, self.exists) {
            (_, false) => "deleted",
            (true, _) => "edited",
            _ if self.moved_from.is_some() => "moved",
            _ => "added",
        }
    }
}

fn short(text: &str) -> String {
    code(&if text.len() > MAX_TEXT_BYTES { format!("{}…", truncate(text, MAX_TEXT_BYTES)) } else { text.to_owned() })
}

fn more(total: usize, shown: usize, what: &str) -> String {
    if total > shown { format!("- and {} more {what}\n", total - shown) } else { String::new() }
}

impl News {
    pub const MAX_CHANGES: u64 = 100_000;

    pub fn first_visit() -> String {
        format!("{TITLE}This is your first visit. `wsctl log -n 20` shows the latest work.\n")
    }

    pub fn unknown() -> String {
        format!("{TITLE}The server has not said yet. This file is written again when it has.\n")
    }

    pub fn since(since: u64) -> Self {
        Self { since, ..Self::default() }
    }

    /// Newest first.
    pub fn add(&mut self, change: &Change) {
        let name = change.actor().to_string();
        let author = self.authors.entry(name.clone()).or_default();
        self.newest.get_or_insert((change.number, change.time));
        (self.changes, author.changes) = (self.changes + 1, author.changes + 1);
        if author.messages.len() < MAX_MESSAGES
            && !author.messages.iter().any(|(_, message)| message == change.subject())
        {
            author.messages.push((change.number, change.subject().to_owned()));
        }
        self.is_partial |= change.path_count > change.paths.len() as u64 || self.files.len() >= MAX_TRACKED_PATHS;
        for one in change.paths.iter().filter(|one| one.path != ws_shared::attributes::FILE) {
            if self.files.len() >= MAX_TRACKED_PATHS {
                return;
            }
            let new = || File {
                existed: false,
                exists: one.op != op::DELETE,
                moved_from: None,
                last_author: name.clone(),
                last_change: change.number,
            };
            let file = self.files.entry(one.path.clone()).or_insert_with(new);
            (file.existed, file.moved_from) =
                (one.op == op::MODIFY || one.op == op::DELETE, (one.op == op::MOVE).then(|| one.from.clone()));
            if one.op == op::MOVE {
                self.files.entry(one.from.clone()).or_insert_with(|| File { exists: false, ..new() }).existed = false;
            }
        }
    }

    pub fn render(mut self) -> String {
        let since = self.since;
        let Some((newest, time)) = self.newest else {
            return format!("{TITLE}Nobody else has changed anything since change {since}.\n");
        };
        // What came and went meanwhile is no news, and a move is told at its target.
        self.files.retain(|_, file| file.existed || file.exists);
        let at_least = |is_capped| if is_capped { "at least " } else { "" };
        let changes =
            format!("{}{}", at_least(self.changes as u64 == Self::MAX_CHANGES), count(self.changes, "change"));
        let files = format!("{}{}", at_least(self.is_partial), count(self.files.len(), "file"));
        let mut text = format!(
            "{TITLE}You were last here at change {since}. Others have made {changes} since, to {files}; the last is change {newest}, at {}.\n",
            rfc3339(time)
        );
        text += &format!(
            "\n## Who\n\n{}\n## What\n\n{}",
            self.by_author(),
            if self.files.len() > MAX_FILES { self.by_folder() } else { self.by_file() }
        );
        text + &format!(
            "\n`wsctl changes` lists every change, later ones too. `wsctl diff {since}.. PATH` shows what became of a file or folder.\n"
        )
    }

    fn by_author(&self) -> String {
        let mut authors = Vec::from_iter(&self.authors);
        authors.sort_by_key(|(name, author)| (Reverse(author.changes), *name));
        let describe = |(name, author): &(&String, &Author)| {
            let messages: String =
                author.messages.iter().map(|(number, message)| format!("  - {number}: {}\n", short(message))).collect();
            format!("- {}, {}\n{messages}", short(name), count(author.changes, "change"))
        };
        authors.iter().take(MAX_AUTHORS).map(describe).collect::<String>()
            + &more(authors.len(), MAX_AUTHORS, "authors")
    }

    fn by_file(&self) -> String {
        let describe = |(path, file): (&String, &File)| {
            let from = file
                .moved_from
                .as_ref()
                .filter(|_| file.verb() == "moved")
                .map(|from| format!(" from {}", short(from)))
                .unwrap_or_default();
            format!(
                "- {}: {}{from}; last by {}, in change {}\n",
                short(path),
                file.verb(),
                short(&file.last_author),
                file.last_change
            )
        };
        self.files.iter().map(describe).collect()
    }

    /// As deep as fits.
    fn by_folder(&self) -> String {
        let group = |depth: usize| {
            let mut folders = BTreeMap::<&str, BTreeMap<&str, usize>>::new();
            for (path, file) in &self.files {
                let folder = path.match_indices('/').take(depth).last().map_or("./", |(end, _)| &path[..=end]);
                *folders.entry(folder).or_default().entry(file.verb()).or_default() += 1;
            }
            Vec::from_iter(folders)
        };
        let mut folders =
            [3, 2].into_iter().map(group).find(|folders| folders.len() <= MAX_FOLDERS).unwrap_or_else(|| group(1));
        folders.sort_by_key(|(_, verbs)| Reverse(verbs.values().sum::<usize>()));
        let describe = |(folder, verbs): &(&str, BTreeMap<&str, usize>)| {
            format!(
                "- {}: {}\n",
                short(folder),
                verbs.iter().map(|(verb, files)| format!("{files} {verb}")).collect::<Vec<_>>().join(", ")
            )
        };
        folders.iter().take(MAX_FOLDERS).map(describe).collect::<String>()
            + &more(folders.len(), MAX_FOLDERS, "folders")
    }
}

#[cfg(test)]
mod tests {
    use ws_shared::proto::PathChange;

    use super::*;

    #[test]
    fn ten_thousand_changes_fit_a_screen() {
        let mut news = News::since(5);
        for number in (6..10_006).rev() {
            let paths = vec![PathChange {
                path: format!("{}/{}/{number}.md", number % 50, number % 7),
                op: op::ADD.into(),
                from: String::new(),
            }];
            news.add(&Change {
                number,
                user: format!("user{}", number % 40),
                message: format!("{number:x<500}"),
                paths,
                path_count: 1,
                ..Change::default()
            });
        }
        let text = news.render();
        assert!(text.contains("10000 changes since, to 10000 files"), "{text}");
        assert!(
            text.contains("and 32 more authors")
                && text.contains(": 200 added")
                && text.lines().count() < 70
                && text.len() < 6000,
            "{text}"
        );
    }
}
