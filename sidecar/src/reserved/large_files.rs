//! What the guide says of large files, which depends on how the folder was attached.

use ws_shared::settings::exact_size;

/// Whether programs in a folder get content when they open a pointer.
#[derive(Clone, Copy, PartialEq)]
pub enum OnOpen {
    Off,
    /// Those do that someone starts with the library.
    Offered,
    /// The folder's own command or container has the library.
    Given,
}

pub struct LargeFiles {
    pub on_open: OnOpen,
    /// Files below this size come whole, as far as the budget goes.
    pub whole_under: u64,
}

const OFF: &str = "\
- **Large, binary and document files are pointers**: three lines that start with `version https://git-lfs`.
  `wsctl hydrate PATH` puts the real content in place. You can move, copy or delete a pointer like any file.
  Do not load one as data and write it back.";
const OFFERED: &str = "\
- **Before you use large, binary or document files, run `eval \"$(wsctl env)\"` in your shell**, or start each command
  with `wsctl run --`. They then open like any other file, and are downloaded when they are first opened.
  Without that, programs see a *pointer*: three lines that start with `version https://git-lfs`.";
const GIVEN: &str = "\
- **Large, binary and document files open like any other**, and are downloaded when they are first opened. Until then
  each is a *pointer* on disk: three lines that start with `version https://git-lfs`.";
const LIMITS: &str = "
  `grep -r` and `rg` leave pointers out, and say so. Statically linked programs, as most in Go are, see the pointer:
  for those, `wsctl hydrate PATH` puts the real content in place. Do not load a pointer as data and write it back.
  Leave `.ws` out when you archive the whole folder.";

impl LargeFiles {
    pub fn explain(&self) -> String {
        let text = match self.on_open {
            OnOpen::Off => OFF.to_owned(),
            OnOpen::Offered => [OFFERED, LIMITS].concat(),
            OnOpen::Given => [GIVEN, LIMITS].concat(),
        };
        match self.whole_under {
            0 => text,
            size => format!(
                "{text}\n  Those under {} are here whole, as many as the folder's budget allows.",
                exact_size(size)
            ),
        }
    }
}
