//! The block in the top `.gitattributes` that tells stock git-lfs which paths are pointers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use globset::{GlobBuilder, GlobSet};

use crate::content::is_lfs_type;
use crate::git::diff::{Difference, walk_files};
use crate::git::{ObjectId, Objects, Result, Version};
use crate::path::WsPath;

pub const FILE: &str = ".gitattributes";
const BEGIN: &str = "# BEGIN Workspaces: the files that are in Git LFS. Edits inside this block are not kept.";
const END: &str = "# END Workspaces";
const IN_LFS: &str = " filter=lfs diff=lfs merge=lfs -text";
const NOT_IN_LFS: &str = " !filter !diff !merge !text";
/// From this many single paths on, an unknown extension may get a rule of its own.
const MANY_PATHS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    extensions: BTreeSet<String>,
    paths: BTreeSet<String>,
    /// Inline files that a rule for their extension, or one of the users' own, would match.
    exceptions: BTreeSet<String>,
    /// Whoever updates it sees only some of the files, and so must leave the rules for extensions as they are.
    is_for_part: bool,
}

/// What users sent to LFS themselves, with `git lfs track`. A small text file that a sidecar saves there is inline all the same.
pub struct OwnRules {
    patterns: GlobSet,
    are_new: bool,
}

impl OwnRules {
    pub fn in_lines(own: &[u8], are_new: bool) -> Self {
        let mut patterns = GlobSet::builder();
        for line in String::from_utf8_lossy(own).lines() {
            let mut words = line.split_ascii_whitespace();
            let Some(pattern) =
                words.next().filter(|first| !first.starts_with('#') && words.any(|word| word == "filter=lfs"))
            else {
                continue;
            };
            let pattern = pattern.replace("[[:space:]]", "?");
            let anchored = if pattern.contains('/') {
                pattern.trim_start_matches('/').to_owned()
            } else {
                format!("**/{pattern}")
            };
            GlobBuilder::new(&anchored).literal_separator(true).build().map(|glob| patterns.add(glob)).ok();
        }
        Self { patterns: patterns.build().unwrap_or_default(), are_new }
    }
}

/// Parts a file into its users' lines and the block.
pub fn split(file: &[u8]) -> (Vec<u8>, Block) {
    let (mut own, mut block, mut is_inside) = (Vec::new(), Block::default(), false);
    for line in file.split_inclusive(|&byte| byte == b'\n') {
        let text = str::from_utf8(line.trim_ascii_end()).unwrap_or_default();
        match (is_inside, text.strip_suffix(IN_LFS), text.strip_suffix(NOT_IN_LFS)) {
            _ if text == BEGIN || text == END => is_inside = text == BEGIN,
            (true, Some(pattern), _) => {
                match pattern.strip_prefix("*.") {
                    Some(extension) => block.extensions.insert(extension.to_owned()),
                    None => block.paths.insert(pattern.to_owned()),
                };
            }
            (true, _, Some(pattern)) => {
                block.exceptions.insert(pattern.to_owned());
            }
            _ => own.extend_from_slice(line),
        }
    }
    (own, block)
}

impl Block {
    pub fn is_empty(&self) -> bool {
        self.extensions.is_empty() && self.paths.is_empty() && self.exceptions.is_empty()
    }

    pub fn for_part(self, is_for_part: bool) -> Self {
        Self { is_for_part, ..self }
    }

    /// The block goes last, where its lines win.
    pub fn after(&self, mut own: Vec<u8>) -> Vec<u8> {
        if self.is_empty() {
            return own;
        }
        if own.last().is_some_and(|&byte| byte != b'\n') {
            own.push(b'\n');
        }
        let mut text = format!("{BEGIN}\n");
        text.extend(self.extensions.iter().map(|extension| format!("*.{extension}{IN_LFS}\n")));
        text.extend(self.paths.iter().map(|pattern| format!("{pattern}{IN_LFS}\n")));
        text.extend(self.exceptions.iter().map(|pattern| format!("{pattern}{NOT_IN_LFS}\n")));
        [own, format!("{text}{END}\n").into_bytes()].concat()
    }

    /// Follows `changes`, which led to `tree`. It walks the tree only when a rule for many files may come or go.
    pub fn update(
        &mut self,
        objects: &dyn Objects,
        tree: ObjectId,
        changes: &[Difference],
        own: &OwnRules,
    ) -> Result<()> {
        let extensions = self.extensions.clone();
        self.follow(objects, tree, changes)?;
        let mut except = |path: &WsPath, version| -> Result<()> {
            let by_extension = path.extension().is_some_and(|extension| self.extensions.contains(extension));
            if (by_extension || own.patterns.is_match(path.as_str()))
                && needs_exception(version)
                && objects.pointer(version)?.is_none()
            {
                self.exceptions.insert(pattern_for(path));
            }
            Ok(())
        };
        if own.patterns.is_empty() {
            Ok(())
        } else if own.are_new || extensions != self.extensions {
            walk_files(objects, None, tree, &mut |path, version| except(&path, version).map(ControlFlow::Continue))
                .map(drop)
        } else {
            changes.iter().try_for_each(|change| change.after.map_or(Ok(()), |version| except(&change.path, version)))
        }
    }

