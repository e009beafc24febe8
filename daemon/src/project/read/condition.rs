//! What a request requires of the file that it names, as HTTP's `If-Match` and `If-None-Match` say it.

use ws_shared::git::tree::Node;
use ws_shared::problem::{Code, Problem};

#[derive(Clone, Debug, PartialEq)]
pub enum Tags {
    /// Whatever is there, a folder too.
    Any,
    /// A file's tag is the id of its blob.
    Listed(Vec<String>),
}

impl Tags {
    fn include(&self, found: Option<Node>) -> bool {
        match self {
            Self::Any => found.is_some(),
            Self::Listed(tags) => found.and_then(Node::file).is_some_and(|file| tags.contains(&file.id.to_string())),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    pub one_of: Option<Tags>,
    pub none_of: Option<Tags>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unmet {
    NotOneOf,
    OneOfExcluded,
}

impl Condition {
    pub fn is_given(&self) -> bool {
        self.one_of.is_some() || self.none_of.is_some()
    }

    pub fn check(&self, found: Option<Node>) -> Result<(), Unmet> {
        if self.one_of.as_ref().is_some_and(|tags| !tags.include(found)) {
            Err(Unmet::NotOneOf)
        } else if self.none_of.as_ref().is_some_and(|tags| tags.include(found)) {
            Err(Unmet::OneOfExcluded)
        } else {
            Ok(())
        }
    }
}

impl Unmet {
    pub fn problem(self, path: &str) -> Problem {
        let (message, hint) = match self {
            Self::NotOneOf => (
                format!("'{path}' is missing, or is not the version that If-Match names"),
                "nothing was changed; read it again for its content and its ETag",
            ),
            Self::OneOfExcluded => (
                format!("'{path}' already exists, and If-None-Match rules that out"),
                "nothing was changed; choose another path, or leave the header out to replace it",
            ),
        };
        Problem::new(Code::PreconditionFailed, message, hint)
    }
}

#[cfg(test)]
mod tests {
    use ws_shared::git::{Mode, ObjectId, Version};

    use super::Unmet::*;
    use super::*;

    #[test]
    fn a_condition_is_met_as_http_says() {
        let (id, other_id) = (ObjectId([1; 20]), ObjectId([2; 20]));
        let listed = |ids: &[ObjectId]| Some(Tags::Listed(ids.iter().map(ObjectId::to_string).collect()));
        let (file, folder) = (Some(Node::File(Version { mode: Mode::File, id })), Some(Node::Folder(id)));
        // For the file, for a folder, and for nothing.
        for (one_of, none_of, expected) in [
            (None, None, [Ok(()), Ok(()), Ok(())]),
            (Some(Tags::Any), None, [Ok(()), Ok(()), Err(NotOneOf)]),
            (listed(&[other_id, id]), None, [Ok(()), Err(NotOneOf), Err(NotOneOf)]),
            (listed(&[other_id]), None, [Err(NotOneOf); 3]),
            (None, Some(Tags::Any), [Err(OneOfExcluded), Err(OneOfExcluded), Ok(())]),
            (None, listed(&[id]), [Err(OneOfExcluded), Ok(()), Ok(())]),
            (listed(&[other_id]), listed(&[id]), [Err(NotOneOf); 3]),
        ] {
            let condition = Condition { one_of, none_of };
            assert_eq!([file, folder, None].map(|found| condition.check(found)), expected, "{condition:?}");
        }
    }
}
