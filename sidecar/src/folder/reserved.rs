//! The sidecar's own files in `_workspace`. Paths are from the folder's root.

use std::fs::File;
use std::io::{self, Read, Write};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use tempfile::NamedTempFile;
use ws_shared::path::RESERVED_FOLDER;

use super::{Folder, Parent, Slot, Staged, Stamp, Stat, linux, open_in, or_absent};

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The first hides the folder from Git. It would hide it from ripgrep too, which gives the second the last word.
const RULES: [(&str, &str); 2] = [(".gitignore", "*\n"), (".ignore", "!*\n")];

impl Folder {
    /// Made if it is missing.
    fn reserved_folder(&self) -> io::Result<Parent<'_>> {
        let folder = self.walk(RESERVED_FOLDER, true)?;
        for (name, rules) in RULES {
            let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
            match rustix::fs::openat(&folder, name, flags, Mode::from_raw_mode(0o644)) {
                Err(Errno::EXIST) => {}
                file => File::from(file?).write_all(rules.as_bytes())?,
            }
        }
        Ok(folder)
    }

    /// Writes files of `_workspace`, given by name and text, unless they are already so. One that does not open with
    /// `mark` is someone's own, and is set aside.
    pub fn write_reserved(&self, mark: &str, files: &[(&str, String)]) -> io::Result<()> {
        const DRAFT: Slot = 0;
        let parent = self.reserved_folder()?;
        for (name, text) in files {
            let text = format!("{mark}{text}");
            if let Ok(file) = open_in(&parent, name) {
                let mut old = Vec::with_capacity(text.len() + 1);
                file.take(text.len() as u64 + 1).read_to_end(&mut old)?;
                if old == text.as_bytes() {
                    continue;
                } else if !old.is_empty() && !old.starts_with(mark.as_bytes()) {
                    linux::rename_new(&parent, name, &parent, &format!("{name}.set-aside-{}", ws_shared::time::now()))?;
                }
            }
            self.clear_slot(DRAFT);
            self.stage_file(DRAFT, Staged::Copy(&mut text.as_bytes()), false, None)?;
            rustix::fs::renameat(&self.swap, DRAFT.to_string(), &parent, *name)?;
        }
        Ok(())
    }

    pub fn open_reserved(&self, path: &str) -> io::Result<File> {
        let (folder, name) = split(path);
        open_in(self.walk(folder, false)?, name)
    }

    pub fn reserved_stamp(&self, path: &str) -> Option<Stamp> {
        let (folder, name) = split(path);
        Some(self.stat_name(folder, name.as_bytes()).ok()??.stamp_across_rename())
    }

    /// The draft is inside `.ws`.
    pub fn place_reserved(&self, path: &str, draft: NamedTempFile) -> io::Result<Stamp> {
        let ((folder, name), stamp) = (split(path), self.seal(draft.as_file())?);
        self.reserved_folder()?;
        rustix::fs::renameat(rustix::fs::CWD, draft.path(), self.walk(folder, true)?, name)?;
        Ok(stamp)
    }

    /// With an exact time, which no later write repeats.
    fn seal(&self, draft: &File) -> io::Result<Stamp> {
        draft.set_modified(std::time::SystemTime::now())?;
        self.sharing.apply(draft, false, None)?;
        Ok(Stat::of(draft)?.stamp_across_rename())
    }

    /// Also removes the folders that this leaves empty.
    pub fn remove_reserved(&self, path: &str) -> io::Result<()> {
        let remove = |path, flags| {
            let (folder, name) = split(path);
            Ok(rustix::fs::unlinkat(self.walk(folder, false)?, name, flags)?)
        };
        or_absent(remove(path, AtFlags::empty()))?;
        let mut folder = split(path).0;
        while folder.contains('/') && remove(folder, AtFlags::REMOVEDIR).is_ok() {
            folder = split(folder).0;
        }
        Ok(())
    }
}
