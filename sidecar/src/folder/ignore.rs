//! Which paths stay out of the project: the defaults, then `.gitignore` files, then `.wsignore` files.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ws_shared::path::{RESERVED_FOLDER, STATE_FOLDER, WsPath, inside};

use super::Folder;

const GITIGNORE: &str = ".gitignore";
const WSIGNORE: &str = ".wsignore";
const MAX_RULES_BYTES: u64 = 1 << 20;
/// A folder that holds one of these can be rebuilt.
const MARKERS: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];

const SECRET: &str = "a secret";
const DEFAULTS: [(&str, &str); 3] = [
    (SECRET, ws_shared::content::SECRETS),
    ("rebuildable", "node_modules __pycache__"),
    (
        "an editor's or system's own file",
        ".DS_Store *.swp *.swo *.swx 4913 *~ .#* \\#*# ~$* .~lock.*# *.kate-swp *___jb_tmp___ *___jb_old___ .goutputstream-* .nfs????????*",
    ),
];

static DEFAULT_RULES: LazyLock<[(&str, Gitignore); 3]> =
    LazyLock::new(|| DEFAULTS.map(|(what, patterns)| (what, compile(patterns.split(' '), true))));

pub type Reason = Arc<str>;

pub fn holds_rules(name: &str) -> bool {
    ws_shared::path::IGNORE_FILES.contains(&name)
}

/// Whether a change to a file of this name can change what is ignored around it.
pub fn affects_rules(name: &str) -> bool {
    holds_rules(name) || MARKERS.contains(&name)
}

/// The folder whose ignored files may change when the file at `path` does.
pub fn folder_ruled_by(path: &WsPath) -> Option<&str> {
    let mut parts = path.ancestors().chain([path.as_str()]).map(|part| part.rsplit_once('/').unwrap_or(("", part)));
    parts.find(|(_, name)| affects_rules(name)).map(|(folder, _)| folder)
}

/// The `!` lines that an edit adds to a `.wsignore`.
pub struct AddedExceptions<'a> {
    folder: &'a str,
    lines: Gitignore,
}

impl<'a> AddedExceptions<'a> {
    pub fn applies_to(file: &WsPath) -> bool {
        file.name() == WSIGNORE
    }

    /// A line that was there before counts if it is there once more.
    pub fn between(file: &'a WsPath, before: &[Vec<u8>], after: &[u8]) -> Self {
        let decode = |bytes| encoding_rs::UTF_8.decode(bytes).0;
        let (before, after) = (before.iter().map(|bytes| decode(bytes)).collect::<Vec<_>>(), decode(after));
        let mut known = HashMap::<_, usize>::new();
        before.iter().flat_map(|text| text.lines()).for_each(|line| *known.entry(line).or_default() += 1);
        let is_new = |line: &&str| known.get_mut(*line).filter(|left| **left > 0).map(|left| *left -= 1).is_none();
        Self { folder: file.split().0, lines: compile(after.lines().filter(is_new), false) }
    }

    pub fn cover(&self, path: &WsPath, is_folder: bool) -> bool {
        let inside = Path::new(path.as_str()).strip_prefix(self.folder);
        inside.is_ok_and(|inside| self.lines.matched(inside, is_folder).is_whitelist())
    }
}

/// The line for the top `.wsignore` that brings back this path and no other.
pub fn exception_for(path: &WsPath) -> String {
    let escape = |c: char| ['\\', '[', '*', '?'].contains(&c).then_some('\\').into_iter().chain([c]);
    let line: String = "!/".chars().chain(path.as_str().chars().flat_map(escape)).collect();
    line.strip_suffix(' ').map(|start| format!("{start}[ ]")).unwrap_or(line)
}

/// Whether it would be ignored in a folder without any rules of its own.
pub fn is_ignored_by_default(disk: &Folder, path: &WsPath, is_folder: bool) -> bool {
    DEFAULT_RULES.iter().any(|(_, rules)| rules.matched(path.name(), is_folder).is_ignore())
        || if is_folder {
            disk.has_names(path.as_str(), MARKERS).contains(&true)
        } else {
            disk.database_of(path).is_some()
        }
}

/// Reads each folder's rules once, when they are first needed.
#[derive(Default)]
pub struct IgnoreRules(BTreeMap<String, Arc<Level>>);

struct Level {
    parent: Option<Arc<Level>>,
    path: String,
    git: Gitignore,
    own: Gitignore,
    /// As in Git, nothing inside an ignored folder can be brought back.
    ignored: Option<Reason>,
}

impl IgnoreRules {
    pub fn forget(&mut self, folder: &str) {
        let stale: Vec<_> = inside(&self.0, folder).map(|(path, _)| path.clone()).collect();
        stale.iter().map(String::as_str).chain([folder]).for_each(|path| drop(self.0.remove(path)));
    }

    /// Why `name` in `parent` is ignored, if it is.
    pub fn reason(&mut self, disk: &Folder, parent: Option<&WsPath>, name: &[u8], is_folder: bool) -> Option<Reason> {
        match (WsPath::child(parent, name), is_folder) {
            (Ok(path), true) => self.level(disk, Some(&path)).ignored.clone(),
            (path, _) => {
                let is_presentation = || {
                    path.is_ok_and(|path| {
                        path.has_extension_among(&["key"])
                            && disk.read_start(&path, 4).is_ok_and(|start| start == b"PK\x03\x04")
                    })
                };
                // Keynote shares its extension with private keys.
                self.level(disk, parent)
                    .judge(name, is_folder, None)
                    .filter(|reason| !(reason.ends_with(SECRET) && is_presentation()))
            }
        }
    }

