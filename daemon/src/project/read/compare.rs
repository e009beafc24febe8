//! What differs between two trees, file by file, and as a patch that `git apply` takes.

use std::collections::HashMap;

use anyhow::Result;
use ws_shared::content::is_binary;
use ws_shared::git::diff::Difference;
use ws_shared::git::{Mode, Objects, Version};
use ws_shared::merge::{MAX_MERGE_BYTES, unified};
use ws_shared::moves;
use ws_shared::path::{WsPath, is_within};
use ws_shared::proto::PathChange;
use ws_shared::rebase::Contents;

use super::files::Preview;

#[derive(Clone)]
pub struct ChangedFile {
    pub change: PathChange,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// Those at or inside `path`, before or after.
pub fn changed_files(objects: &dyn Objects, files: &[Difference], path: &str) -> Vec<ChangedFile> {
    let by_path: HashMap<_, _> = files.iter().map(|file| (file.path.as_str(), file)).collect();
    let wanted = moves::list(objects, files)
        .into_iter()
        .filter(|change| is_within(&change.path, path) || is_within(&change.from, path));
    wanted
        .map(|change| ChangedFile {
            before: by_path[old_path(&change)].before,
            after: by_path[change.path.as_str()].after,
            change,
        })
        .collect()
}

fn old_path(change: &PathChange) -> &str {
    if change.from.is_empty() { &change.path } else { &change.from }
}

impl ChangedFile {
    pub fn has_new_content(&self) -> bool {
        self.before.map(|version| version.id) != self.after.map(|version| version.id)
    }

    /// Before and after. A side without the file is an empty text.
    pub fn previews(&self, objects: &dyn Objects, large: &mut dyn Contents, limit: u64) -> Result<[Preview; 2]> {
        let path = WsPath::new(&self.change.path)?;
        let mut preview = |version: Option<Version>| {
            version.map_or(Ok(Preview { size: 0, text: Some(Vec::new()) }), |version| {
                Preview::of(objects, large, &path, version, limit)
            })
        };
        Ok([preview(self.before)?, preview(self.after)?])
    }

    pub fn patch(&self, objects: &dyn Objects, large: &mut dyn Contents) -> Result<Vec<u8>> {
        if let (Some(before), Some(after)) = (self.before, self.after)
            && before.is_link() != after.is_link()
        {
            let [removal, addition] = [(self.before, None), (None, self.after)].map(|(before, after)| Self {
                change: self.change.clone(),
                before,
                after,
            });
            return Ok([removal.patch(objects, large)?, addition.patch(objects, large)?].concat());
        }
        let mut header = self.header();
        if !self.has_new_content() {
            return Ok(header.into());
        }
        let side =
            |version: Option<Version>, prefix, path| version.map_or("/dev/null".into(), |_| quoted(prefix, path));
        let (old_name, new_name) =
            (side(self.before, "a/", old_path(&self.change)), side(self.after, "b/", &self.change.path));
        let [old, new] = self.previews(objects, large, MAX_MERGE_BYTES)?;
        let Some((old, new)) =
            old.whole_text().zip(new.whole_text()).filter(|(old, new)| !is_binary(old) && !is_binary(new))
        else {
            return Ok(format!("{header}Binary files {old_name} and {new_name} differ\n").into());
        };
        let hunks = unified::format(old, new);
        if hunks == unified::NOT_SHOWN.as_bytes() {
            // At this line `git apply` stops with an error, where it would pass over any other.
            header += &format!("Files {old_name} and {new_name} differ\n");
        } else if !hunks.is_empty() {
            header += &format!("--- {old_name}\n+++ {new_name}\n");
        }
        Ok([header.into(), hunks].concat())
    }

    fn header(&self) -> String {
        let (old, new) = (old_path(&self.change), &self.change.path);
        let mode = |version: Version| match version.mode {
            Mode::File => "100644",
            Mode::Executable => "100755",
            Mode::Link => "120000",
        };
        let modes = match (self.before.map(mode), self.after.map(mode)) {
            (None, Some(new)) => format!("new file mode {new}\n"),
            (Some(old), None) => format!("deleted file mode {old}\n"),
            (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
            _ => String::new(),
        };
        let rename = if old == new {
            String::new()
        } else {
            let similarity = if self.has_new_content() { "" } else { "similarity index 100%\n" };
            format!("{similarity}rename from {}\nrename to {}\n", quoted("", old), quoted("", new))
        };
        format!("diff --git {} {}\n{modes}{rename}", quoted("a/", old), quoted("b/", new))
    }
}

fn quoted(prefix: &str, path: &str) -> String {
    let is_special = |c: char| c.is_ascii_control() || "\"\\".contains(c);
    if !path.contains(|c| is_special(c) || c == ' ') {
        return format!("{prefix}{path}");
    }
    let escaped: String =
        path.chars().map(|c| if is_special(c) { format!("\\{:03o}", c as u32) } else { c.into() }).collect();
    format!("\"{prefix}{escaped}\"")
}
