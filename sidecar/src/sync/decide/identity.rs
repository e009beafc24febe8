//! Which version some bytes stand for: content, a pointer, or a pointer that was damaged.

use ws_shared::git::{self, Kind, ObjectId};
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::WsPath;
use ws_shared::proto::Violation;
use ws_shared::settings::Settings;
use ws_shared::{attributes, contract};

use crate::state::Form;

/// A version that the file may well be, stored in whichever way.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub id: ObjectId,
    /// Of the real content.
    pub size: u64,
    pub pointer: Option<Pointer>,
}

pub struct Facts<'a> {
    pub path: &'a WsPath,
    pub settings: &'a Settings,
    /// All of the file, or its start if it was `hashed`.
    pub bytes: &'a [u8],
    pub hashed: Option<Pointer>,
    /// The pointer that the file descends from, with what had been appended to it.
    pub earlier: Option<(Pointer, &'a [u8])>,
    /// Neither the index nor the head has the path.
    pub is_new: bool,
    pub candidates: &'a [Candidate],
}

#[derive(Debug, PartialEq)]
pub enum Identity {
    /// It is one of the candidates.
    Known(ObjectId, Form),
    /// The bytes are a new blob.
    Inline(Form),
    /// This pointer is a new blob.
    Large(Pointer, Form),
    Held(Violation),
}

pub fn identify(facts: &Facts) -> git::Result<Identity> {
    let &Facts { path, settings, bytes, hashed, earlier, is_new, candidates } = facts;
    // Another spelling of the same pointer is no edit.
    let large = |pointer, form| {
        let same = candidates.iter().find(|candidate| candidate.pointer == Some(pointer));
        Ok(same.map_or(Identity::Large(pointer, form), |same| Identity::Known(same.id, form)))
    };
    let whole = hashed.is_none().then_some(bytes);
    if let Some(pointer) = whole.and_then(Pointer::parse) {
        return large(pointer, Form::Pointer);
    }
    if let Some((pointer, appended)) = whole.and_then(Pointer::parse_start)
        && (is_new || earlier.is_some_and(|(same, before)| same == pointer && appended.starts_with(before)))
    {
        return Ok(Identity::Inline(Form::Pointer));
    }
    if earlier.is_some_and(|(pointer, _)| mentions(bytes, pointer)) {
        let reason = "its pointer was read and written back, and saving that would replace the real content";
        let hint = "copy out what you added, run `wsctl discard` and `wsctl hydrate` on it, and edit the real file";
        return Ok(Identity::Held(Violation::new(path, "pointer", reason, hint)));
    }
    if Pointer::parse_start(bytes).is_some() || bytes.len() <= MAX_POINTER_BYTES && Pointer::is_claimed_by(bytes) {
        return Ok(Identity::Held(contract::malformed_pointer(path)));
    }
    if let Some(pointer) = hashed {
        return large(pointer, Form::Content);
    }
    // Equal content keeps the way that it is stored, even if the limits have changed since.
    let size = bytes.len() as u64;
    for candidate in candidates.iter().filter(|candidate| candidate.size == size) {
        let is_equal = match candidate.pointer {
            Some(pointer) => pointer == Pointer::of_bytes(bytes),
            None => candidate.id == ObjectId::of(Kind::Blob, bytes)?,
        };
        if is_equal {
            return Ok(Identity::Known(candidate.id, Form::Content));
        }
    }
    if path.as_str() != attributes::FILE && settings.wants_lfs(path, size, bytes) {
        return large(Pointer::of_bytes(bytes), Form::Content);
    }
    Ok(Identity::Inline(Form::Content))
}

/// In any case, and in UTF-16 too.
fn mentions(content: &[u8], pointer: Pointer) -> bool {
    let letters: String = content
        .iter()
        .filter(|byte| byte.is_ascii_graphic())
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect();
    letters.contains(&pointer.oid.to_string())
}

#[cfg(test)]
mod tests {
    use super::super::examples::*;
    use super::Identity::*;
    use super::*;

    const REAL: &str = "the real rows\n";

    fn identity(bytes: &str, was_pointer: bool) -> Identity {
        let pointer = Pointer::of_bytes(REAL.as_bytes());
        let stored = [Candidate { id: version(1).id, size: pointer.size, pointer: Some(pointer) }];
        let facts = Facts {
            path: &path("a.csv"),
            settings: &Settings::default(),
            bytes: bytes.as_bytes(),
            hashed: None,
            earlier: was_pointer.then_some((pointer, b"")),
            is_new: !was_pointer,
            candidates: if was_pointer { &stored } else { &[] },
        };
        identify(&facts).unwrap()
    }

    #[test]
    fn bytes_are_content_a_pointer_or_an_append_to_one() {
        let pointer = Pointer::of_bytes(REAL.as_bytes());
        let (text, known) = (String::from_utf8(pointer.encode()).unwrap(), version(1).id);
        for (case, bytes, was_pointer, expected) in [
            ("small text", "a\n".into(), false, Inline(Form::Content)),
            ("small binary", "\0".into(), false, Large(Pointer::of_bytes(b"\0"), Form::Content)),
            ("a copied pointer", text.clone(), false, Large(pointer, Form::Pointer)),
            ("the same pointer, with CRLF", text.replace('\n', "\r\n"), true, Known(known, Form::Pointer)),
            ("its content, put there by hand", REAL.into(), true, Known(known, Form::Content)),
            ("appended to", format!("{text}row\n"), true, Inline(Form::Pointer)),
            ("copied and appended to", format!("{text}row\n"), false, Inline(Form::Pointer)),
            ("written over", "other\n".into(), true, Inline(Form::Content)),
        ] {
            assert_eq!(identity(&bytes, was_pointer), expected, "{case}");
        }
    }

    #[test]
    fn a_damaged_pointer_is_held() {
        let text = String::from_utf8(Pointer::of_bytes(REAL.as_bytes()).encode()).unwrap();
        for (case, bytes, was_pointer) in [
            ("read as a table and written back", format!("index,{}", text.to_uppercase()), true),
            ("cut short", text[..70].to_owned(), false),
        ] {
            assert!(matches!(identity(&bytes, was_pointer), Held(violation) if violation.rule == "pointer"), "{case}");
        }
    }
}