    fn follow(&mut self, objects: &dyn Objects, tree: ObjectId, changes: &[Difference]) -> Result<()> {
        let is_lfs = |version: Option<Version>| -> Result<bool> {
            Ok(version.map(|version| objects.pointer(version)).transpose()?.flatten().is_some())
        };
        let (mut shrunk, mut grown) = (BTreeSet::new(), BTreeMap::new());
        for Difference { path, before, after } in changes {
            let (pattern, is_now_lfs) = (pattern_for(path), is_lfs(*after)?);
            let was_listed = self.paths.remove(&pattern);
            self.exceptions.remove(&pattern);
            let extension = path.extension().filter(|extension| is_plain(extension));
            match extension.filter(|extension| self.extensions.contains(*extension)) {
                Some(_) if is_now_lfs => {}
                Some(extension) => {
                    self.exceptions.extend(after.is_some_and(needs_exception).then_some(pattern));
                    shrunk.extend(is_lfs(*before)?.then_some(extension));
                }
                None if is_now_lfs => {
                    self.paths.insert(pattern);
                    grown.extend(extension.filter(|_| !was_listed).map(|extension| (extension, is_lfs_type(path))));
                }
                None => {}
            }
        }
        if self.is_for_part {
            return Ok(());
        }
        shrunk.into_iter().try_for_each(|extension| self.drop_if_unused(objects, tree, extension))?;
        grown.into_iter().try_for_each(|(extension, is_known)| self.add_if_shorter(objects, tree, extension, is_known))
    }

    fn drop_if_unused(&mut self, objects: &dyn Objects, tree: ObjectId, extension: &str) -> Result<()> {
        let search = walk_files(objects, None, tree, &mut |path, version| {
            let is_used = path.extension() == Some(extension) && objects.pointer(version)?.is_some();
            Ok(if is_used { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        if search.is_continue() {
            self.extensions.remove(extension);
            self.exceptions.retain(|pattern| !has_extension(pattern, extension));
        }
        Ok(())
    }

    fn add_if_shorter(&mut self, objects: &dyn Objects, tree: ObjectId, extension: &str, is_known: bool) -> Result<()> {
        let listed = self.paths.iter().filter(|pattern| has_extension(pattern, extension)).count();
        if !is_known && listed < MANY_PATHS {
            return Ok(());
        }
        let mut exceptions = Vec::new();
        let search = walk_files(objects, None, tree, &mut |path, version| {
            if path.extension() == Some(extension) && needs_exception(version) && objects.pointer(version)?.is_none() {
                exceptions.push(pattern_for(&path));
            }
            Ok(if is_known || exceptions.len() < listed { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if search.is_continue() {
            self.paths.retain(|pattern| !has_extension(pattern, extension));
            self.extensions.insert(extension.to_owned());
            self.exceptions.extend(exceptions);
        }
        Ok(())
    }
}

impl Block {
    /// Whether this block, in place of `old`, tells git-lfs nothing wrong of the files that are not one's own.
    /// `changes` led to `tree`. It walks the tree only if a line about another file differs.
    pub fn spares_others(
        &self,
        old: &Self,
        objects: &dyn Objects,
        tree: ObjectId,
        changes: &[Difference],
        is_own: impl Fn(&WsPath) -> bool,
    ) -> Result<bool> {
        let changed: BTreeSet<_> = changes.iter().map(|change| pattern_for(&change.path)).collect();
        let mut differing = (&self.paths ^ &old.paths).into_iter().chain(&self.exceptions ^ &old.exceptions);
        if self.extensions == old.extensions && differing.all(|pattern| changed.contains(&pattern)) {
            return Ok(true);
        }
        // A line that names no file could be a glob that matches any.
        let mut added: BTreeSet<_> =
            self.paths.difference(&old.paths).chain(self.exceptions.difference(&old.exceptions)).collect();
        let search = walk_files(objects, None, tree, &mut |path, version| {
            let pattern = pattern_for(&path);
            let (is_added, says_lfs) = (added.remove(&pattern), self.says_lfs(&path, &pattern));
            let is_new = is_added || says_lfs != old.says_lfs(&path, &pattern);
            let misleads =
                is_new && needs_exception(version) && !is_own(&path) && says_lfs != objects.pointer(version)?.is_some();
            Ok(if misleads { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(search.is_continue()
            && added.is_empty()
            && self.extensions.difference(&old.extensions).all(|new| is_plain(new)))
    }

    fn says_lfs(&self, path: &WsPath, pattern: &str) -> bool {
        let by_extension = path.extension().is_some_and(|extension| self.extensions.contains(extension));
        (by_extension || self.paths.contains(pattern)) && !self.exceptions.contains(pattern)
    }
}

/// git-lfs leaves links and empty files alone.
fn needs_exception(inline: Version) -> bool {
    !inline.is_link() && inline.id != ObjectId::EMPTY_BLOB
}

fn is_plain(extension: &str) -> bool {
    !extension.is_empty() && extension.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn has_extension(pattern: &str, extension: &str) -> bool {
    pattern.trim_end_matches('"').strip_suffix(extension).is_some_and(|rest| rest.ends_with('.'))
}

fn pattern_for(path: &WsPath) -> String {
    let (is_blank, is_special) = (|c| " \t\r\n".contains(c), |c| "\\*?[]#".contains(c));
    let mut pattern = String::from("/");
    for c in path.as_str().chars() {
        pattern.extend(is_special(c).then_some('\\').into_iter().chain([c]));
    }
    // Quoted, because `[[:space:]]` would match a name with a tab in that place too.
    if pattern.contains(is_blank) {
        let escapes = [("\\", "\\\\"), ("\"", "\\\""), ("\t", "\\t"), ("\r", "\\r"), ("\n", "\\n")];
        pattern =
            format!("\"{}\"", escapes.into_iter().fold(pattern, |text, (raw, escaped)| text.replace(raw, escaped)));
    }
    // Git refuses long lines, and a wildcard takes one byte.
    if pattern.len() > 2000 {
        format!("/{}", path.as_str().replace(|c| is_blank(c) || is_special(c), "?"))
    } else {
        pattern
    }
}
