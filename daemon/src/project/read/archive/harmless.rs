//! Keeping an archive from unpacking outside its folder, on any system.

/// Windows reads a backslash as a slash, and a leading `C:` as a drive. None if the name can stay.
pub fn name(name: &str) -> Option<String> {
    let climbs = name.split(['/', '\\']).any(|part| part.trim_end_matches(' ') == "..");
    let is_rooted = name.starts_with('\\') || name.as_bytes().get(1) == Some(&b':');
    (climbs || is_rooted)
        .then(|| name.replace('%', "%25").replace('\\', "%5C").replace(':', "%3A").replace(".. ", "..%20"))
}

/// Whether the link `name` leads to a place in the archive. A `..` after a name could be passing through another link.
pub fn is_link_inside(name: &str, target: &str) -> bool {
    let mut parts = target.split('/').filter(|part| !matches!(*part, "" | ".")).peekable();
    let climbs = std::iter::from_fn(|| parts.next_if_eq(&"..")).count();
    !target.starts_with('/') && climbs <= name.matches('/').count() && parts.all(|part| self::name(part).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_some_system_would_follow_outside_are_changed() {
        for (given, stored) in [
            ("a/b.txt", None),
            (r"a\b: 100%", None),
            ("a..b/...", None),
            (r"..\..\evil", Some("..%5C..%5Cevil")),
            (r"d/a\..\..\..\evil", Some("d/a%5C..%5C..%5C..%5Cevil")),
            (r"\evil", Some("%5Cevil")),
            ("C:/evil", Some("C%3A/evil")),
            (".. /evil", Some("..%20/evil")),
        ] {
            assert_eq!(name(given).as_deref(), stored, "{given}");
        }
    }

    #[test]
    fn a_link_stays_one_only_if_it_cannot_lead_outside() {
        for (link, target, is_inside) in [
            ("l", "a/b", true),
            ("d/l", "../a", true),
            ("d/l", "../../a", false),
            ("l", "/etc", false),
            ("l", "here/..", false),
            ("l", r"..\a", false),
        ] {
            assert_eq!(is_link_inside(link, target), is_inside, "{link} -> {target}");
        }
    }
}
