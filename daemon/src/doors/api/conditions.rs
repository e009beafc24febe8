//! The headers `ETag`, `If-Match` and `If-None-Match`.

use axum::extract::{FromRequestParts, Request};
use axum::http::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};
use axum::middleware::Next;
use axum::response::Response;
use ws_shared::git::ObjectId;
use ws_shared::problem::Problem;

use super::Answer;
use crate::doors::failure::HttpFailure;
use crate::doors::ranges::entity_tag;
use crate::project::read::condition::{Condition, Tags};

pub fn etag(blob: ObjectId) -> [(HeaderName, String); 1] {
    [(ETAG, entity_tag(blob))]
}

impl<S: Sync> FromRequestParts<S> for Condition {
    type Rejection = HttpFailure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let one_of = tags_in(&parts.headers, &IF_MATCH, Weak::NeverMatch)?;
        Ok(Self { one_of, none_of: tags_in(&parts.headers, &IF_NONE_MATCH, Weak::Match)? })
    }
}

/// What tags that start with `W/` do.
#[derive(Clone, Copy, PartialEq)]
enum Weak {
    Match,
    NeverMatch,
}

fn tags_in(headers: &HeaderMap, name: &HeaderName, weak: Weak) -> Result<Option<Tags>, Problem> {
    let lines: Vec<_> = headers.get_all(name).iter().map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
    let malformed = || {
        Problem::invalid(format!("the header {name} is not valid"), "give *, or an ETag as it came, with its quotes")
    };
    (!lines.is_empty()).then(|| parse(&lines.join(","), weak).ok_or_else(malformed)).transpose()
}

fn parse(list: &str, weak: Weak) -> Option<Tags> {
    if list.trim() == "*" {
        return Some(Tags::Any);
    }
    let (mut rest, mut tags) = (list.trim(), Vec::new());
    loop {
        let (quoted, is_weak) = rest.strip_prefix("W/").map_or((rest, false), |quoted| (quoted, true));
        let (tag, after) = quoted.strip_prefix('"')?.split_once('"')?;
        tags.extend((!is_weak || weak == Weak::Match).then(|| tag.to_owned()));
        rest = after.trim_start_matches([',', ' ', '\t']);
        if rest.is_empty() {
            return Some(Tags::Listed(tags));
        }
    }
}

/// For the routes that have no ETags. To go on would make a write that its sender believes to be guarded.
pub async fn refuse_on_writes(request: Request, next: Next) -> Answer<Response> {
    match [IF_MATCH, IF_NONE_MATCH].iter().find(|name| request.headers().contains_key(*name)) {
        Some(name) if !request.method().is_safe() => Err(not_taken(name).into()),
        _ => Ok(next.run(request).await),
    }
}

pub fn not_taken(name: &HeaderName) -> Problem {
    let hint = "leave it out; only a single file has an ETag, and `base` guards a change of several";
    Problem::invalid(format!("this route does not take the header {name}"), hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_tags_is_read_or_refused() {
        let listed = |tags: &[&str]| Some(Tags::Listed(tags.iter().map(|tag| (*tag).to_owned()).collect()));
        for (list, weak, expected) in [
            ("*", Weak::NeverMatch, Some(Tags::Any)),
            (r#""a", "b,c","d""#, Weak::NeverMatch, listed(&["a", "b,c", "d"])),
            (r#"W/"a", "b""#, Weak::NeverMatch, listed(&["b"])),
            (r#"W/"a", "b""#, Weak::Match, listed(&["a", "b"])),
            ("", Weak::Match, None),
            ("a", Weak::Match, None),
            (r#""a"#, Weak::Match, None),
            (r#""a", *"#, Weak::Match, None),
        ] {
            assert_eq!(parse(list, weak), expected, "{list}");
        }
    }
}
