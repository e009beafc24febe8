//! Someone who edits files. Each write is a line with a mark of its own, so that it can be looked for at the end.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::rc::Rc;

use ws_shared::lfs::pointer::Pointer;
use ws_sidecar::folder::watch::{Events, Touch};

use super::Shared;

/// `d` and `e` are files for some and folders for others.
const NAMES: [&str; 10] = ["a.log", "a.log", "b.md", "c.rs", "big.log", "data.bin", "d", "d/x.md", "d/e", "d/e/y.log"];
pub const INLINE_SIZE: usize = 300;
pub const FILE_SIZE: usize = 4000;

#[derive(Default)]
pub struct Ledger {
    pub written: u32,
    /// By someone who had them.
    pub removed: BTreeSet<u32>,
    /// Marks that were written over unseen, and by whom.
    pub overwritten: BTreeMap<u32, BTreeSet<String>>,
    /// Moving a file over another writes its lines into that one, where a merge may bring them too.
    pub written_again: BTreeSet<u32>,
    /// All large content that was ever uploaded.
    pub contents: HashMap<Pointer, Vec<u8>>,
}

impl Ledger {
    pub fn marks_in(&self, file: &[u8]) -> Vec<u32> {
        let stored = Pointer::parse_start(file).and_then(|(pointer, _)| self.contents.get(&pointer));
        let lines =
            stored.into_iter().map(Vec::as_slice).chain([file]).flat_map(|text| text.split(|&byte| byte == b'\n'));
        lines
            .filter_map(|line| str::from_utf8(line.strip_prefix(b"mark ")?).ok()?.split(' ').next()?.parse().ok())
            .collect()
    }
}

pub struct Agent {
    shared: Rc<Shared>,
    name: String,
    pub user: String,
    root: PathBuf,
    pub events: Events,
    /// A file that it keeps open, and the name that it opened.
    open: Option<(String, File)>,
    /// A file that it read, and will write back whole.
    in_mind: Option<(String, Vec<u8>)>,
    /// To the sidecar, a move to one of these names may be a move over the file that it had.
    deleted: BTreeSet<String>,
}

impl Agent {
    pub fn new(shared: Rc<Shared>, number: usize, user: String, root: PathBuf) -> Self {
        Self {
            shared,
            name: number.to_string(),
            user,
            root,
            events: Events::default(),
            open: None,
            in_mind: None,
            deleted: BTreeSet::new(),
        }
    }

    pub fn act(&mut self) {
        let existing: Vec<_> = names(&self.root, "").into_iter().filter(|name| name != ".gitattributes").collect();
        let path = if !existing.is_empty() && self.shared.chance(55) {
            existing[self.shared.below(existing.len())].clone()
        } else {
            self.any_name()
        };
        match self.shared.below(10) {
            0 | 1 if self.open.is_some() => self.use_open_file(),
            2 | 3 if self.in_mind.is_some() => self.write_back(),
            _ => self.act_on(&path),
        }
    }

    pub fn act_on(&mut self, path: &str) {
        if self.in_mind.as_ref().is_some_and(|(remembered, _)| remembered == path) {
            return self.write_back();
        } else if path == ".gitattributes" || !self.make_room(path) {
            return;
        }
        match self.shared.below(20) {
            0..7 => self.append(path, 0),
            7 => self.append(path, if self.shared.chance(25) { FILE_SIZE } else { INLINE_SIZE }),
            8 | 9 => self.keep_open(path),
            10..14 => self.remember(path, true),
            14 | 15 => self.remember(path, false),
            16 => self.delete(path),
            17 => self.toggle_run_bit(path),
            _ => self.rename(path),
        }
    }

    pub fn put_everything_down(&mut self) {
        self.write_back();
        self.close();
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_none() && self.in_mind.is_none()
    }

    pub fn touch(&mut self, path: &str, touch: Touch) {
        let known = self.events.touched.entry(path.into()).or_default();
        *known = Touch { closed: known.closed || touch.closed, open: touch.open, other: known.other || touch.other };
    }

    pub fn touch_name(&mut self, path: &str) {
        self.touch(path, Touch { closed: true, open: false, other: true });
    }

    fn say(&self, what: String) {
        self.shared.say(format!("{}: {what}", self.name));
    }

    fn any_name(&self) -> String {
        NAMES[self.shared.below(NAMES.len())].to_owned()
    }

    fn new_line(&self, path: &str, padding: usize) -> Vec<u8> {
        let mark = self.shared.ledger.borrow().written;
        self.shared.ledger.borrow_mut().written += 1;
        self.say(format!("writes mark {mark} in {path}"));
        let padding = padding + if path == "big.log" { INLINE_SIZE / 2 } else { 0 };
        format!("mark {mark} {}{}\n", ".".repeat(padding), if path.ends_with(".bin") { "\0" } else { "" }).into_bytes()
    }

    /// Whether a file can be at `path`.
    fn make_room(&mut self, path: &str) -> bool {
        let missing: Vec<_> = path
            .match_indices('/')
            .map(|(end, _)| &path[..end])
            .filter(|folder| !self.root.join(folder).exists())
            .collect();
        let has_folder = fs::create_dir_all(self.root.join(path).parent().unwrap()).is_ok();
        missing.into_iter().for_each(|folder| self.touch_name(folder));
        has_folder
            && (!self.root.join(path).is_dir()
                || fs::remove_dir(self.root.join(path)).map(|()| self.touch_name(path)).is_ok())
    }

