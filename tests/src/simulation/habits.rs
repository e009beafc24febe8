//! What an agent does next, by chance.

use super::agent::{Agent, FILE_SIZE, INLINE_SIZE, Rewrite};
use super::ignoring::{KEPT, is_off_limits};

/// `d` and `e` are files for some and folders for others.
const NAMES: [&str; 13] = [
    "a.log",
    "a.log",
    "b.md",
    "c.rs",
    "big.log",
    "data.bin",
    "d",
    "d/x.md",
    "d/e",
    "d/e/y.log",
    "f/a.log",
    "f/b.md",
    "f/s/c.rs",
];
const FOLDERS: [&str; 4] = ["d", "f", "g", "h/f"];

impl Agent {
    pub fn act(&mut self) {
        let existing: Vec<_> = self.names().into_iter().filter(|name| !is_off_limits(name)).collect();
        let path = if !existing.is_empty() && self.shared.chance(55) {
            self.shared.pick(&existing).clone()
        } else {
            self.any_name().to_owned()
        };
        match self.shared.below(10) {
            0 | 1 if self.open.is_some() => {
                self.write_to_open_file();
                if self.shared.chance(50) {
                    self.close();
                }
            }
            2 | 3 if self.in_mind.is_some() => self.write_back_somehow(),
            4 if self.shared.chance(60) => {
                self.put_everything_down();
                let [from, to] = [(); 2].map(|()| *self.shared.pick(&FOLDERS));
                self.rename_folder(from, to);
            }
            _ => self.act_on(&path),
        }
    }

    pub fn act_on(&mut self, path: &str) {
        if self.has_in_mind(path) {
            return self.write_back_somehow();
        } else if is_off_limits(path) || path == KEPT && !self.root.join(path).exists() || !self.make_room(path) {
            return;
        }
        // Under another name, or once it was deleted, the rules would cover it.
        let choice = self.shared.below(if path == KEPT { 17 } else { 21 });
        if matches!(choice, 10..=15 | 17..) {
            self.put_everything_down();
        }
        match choice {
            0..7 => _ = self.append(path, 0),
            7 => _ = self.append(path, if path != KEPT && self.shared.chance(25) { FILE_SIZE } else { INLINE_SIZE }),
            8 | 9 => self.keep_open(path),
            10..14 => {
                self.remember(path);
                self.write_back_somehow();
            }
            14 | 15 => self.remember(path),
            16 => self.toggle_run_bit(path),
            17 => self.delete(path),
            18 => {
                let target = self.any_name();
                self.rename(path, target);
                if self.root.join(target).is_file() {
                    self.append(target, 0);
                }
            }
            _ => self.rename(path, self.any_name()),
        }
    }

    pub fn put_everything_down(&mut self) {
        self.write_back_somehow();
        self.close();
    }

    fn any_name(&self) -> &'static str {
        NAMES[self.shared.below(NAMES.len())]
    }

    fn write_back_somehow(&mut self) {
        let Some((_, text)) = &self.in_mind else { return };
        let (shared, lines) = (&self.shared, text.split_inclusive(|&byte| byte == b'\n').count());
        let without = Vec::from_iter((lines > 0 && shared.chance(40)).then(|| shared.below(lines)));
        let lines_after = shared.below(lines - without.len() + 1);
        self.write_back(&Rewrite { without, lines_after, by_rename: shared.chance(50) });
    }
}
