//! Which paths a token may change: its own `paths`, and the project's `protect`. Neither limits reading.

use globset::{GlobBuilder, GlobSet};

use crate::git::diff::Difference;
use crate::git::{Kind, ObjectId, Objects, Result, Version};
use crate::path::WsPath;
use crate::problem::Problem;
use crate::proto::Violation;
use crate::settings::Settings;
use crate::{attributes, conflict, moves};

/// A token's go into each of its tickets, which must fit a header.
const MAX_GLOBS: usize = 100;
const MAX_BYTES: usize = 2048;
/// The names of the two rules in a violation.
pub const PATH: &str = "path";
pub const PROTECT: &str = "protect";

/// Globs from the project's root, in which case counts. One that matches a folder covers its files.
#[derive(Clone, Debug, Default)]
pub struct RootGlobs {
    given: Vec<String>,
    set: GlobSet,
}

impl RootGlobs {
    pub fn new(patterns: &[String]) -> std::result::Result<Self, Problem> {
        let hint = "write it from the project's root, as in 'out/**', 'plan.md' or '**/*.csv'";
        if patterns.len() > MAX_GLOBS || patterns.iter().map(String::len).sum::<usize>() > MAX_BYTES {
            let message = format!("there may be at most {MAX_GLOBS} globs, of {MAX_BYTES} bytes together");
            return Err(Problem::invalid(message, "name the folders around them"));
        }
        let mut set = GlobSet::builder();
        for pattern in patterns {
            let wrong = |why: &dyn std::fmt::Display| {
                Problem::invalid(format!("'{pattern}' is not a glob of paths: {why}"), hint)
            };
            let plain = pattern.trim_start_matches("./").trim_matches('/');
            if plain.starts_with('!') || plain.split('/').any(|name| matches!(name, "" | "." | "..")) {
                return Err(wrong(&"it starts with '!', or has an empty part, '.' or '..'"));
            }
            set.add(GlobBuilder::new(plain).literal_separator(true).build().map_err(|error| wrong(error.kind()))?);
        }
        Ok(Self {
            given: patterns.to_vec(),
            set: set.build().map_err(|error| Problem::invalid(error.to_string(), hint))?,
        })
    }

    /// A conflict copy counts as its original too.
    pub fn cover(&self, path: &WsPath) -> bool {
        let matches = |path: &str| {
            path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]).any(|part| self.set.is_match(part))
        };
        !self.given.is_empty() && conflict::lineage(path.as_str()).any(|path| matches(&path))
    }
}

#[derive(Clone, Debug, Default)]
pub struct PathRules {
    /// None means all.
    allowed: RootGlobs,
    protected: RootGlobs,
}

impl PathRules {
    /// `paths` are the token's.
    pub fn new(paths: &[String], is_admin: bool, settings: &Settings) -> std::result::Result<Self, Problem> {
        Ok(Self {
            allowed: RootGlobs::new(paths)?,
            protected: RootGlobs::new(if is_admin { &[] } else { &settings.protect })?,
        })
    }

    fn forbid(&self, path: &WsPath) -> Option<Violation> {
        let next = "copy out what you need, and undo it with `wsctl discard` or Git";
        if self.protected.cover(path) {
            let reason = format!("it is protected: only an admin may change {}", self.protected.given.join(", "));
            return Some(Violation::new(path, PROTECT, reason, format!("{next}; or ask an admin")));
        }
        (!self.allowed.given.is_empty() && !self.allowed.cover(path)).then(|| {
            let reason = format!("this token may change only {}", self.allowed.given.join(", "));
            Violation::new(path, PATH, reason, format!("{next}; or get a token with a --path for it"))
        })
    }

    /// `files` led to `tree`.
    pub fn check(&self, objects: &dyn Objects, tree: ObjectId, files: &[Difference]) -> Result<Vec<Violation>> {
        let attributes =
            files.iter().find(|file| file.path.as_str() == attributes::FILE && self.forbid(&file.path).is_some());
        let excused = match attributes {
            Some(file) if self.only_follows_own_files(objects, tree, file, files)? => Some(&file.path),
            _ => None,
        };
        Ok(refuse_both_ends(objects, files, |file| self.forbid(&file.path).filter(|_| Some(&file.path) != excused)))
    }

    /// Whoever may save a large file must be able to list it in the block of the top `.gitattributes`.
    fn only_follows_own_files(
        &self,
        objects: &dyn Objects,
        tree: ObjectId,
        file: &Difference,
        files: &[Difference],
    ) -> Result<bool> {
        let split = |version: Option<Version>| -> Result<_> {
            let text = version.map(|version| objects.read(Kind::Blob, version.id)).transpose()?;
            Ok(attributes::split(&text.unwrap_or_default()))
        };
        let ((old_lines, old), (new_lines, new)) = (split(file.before)?, split(file.after)?);
        let has_same_mode = file.before.zip(file.after).is_none_or(|(before, after)| before.mode == after.mode);
        Ok(has_same_mode
            && old_lines.trim_ascii_end() == new_lines.trim_ascii_end()
            && old != new
            && new.spares_others(&old, objects, tree, files, |path| self.forbid(path).is_none())?)
    }
}

/// What `forbid` finds, and the other end of each move among that. Half of a move would lose the file, or double it.
pub fn refuse_both_ends(
    objects: &dyn Objects,
    files: &[Difference],
    forbid: impl Fn(&Difference) -> Option<Violation>,
) -> Vec<Violation> {
    let mut verdicts: Vec<_> = files.iter().map(forbid).collect();
    if verdicts.iter().any(Option::is_some) && verdicts.iter().any(Option::is_none) {
        for (one, other) in moves::between(objects, files).into_iter().flat_map(|(from, to)| [(from, to), (to, from)]) {
            if let (Some(cause), None) = (&verdicts[one], &verdicts[other]) {
                let reason =
                    format!("it is one end of a move, and the other, {}, is refused: {}", cause.path, cause.reason);
                verdicts[other] =
                    Some(Violation::new(&files[other].path, &cause.rule, reason, "move it back, or copy it instead"));
            }
        }
    }
    verdicts.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_are_anchored_and_case_sensitive_and_cover_copies() {
        let settings = Settings { protect: vec!["out/final".into()], ..Settings::default() };
        let paths = ["out/**".into(), "*.md".into()];
        for (path, rule) in [
            ("out/a/b.txt", None),
            ("plan.md", None),
            ("plan.conflict-ana-3.md", None),
            ("docs/plan.md", Some("path")),
            ("PLAN.MD", Some("path")),
            ("deep/out/a", Some("path")),
            ("out/final/a", Some("protect")),
            ("out/final.conflict-ana-3", Some("protect")),
        ] {
            let found = PathRules::new(&paths, false, &settings).unwrap().forbid(&WsPath::new(path).unwrap());
            assert_eq!(found.map(|violation| violation.rule).as_deref(), rule, "{path}");
        }
        assert!(
            ["", "/", ".", "../a", "a//b", "!a", "a[", "{a"]
                .iter()
                .all(|bad| RootGlobs::new(&[bad.to_string()]).is_err())
        );
    }
}
