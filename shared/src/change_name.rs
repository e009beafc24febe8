//! How a user names a change: by its number, or by a tag.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::problem::Problem;

const MAX_TAG_BYTES: usize = 100;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Given")]
pub enum ChangeName {
    Number(u64),
    Tag(String),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a change's number, or a tag")]
enum Given {
    Number(u64),
    Text(String),
}

/// A tag must be a name that Git takes, and must not read as a number or a range.
pub fn check_tag(name: &str) -> Result<(), Problem> {
    let is_valid = name.len() <= MAX_TAG_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !name.chars().all(|c| c.is_ascii_digit())
        && !(name.contains("..") || name.ends_with('.') || name.ends_with(".lock") || ["HEAD", "main"].contains(&name));
    let hint = format!(
        "use up to {MAX_TAG_BYTES} letters, digits, '.', '_' and '-', as in v1.2, with a letter or digit first; not digits alone, '..', '.' or '.lock' at the end, HEAD or main"
    );
    if is_valid { Ok(()) } else { Err(Problem::invalid(format!("'{name}' cannot be a tag's name"), hint)) }
}

impl Default for ChangeName {
    fn default() -> Self {
        Self::Number(0)
    }
}

impl FromStr for ChangeName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let tag = |_| check_tag(text).map(|()| Self::Tag(text.to_owned()));
        text.parse().map(Self::Number).or_else(tag).map_err(|_| "give a change's number, or a tag")
    }
}

impl TryFrom<Given> for ChangeName {
    type Error = &'static str;

    fn try_from(given: Given) -> Result<Self, Self::Error> {
        match given {
            Given::Number(number) => Ok(Self::Number(number)),
            Given::Text(text) => text.parse(),
        }
    }
}

impl fmt::Display for ChangeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Tag(name) => name.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_a_number_and_only_what_git_takes_is_a_tag() {
        assert_eq!("12".parse(), Ok(ChangeName::Number(12)));
        for tag in ["v1", "1.0", "2026-12-01", "good_state"] {
            assert_eq!(tag.parse(), Ok(ChangeName::Tag(tag.into())));
        }
        for bad in
            ["", "-1", "a b", "a..b", "a.", "a.lock", "a/b", "HEAD", "é", "99999999999999999999", &"a".repeat(101)]
        {
            assert!(bad.parse::<ChangeName>().is_err(), "{bad}");
        }
    }
}
