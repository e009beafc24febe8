//! Paths inside a project. A `WsPath` cannot leave its folder, and Git accepts it.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub const STATE_FOLDER: &str = ".ws";
pub const RESERVED_FOLDER: &str = "_workspace";
pub const IGNORE_FILES: [&str; 2] = [".gitignore", ".wsignore"];
pub const MAX_PATH_BYTES: usize = 1024;
pub const MAX_NAME_BYTES: usize = 255;
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("its name is not UTF-8")]
    NotUtf8,
    #[error("its path has an empty part, '.', '..' or a NUL")]
    Escapes,
    #[error("its path is over {MAX_PATH_BYTES} bytes, or a name in it is over {MAX_NAME_BYTES}")]
    TooLong,
    #[error("it is more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("Git refuses its name, which some systems read as .git")]
    GitName,
    #[error("the names .ws, _workspace and .lfsconfig are reserved")]
    Reserved,
}

impl PathError {
    pub fn hint(self) -> &'static str {
        match self {
            Self::TooLong | Self::TooDeep => "move it higher up, or shorten its name",
            _ => "rename it or remove it",
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct WsPath(Arc<str>);

impl WsPath {
    pub fn new(path: &str) -> Result<Self, PathError> {
        path.split('/').try_for_each(check_name)?;
        Self::from_checked_names(path)
    }

    /// `name` inside `folder`, which is the project's root if none.
    pub fn child(folder: Option<&Self>, name: &[u8]) -> Result<Self, PathError> {
        let name = str::from_utf8(name).map_err(|_| PathError::NotUtf8)?;
        check_name(name)?;
        match folder {
            Some(folder) => Self::from_checked_names(&format!("{folder}/{name}")),
            None => Self::from_checked_names(name),
        }
    }

    fn from_checked_names(path: &str) -> Result<Self, PathError> {
        if path.len() > MAX_PATH_BYTES {
            Err(PathError::TooLong)
        } else if path.split('/').count() > MAX_DEPTH {
            Err(PathError::TooDeep)
        } else if matches!(path.split('/').next(), Some(RESERVED_FOLDER | ".lfsconfig")) {
            Err(PathError::Reserved)
        } else {
            Ok(Self(path.into()))
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The folder (empty at the root) and the name.
    pub fn split(&self) -> (&str, &str) {
        self.0.rsplit_once('/').unwrap_or(("", &self.0))
    }

    pub fn name(&self) -> &str {
        self.split().1
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.rsplit_once('/').map(|(folder, _)| Self(folder.into()))
    }

    /// The folders that lead here, outermost first.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.match_indices('/').map(|(end, _)| &self.0[..end])
    }

    pub fn extension(&self) -> Option<&str> {
        self.name().rsplit_once('.').map(|(_, extension)| extension)
    }

    pub fn has_extension_among(&self, known: &[&str]) -> bool {
        self.extension().is_some_and(|extension| known.iter().any(|one| one.eq_ignore_ascii_case(extension)))
    }
}

/// Whether `path` is `folder` or lies in it. The empty folder is the root.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The entries strictly inside `folder`, without visiting the others.
pub fn inside<'a, K: Borrow<str> + Ord, V>(
    map: &'a BTreeMap<K, V>,
    folder: &str,
) -> std::collections::btree_map::Range<'a, K, V> {
    if folder.is_empty() {
        return map.range::<str, _>(..);
    }
    // '0' is the character after '/'.
    let (first, end) = (format!("{folder}/"), format!("{folder}0"));
    map.range::<str, _>((Bound::Included(first.as_str()), Bound::Excluded(end.as_str())))
}

fn check_name(name: &str) -> Result<(), PathError> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
        Err(PathError::Escapes)
    } else if name.len() > MAX_NAME_BYTES {
        Err(PathError::TooLong)
    } else if is_alias(name, ".git", &["git~1"]) {
        Err(PathError::GitName)
    } else if name == STATE_FOLDER {
        Err(PathError::Reserved)
    } else {
        Ok(())
    }
}

/// Whether HFS+ or NTFS would take `name` for `special`, as Git's fsck judges it.
pub(crate) fn is_alias(name: &str, special: &str, short_names: &[&str]) -> bool {
    let starts_like = |alias: &&str| name.get(..1).is_none_or(|first| first.eq_ignore_ascii_case(&alias[..1]));
    if !short_names.iter().chain([&special]).any(starts_like) && !name.contains('\\') {
        return false;
    }
    let hfs_skips = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let on_hfs = name.chars().filter(|c| !hfs_skips(c)).map(|c| c.to_ascii_lowercase()).eq(special.chars());
    on_hfs
        || name.split('\\').any(|part| {
            let file = part.split_once(':').map_or(part, |(file, _stream)| file).trim_end_matches(['.', ' ']);
            short_names.iter().chain([&special]).any(|alias| alias.eq_ignore_ascii_case(file))
        })
}

impl TryFrom<String> for WsPath {
    type Error = PathError;

    fn try_from(path: String) -> Result<Self, PathError> {
        Self::new(&path)
    }
}

impl std::str::FromStr for WsPath {
    type Err = PathError;

    fn from_str(path: &str) -> Result<Self, PathError> {
        Self::new(path)
    }
}

impl Borrow<str> for WsPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for WsPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for WsPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
