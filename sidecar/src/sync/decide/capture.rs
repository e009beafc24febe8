//! What a file that was read means for the project.

use ws_shared::git::Version;

#[derive(Clone, Copy)]
pub struct Facts {
    /// What the file descends from, by the index.
    pub known: Option<Version>,
    pub found: Option<Version>,
    pub at_head: Option<Version>,
    pub is_queue_empty: bool,
    /// A rule ignores the path, and the file did not move there from a synced one.
    pub is_ignored: bool,
}

#[derive(Debug, PartialEq)]
pub enum Meaning {
    /// The project has it already, so only the index learns of it.
    NoEdit,
    Edit,
    Ignored,
    /// It is ignored, and the project has another file of its name. As a conflict copy, a secret would reach everyone.
    IgnoredInTheWay,
}

pub fn meaning(facts: Facts) -> Meaning {
    match facts.known {
        known if known == facts.found => Meaning::NoEdit,
        Some(_) => Meaning::Edit,
        // A queued edit may be about to delete the head's file.
        None if facts.found == facts.at_head && facts.is_queue_empty => Meaning::NoEdit,
        None if !facts.is_ignored => Meaning::Edit,
        None if facts.at_head.is_some() => Meaning::IgnoredInTheWay,
        None => Meaning::Ignored,
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::*;
    use super::Meaning::*;
    use super::*;

    #[test]
    fn only_what_differs_and_is_not_private_is_an_edit() {
        for (case, known, found, at_head, is_queue_empty, is_ignored, expected) in [
            ("touched", V1, V1, V2, true, false, NoEdit),
            ("came and went", None, None, V1, true, false, NoEdit),
            ("written", V1, V2, V1, true, false, Edit),
            ("written as the head has it, which may be a second record", V1, V2, V2, true, false, Edit),
            ("deleted", V1, None, V1, true, false, Edit),
            ("synced before a rule ignored it", V1, V2, V1, true, true, Edit),
            ("new", None, V1, None, true, false, Edit),
            ("joins as the head has it", None, V1, V1, true, false, NoEdit),
            ("made again after a queued deletion", None, V1, V1, false, false, Edit),
            ("joins, unlike the head's", None, V1, V2, true, false, Edit),
            ("ignored while it was read", None, V1, None, true, true, Ignored),
            ("ignored, and as the head has it", None, V1, V1, true, true, NoEdit),
            ("ignored, and unlike the head's", None, V1, V2, true, true, IgnoredInTheWay),
        ] {
            assert_eq!(meaning(Facts { known, found, at_head, is_queue_empty, is_ignored }), expected, "{case}");
        }
    }
}
