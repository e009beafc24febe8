//! Someone who edits files, and enters each line in the ledger. Nothing here is left to chance: `habits` chooses.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ws_shared::git::Mode;
use ws_shared::lfs::pointer::Pointer;
use ws_sidecar::folder::watch::{Events, Touch};

use super::Shared;
use super::ignoring::is_private;
use super::ledger::{Line, Mark, Overwrite};
use crate::harness::Tree;

pub const INLINE_SIZE: usize = 300;
pub const FILE_SIZE: usize = 4000;

/// How a file that was read earlier is written back, with one new line.
#[derive(Default)]
pub struct Rewrite {
    /// The numbers of the lines to leave out, from 0.
    pub without: Vec<usize>,
    /// How many of the remaining lines come after the new one.
    pub lines_after: usize,
    /// As an editor saves, and not in place.
    pub by_rename: bool,
}

pub struct Agent {
    pub shared: Rc<Shared>,
    number: usize,
    pub user: String,
    pub root: PathBuf,
    pub events: Events,
    /// Each path that it has changed, in order.
    pub changed: Vec<String>,
    /// A file that it keeps open, and the name that it opened.
    pub open: Option<(String, File)>,
    /// A file that it read, and will write back whole.
    pub in_mind: Option<(String, Vec<u8>)>,
    /// The id of the claim that its command runs under.
    pub claim: Option<String>,
    /// Its command is atomic, or has a claim.
    pub may_be_rolled_back: bool,
    /// The lines that its sandbox had from the one that it is a copy of.
    pub inherited: BTreeSet<Mark>,
    /// To the sidecar, a move to one of these names may be a move over the file that it had.
    deleted: BTreeSet<String>,
}