    fn level(&mut self, disk: &Folder, folder: Option<&WsPath>) -> Arc<Level> {
        let path = folder.map_or("", WsPath::as_str);
        if let Some(known) = self.0.get(path) {
            return known.clone();
        }
        let parent = folder.map(|folder| self.level(disk, folder.parent().as_ref()));
        let [has_git, has_own, marked @ ..] =
            disk.has_names(path, [GITIGNORE, WSIGNORE, MARKERS[0], MARKERS[1], MARKERS[2]]);
        let marker = MARKERS.into_iter().zip(marked).find_map(|(marker, is_there)| is_there.then_some(marker));
        let ignored = parent
            .as_ref()
            .zip(folder)
            .and_then(|(parent, folder)| parent.judge(folder.name().as_bytes(), true, marker));
        let load = |name: &str, is_there: bool| {
            let file = WsPath::child(folder, name.as_bytes()).ok().filter(|_| is_there && ignored.is_none());
            match file.and_then(|file| disk.read_start(&file, MAX_RULES_BYTES).ok()) {
                Some(bytes) => compile(encoding_rs::UTF_8.decode(&bytes).0.lines(), false),
                None => Gitignore::empty(),
            }
        };
        let level = Arc::new(Level {
            parent,
            path: path.to_owned(),
            git: load(GITIGNORE, has_git),
            own: load(WSIGNORE, has_own),
            ignored,
        });
        self.0.insert(path.to_owned(), level.clone());
        level
    }
}

impl Level {
    fn judge(&self, name: &[u8], is_folder: bool, marker: Option<&str>) -> Option<Reason> {
        if name == b".git" {
            return Some("a Git repository's own data".into());
        } else if name == STATE_FOLDER.as_bytes() || self.path.is_empty() && name == RESERVED_FOLDER.as_bytes() {
            return Some("written by a sidecar, and never saved".into());
        } else if self.ignored.is_some() {
            return self.ignored.clone();
        }
        let name = OsStr::from_bytes(name);
        let path = Path::new(&self.path).join(name);
        // The deepest file with an opinion decides. The inner none brings a path back.
        let verdict = |file: &str, rules: fn(&Level) -> &Gitignore| {
            std::iter::successors(Some(self), |level| level.parent.as_deref()).find_map(|level| {
                match rules(level).matched(path.strip_prefix(&level.path).ok()?, is_folder) {
                    Match::None => None,
                    Match::Whitelist(_) => Some(None),
                    Match::Ignore(rule) => {
                        Some(Some(format!("'{}' in {}", rule.original(), Path::new(&level.path).join(file).display())))
                    }
                }
            })
        };
        let by_default = || {
            let named = DEFAULT_RULES.iter().find(|(_, rules)| rules.matched(name, is_folder).is_ignore());
            let what = named
                .map(|(what, _)| (*what).to_owned())
                .or(marker.map(|marker| format!("rebuildable (it holds {marker})")));
            what.map(|what| format!("by default, as {what}"))
        };
        let reason = verdict(WSIGNORE, |level| &level.own)
            .unwrap_or_else(|| verdict(GITIGNORE, |level| &level.git).flatten().or_else(by_default));
        reason.map(Reason::from)
    }
}

fn compile<'a>(lines: impl Iterator<Item = &'a str>, any_case: bool) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    builder.case_insensitive(any_case).ok();
    for line in lines {
        // Git takes braces literally, and skips a line that it cannot read.
        let literal = line.replace("\\{", "{").replace("\\}", "}").replace('{', "\\{").replace('}', "\\}");
        builder.add_line(None, &literal).ok();
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> WsPath {
        WsPath::new(text).unwrap()
    }

    #[test]
    fn a_file_rules_the_folder_that_holds_it_or_its_marker() {
        for (file, folder) in [
            (".gitignore", Some("")),
            ("a/b/.wsignore", Some("a/b")),
            ("env/pyvenv.cfg", Some("env")),
            ("env/conda-meta/history", Some("env")),
            ("a/gitignore", None),
        ] {
            assert_eq!(folder_ruled_by(&path(file)), folder, "{file}");
        }
    }

    #[test]
    fn the_exception_for_a_path_covers_it_whatever_its_name() {
        for name in ["a/b.cfg", "a b ", "[x]*?", "{a,b}", "a\\b", "#a", "!a", "é"] {
            let top = path(".wsignore");
            let added = AddedExceptions::between(&top, &[], exception_for(&path(name)).as_bytes());
            assert!(added.cover(&path(name), false) && !added.cover(&path("a"), false), "{name}");
        }
    }

    #[test]
    fn only_an_exception_that_the_edit_adds_counts() {
        for (file, before, after, covers) in [
            (".wsignore", "", "!/app/local.cfg", true),
            (".wsignore", "", "\u{feff}!*.cfg\r\n", true),
            ("app/.wsignore", "", "!/local.cfg", true),
            ("other/.wsignore", "", "!local.cfg", false),
            (".wsignore", "", "local.cfg", false),
            (".wsignore", "!local.cfg\n", "!local.cfg\r\ntmp/\r\n", false),
            (".wsignore", "!local.cfg\n", "!local.cfg\n!local.cfg\n", true),
        ] {
            let file = path(file);
            let added = AddedExceptions::between(&file, &[before.into()], after.as_bytes());
            assert_eq!(added.cover(&path("app/local.cfg"), false), covers, "{file}: {after}");
        }
    }
}