    fn append(&mut self, path: &str, padding: usize) {
        let mut file = File::options().create(true).append(true).open(self.root.join(path)).unwrap();
        file.write_all(&self.new_line(path, padding)).unwrap();
        self.touch(path, Touch { closed: true, ..Touch::default() });
    }

    fn keep_open(&mut self, path: &str) {
        self.close();
        if let Ok(file) = File::options().append(true).open(self.root.join(path)) {
            self.say(format!("opens {path}"));
            self.open = Some((path.to_owned(), file));
        }
    }

    fn use_open_file(&mut self) {
        let (path, mut file) = self.open.take().unwrap();
        file.write_all(&self.new_line(&path, 0)).unwrap();
        self.touch(&path, Touch { open: true, ..Touch::default() });
        self.open = Some((path, file));
        if self.shared.chance(50) {
            self.close();
        }
    }

    fn close(&mut self) {
        if let Some((path, _)) = self.open.take() {
            self.say(format!("closes {path}"));
            self.touch(&path, Touch { closed: true, ..Touch::default() });
        }
    }

    fn remember(&mut self, path: &str, writes_at_once: bool) {
        self.put_everything_down();
        if let Some(text) = fs::read(self.root.join(path)).ok().filter(|text| !Pointer::is_claimed_by(text)) {
            self.say(format!("reads {path}: {:?}", self.shared.ledger.borrow().marks_in(&text)));
            self.in_mind = Some((path.to_owned(), text));
            if writes_at_once {
                self.write_back();
            }
        }
    }

    fn write_back(&mut self) {
        let Some((path, text)) = self.in_mind.take().filter(|(path, _)| self.make_room(path)) else { return };
        self.close();
        let mut lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
        if !lines.is_empty() && self.shared.chance(40) {
            self.give_up(&lines.remove(self.shared.below(lines.len())));
        }
        lines.insert(self.shared.below(lines.len() + 1), self.new_line(&path, 0));

        // Linking is no read, and shows afterwards what a rename put out of reach.
        let (file, aside) = (self.root.join(&path), self.root.with_extension("aside"));
        let written_over = if fs::hard_link(&file, &aside).is_err() || self.shared.chance(50) {
            fs::write(aside.with_extension("new"), lines.concat())
                .and_then(|()| fs::rename(aside.with_extension("new"), &file))
                .unwrap();
            self.touch_name(&path);
            File::options().append(true).open(&aside).and_then(|mut old| old.write_all(b"\n")).ok();
            fs::read(&aside).unwrap_or_default()
        } else {
            File::options().append(true).open(&file).unwrap().write_all(b"\n").unwrap();
            let old = fs::read(&file).unwrap();
            fs::write(&file, lines.concat()).unwrap();
            self.touch(&path, Touch { closed: true, ..Touch::default() });
            old
        };
        fs::remove_file(&aside).ok();
        let mut ledger = self.shared.ledger.borrow_mut();
        let seen = ledger.marks_in(&text);
        for unseen in ledger.marks_in(&written_over).into_iter().filter(|mark| !seen.contains(mark)) {
            ledger.overwritten.entry(unseen).or_default().insert(self.user.clone());
        }
    }

    fn give_up(&self, text: &[u8]) {
        let marks = self.shared.ledger.borrow().marks_in(text);
        self.say(format!("removes {marks:?}"));
        self.shared.ledger.borrow_mut().removed.extend(marks);
    }

    fn delete(&mut self, path: &str) {
        self.put_everything_down();
        if let Ok(text) = fs::read(self.root.join(path)) {
            self.say(format!("deletes {path}"));
            self.deleted.insert(path.to_owned());
            self.give_up(&text);
            fs::remove_file(self.root.join(path)).unwrap();
            self.touch_name(path);
        }
    }

    fn toggle_run_bit(&mut self, path: &str) {
        if let Ok(metadata) = self.root.join(path).metadata() {
            self.say(format!("toggles the run bit of {path}"));
            fs::set_permissions(
                self.root.join(path),
                fs::Permissions::from_mode(metadata.permissions().mode() ^ 0o111),
            )
            .unwrap();
            self.touch(path, Touch { other: true, ..Touch::default() });
        }
    }

    fn rename(&mut self, path: &str) {
        self.put_everything_down();
        let target = self.any_name();
        if target != path && self.root.join(path).is_file() && self.make_room(&target) {
            self.say(format!("moves {path} to {target}"));
            if let Some(replaced) =
                fs::read(self.root.join(&target)).ok().or(self.deleted.contains(&target).then(Vec::new))
            {
                self.give_up(&replaced);
                let marks = self.shared.ledger.borrow().marks_in(&fs::read(self.root.join(path)).unwrap());
                self.shared.ledger.borrow_mut().written_again.extend(marks);
            }
            fs::rename(self.root.join(path), self.root.join(&target)).unwrap();
            [path, &target].into_iter().for_each(|path| self.touch_name(path));
        }
    }
}

/// Sorted, and without reading any file.
fn names(root: &std::path::Path, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(root.join(folder))
        .unwrap()
        .map(|entry| format!("{folder}{}", entry.unwrap().file_name().display()));
    let sorted: BTreeSet<_> = entries.filter(|path| path != ".ws").collect();
    sorted
        .into_iter()
        .flat_map(|path| if root.join(&path).is_dir() { names(root, &format!("{path}/")) } else { vec![path] })
        .collect()
}