impl Agent {
    pub fn new(shared: Rc<Shared>, number: usize, user: String, root: PathBuf) -> Self {
        Self {
            shared,
            number,
            user,
            root,
            events: Events::default(),
            changed: Vec::new(),
            open: None,
            in_mind: None,
            claim: None,
            may_be_rolled_back: false,
            inherited: BTreeSet::new(),
            deleted: BTreeSet::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_none() && self.in_mind.is_none()
    }

    pub fn has_in_mind(&self, path: &str) -> bool {
        self.in_mind.as_ref().is_some_and(|(remembered, _)| remembered == path)
    }

    /// Sorted, and without reading any file.
    pub fn names(&self) -> Vec<String> {
        names(&self.root, "")
    }

    /// All files but the one in mind: a read of that one would turn a stale write into a deliberate one.
    pub fn files(&self) -> Tree {
        let read = |path: String| {
            let file = self.root.join(&path);
            let runs = file.metadata().unwrap().permissions().mode() & 0o100 != 0;
            (path, (if runs { Mode::Executable } else { Mode::File }, fs::read(file).unwrap()))
        };
        self.names().into_iter().filter(|path| !self.has_in_mind(path)).map(read).collect()
    }

    /// The event for a name that something else gave to a file, or took from it.
    pub fn raise_event(&mut self, path: &str) {
        self.add_event(path, Touch { closed: true, open: false, other: true });
    }

    fn add_event(&mut self, path: &str, touch: Touch) {
        let known = self.events.touched.entry(path.into()).or_default();
        *known = Touch { closed: known.closed || touch.closed, open: touch.open, other: known.other || touch.other };
    }

    /// A later write saves the whole file, with what a run had left in it.
    fn note_change(&mut self, path: &str) {
        self.changed.push(path.to_owned());
        let ledger = &mut *self.shared.ledger.borrow_mut();
        let is_here = |mark: &Mark| ledger.lines[*mark].folder == Some(self.number) || self.inherited.contains(mark);
        ledger.claimed.retain(|mark, claim| !is_here(mark) || Some(&*claim) == self.claim.as_ref());
    }

    fn touch(&mut self, path: &str, touch: Touch) {
        self.note_change(path);
        self.add_event(path, touch);
    }

    fn touch_name(&mut self, path: &str) {
        self.note_change(path);
        self.raise_event(path);
    }

    fn say(&self, what: String) {
        self.shared.say(format!("{}: {what}", self.number));
    }

    fn new_line(&self, path: &str, padding: usize) -> (Mark, Vec<u8>) {
        let mut ledger = self.shared.ledger.borrow_mut();
        let mark = ledger.lines.len();
        ledger.lines.push(Line { folder: Some(self.number), only_file: Some(path.to_owned()) });
        ledger.private.extend(is_private(path).then_some(mark));
        ledger.claimed.extend(self.claim.clone().map(|claim| (mark, claim)));
        self.say(format!("writes mark {mark} in {path}"));
        let padding = ".".repeat(padding + if path == "big.log" { INLINE_SIZE / 2 } else { 0 });
        (mark, format!("mark {mark} {padding}{}\n", if path.ends_with(".bin") { "\0" } else { "" }).into_bytes())
    }

    /// Whether a file can be at `path`.
    pub fn make_room(&mut self, path: &str) -> bool {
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

    /// A file without marks.
    pub fn create(&mut self, path: &str, text: &str) {
        self.say(format!("creates {path}"));
        fs::write(self.root.join(path), text).unwrap();
        self.touch_name(path);
    }

    pub fn append(&mut self, path: &str, padding: usize) -> Mark {
        let (mark, line) = self.new_line(path, padding);
        File::options().create(true).append(true).open(self.root.join(path)).unwrap().write_all(&line).unwrap();
        self.touch(path, Touch { closed: true, ..Touch::default() });
        mark
    }

    pub fn keep_open(&mut self, path: &str) {
        self.close();
        if let Ok(file) = File::options().append(true).open(self.root.join(path)) {
            self.say(format!("opens {path}"));
            self.open = Some((path.to_owned(), file));
        }
    }

    pub fn write_to_open_file(&mut self) {
        let (path, mut file) = self.open.take().unwrap();
        let (mark, line) = self.new_line(&path, 0);
        // The file may have been displaced, and a late write is no run's.
        self.shared.ledger.borrow_mut().claimed.remove(&mark);
        file.write_all(&line).unwrap();
        self.touch(&path, Touch { open: true, ..Touch::default() });
        self.open = Some((path, file));
    }

    pub fn close(&mut self) {
        if let Some((path, _)) = self.open.take() {
            self.say(format!("closes {path}"));
            self.touch(&path, Touch { closed: true, ..Touch::default() });
        }
    }

    pub fn remember(&mut self, path: &str) {
        if let Some(text) = fs::read(self.root.join(path)).ok().filter(|text| !Pointer::is_claimed_by(text)) {
            self.say(format!("reads {path}: {:?}", self.shared.ledger.borrow().marks_in(&text)));
            self.in_mind = Some((path.to_owned(), text));
        }
    }

    pub fn write_back(&mut self, how: &Rewrite) -> Option<Mark> {
        let (path, text) = self.in_mind.take().filter(|(path, _)| self.make_room(path))?;
        self.close();
        let mut lines = Vec::new();
        for (number, line) in text.split_inclusive(|&byte| byte == b'\n').enumerate() {
            if how.without.contains(&number) { self.give_up(line) } else { lines.push(line) }
        }
        let (mark, line) = self.new_line(&path, 0);
        lines.insert(lines.len() - how.lines_after, &line);

        let written_over = self.replace(&path, &lines.concat(), how.by_rename);
        let (mut ledger, after) = (self.shared.ledger.borrow_mut(), self.shared.history.borrow().changes.len());
        let (seen, there) = (ledger.marks_in(&text), ledger.marks_in(&written_over));
        let overwrite = Overwrite { user: self.user.clone(), path, after };
        for unseen in there.iter().filter(|mark| !seen.contains(mark)) {
            ledger.overwritten.entry(*unseen).or_default().push(overwrite.clone());
        }
        for carried in seen.iter().filter(|mark| !there.contains(mark)) {
            ledger.carried.entry(*carried).or_default().push(overwrite.clone());
        }
        Some(mark)
    }

    /// Returns what the file held. It is written to before it is read, so that the sidecar counts no read.
    fn replace(&mut self, path: &str, content: &[u8], by_rename: bool) -> Vec<u8> {
        // Linking is no read, and shows afterwards what a rename put out of reach.
        let (file, aside) = (self.root.join(path), self.root.with_extension("aside"));
        let written_over = if fs::hard_link(&file, &aside).is_err() || by_rename {
            fs::write(aside.with_extension("new"), content)
                .and_then(|()| fs::rename(aside.with_extension("new"), &file))
                .unwrap();
            self.touch_name(path);
            File::options().append(true).open(&aside).and_then(|mut old| old.write_all(b"\n")).ok();
            fs::read(&aside).unwrap_or_default()
        } else {
            File::options().append(true).open(&file).unwrap().write_all(b"\n").unwrap();
            let old = fs::read(&file).unwrap();
            fs::write(&file, content).unwrap();
            self.touch(path, Touch { closed: true, ..Touch::default() });
            old
        };
        fs::remove_file(&aside).ok();
        written_over
    }

    fn give_up(&self, text: &[u8]) {
        let marks = self.shared.ledger.borrow().marks_in(text);
        self.say(format!("removes {marks:?}"));
        self.shared.ledger.borrow_mut().removed.extend(marks);
    }

    pub fn delete(&mut self, path: &str) {
        if let Ok(text) = fs::read(self.root.join(path)) {
            self.say(format!("deletes {path}"));
            self.deleted.insert(path.to_owned());
            self.give_up(&text);
            fs::remove_file(self.root.join(path)).unwrap();
            self.touch_name(path);
        }
    }

    pub fn toggle_run_bit(&mut self, path: &str) {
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

    /// Before the file has moved.
    fn note_move(&self, path: &str, target: &str) {
        let mut ledger = self.shared.ledger.borrow_mut();
        let marks = ledger.marks_in(&fs::read(self.root.join(path)).unwrap());
        let is_over_another = self.root.join(target).is_file() || self.deleted.contains(target);
        ledger.written_again.extend(marks.iter().filter(|_| is_over_another));
        ledger.moved_over.retain(|mark| !marks.contains(mark));
        ledger.moved_over.extend(marks.iter().filter(|_| is_over_another && !self.may_be_rolled_back));
        ledger.note_spread(marks);
    }

    pub fn rename(&mut self, path: &str, target: &str) {
        if target != path && self.root.join(path).is_file() && self.make_room(target) {
            self.say(format!("moves {path} to {target}"));
            fs::read(self.root.join(target)).iter().for_each(|replaced| self.give_up(replaced));
            self.note_move(path, target);
            fs::rename(self.root.join(path), self.root.join(target)).unwrap();
            [path, target].into_iter().for_each(|path| self.touch_name(path));
        }
    }

    /// Only to a name that nothing has.
    pub fn rename_folder(&mut self, folder: &str, target: &str) {
        if self.root.join(folder).is_dir() && !self.root.join(target).exists() && self.make_room(target) {
            self.say(format!("moves the folder {folder} to {target}"));
            for path in names(&self.root, &format!("{folder}/")) {
                let new = format!("{target}{}", &path[folder.len()..]);
                self.note_move(&path, &new);
                self.deleted.insert(path.clone());
                self.changed.extend([path, new]);
            }
            fs::rename(self.root.join(folder), self.root.join(target)).unwrap();
            [folder, target].into_iter().for_each(|path| self.touch_name(path));
        }
    }
}

fn names(root: &Path, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(root.join(folder))
        .unwrap()
        .map(|entry| format!("{folder}{}", entry.unwrap().file_name().display()));
    let sorted: BTreeSet<_> = entries.filter(|path| path != ".ws").collect();
    sorted
        .into_iter()
        .flat_map(|path| if root.join(&path).is_dir() { names(root, &format!("{path}/")) } else { vec![path] })
        .collect()
}
