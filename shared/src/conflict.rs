//! The names of conflict copies: `NAME.conflict-AUTHOR-N.EXT`.

use std::borrow::Cow;

use crate::path::{MAX_NAME_BYTES, MAX_PATH_BYTES, PathError, WsPath};
use crate::text::truncate;

const MARK: &str = ".conflict-";

/// Renames the last part of `clash`, which is `path` or a folder on the way to it. `attempt` counts names already taken.
pub fn copy_of(path: &WsPath, clash: &str, author: &str, change: u64, attempt: u32) -> Result<WsPath, PathError> {
    let (folder, name) = clash.split_at(clash.rfind('/').map_or(0, |slash| slash + 1));
    let inside = &path.as_str()[clash.len()..];
    let (stem, extension) = match name.rfind('.') {
        Some(dot) if dot > 0 && name.len() - dot <= 16 => name.split_at(dot),
        _ => (name, ""),
    };
    let author: String =
        author.chars().map(|c| if c.is_alphanumeric() || "._-@".contains(c) { c } else { '_' }).collect();
    let again = if attempt == 0 { String::new() } else { format!("-{}", attempt + 1) };
    let suffix = format!("{MARK}{}-{change}{again}{extension}", truncate(&author, 64));
    let room = MAX_NAME_BYTES.min(MAX_PATH_BYTES - folder.len() - inside.len()).saturating_sub(suffix.len());
    WsPath::new(&format!("{folder}{}{suffix}{inside}", truncate(stem, room)))
}

/// The path itself, then its original if it is a conflict copy, and so on.
pub fn lineage(path: &str) -> impl Iterator<Item = Cow<'_, str>> {
    std::iter::successors(Some(Cow::Borrowed(path)), |path| original_of(path).map(Cow::Owned))
}

/// The path that a conflict copy stands beside, or none if this is no such copy.
pub fn original_of(copy: &str) -> Option<String> {
    let start = copy.rfind(MARK)?;
    let end = copy[start..].find('/').map_or(copy.len(), |slash| start + slash);
    let tail = &copy[start + MARK.len()..end];
    let is_label = |label: &str| {
        label.rsplit_once('-').is_some_and(|(author, number)| !author.is_empty() && number.parse::<u64>().is_ok())
    };
    let label_end = tail.rfind('.').filter(|dot| is_label(&tail[..*dot])).or(is_label(tail).then_some(tail.len()))?;
    Some([&copy[..start], &tail[label_end..], &copy[end..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_names_its_original() {
        for (path, clash, author, copy) in [
            ("d/a.md", "d/a.md", "ana", "d/a.conflict-ana-41.md"),
            ("Makefile", "Makefile", "ana@x.org", "Makefile.conflict-ana@x.org-41"),
            (".profile", ".profile", "a/b c", ".profile.conflict-a_b_c-41"),
            ("x/y/z.txt", "x", "ana", "x.conflict-ana-41/y/z.txt"),
        ] {
            assert_eq!(copy_of(&path.parse().unwrap(), clash, author, 41, 0).unwrap().as_str(), copy);
            assert_eq!(original_of(copy).as_deref(), Some(path));
        }
        assert_eq!(original_of("on.conflict-resolution.md"), None);
    }

    #[test]
    fn a_long_name_is_shortened_to_fit() {
        let path = "é".repeat(126) + ".md";
        let copy = copy_of(&path.parse().unwrap(), &path, "ana", 7, 1).unwrap();
        assert!(copy.as_str().ends_with("é.conflict-ana-7-2.md") && copy.as_str().len() <= MAX_NAME_BYTES);
    }
}
