//! The text of large files: its statuses, and the marks inside it.

use crate::content::{is_document, is_lfs_type};
use crate::lfs::pointer::{ContentHash, Pointer};
use crate::path::WsPath;
use crate::proto::{Description, Source};

pub const MAX_DESCRIBED: usize = 1000;
/// The format of a text file that is large or in UTF-16.
pub const PLAIN_TEXT: &str = "text";
/// Every mark starts so, and every text with a mark.
pub const MARK_START: &str = "<!-- ";

pub mod status {
    pub const OK: &str = "ok";
    pub const PENDING: &str = "pending";
    pub const NO_TEXT: &str = "no-text";
    pub const ENCRYPTED: &str = "encrypted";
    pub const FAILED: &str = "failed";
    pub const UNSUPPORTED: &str = "unsupported";
}

/// Pictures, archives and the like are not looked into.
pub fn may_have_text(path: &WsPath) -> bool {
    is_document(path) || !is_lfs_type(path)
}

pub fn mark(words: &str) -> String {
    format!("{MARK_START}{words} -->")
}

pub fn is_mark(line: &str) -> bool {
    line.starts_with(MARK_START) && line.ends_with(" -->")
}

/// The number of the page, sheet or slide that this line opens.
pub fn page_opened_by(line: &str) -> Option<u32> {
    let (unit, rest) = line.strip_prefix(MARK_START)?.split_once(' ')?;
    ["page", "sheet", "slide"].contains(&unit).then(|| rest.split([' ', ':']).next()?.parse().ok())?
}

impl From<Pointer> for Source {
    fn from(pointer: Pointer) -> Self {
        Self { oid: pointer.oid.to_string(), size: pointer.size }
    }
}

impl Source {
    pub fn pointer(&self) -> Option<Pointer> {
        Some(Pointer { oid: ContentHash::from_hex(self.oid.as_bytes())?, size: self.size })
    }
}

impl Description {
    pub fn new(status: &str, reason: impl Into<String>) -> Self {
        Self { status: status.into(), reason: reason.into(), ..Self::default() }
    }

    pub fn pending() -> Self {
        Self::new(status::PENDING, "")
    }

    pub fn unsupported() -> Self {
        Self::new(status::UNSUPPORTED, "it is neither a document nor text")
    }

    pub fn is_pending(&self) -> bool {
        self.status == status::PENDING
    }

    pub fn text_pointer(&self) -> Option<Pointer> {
        self.text.as_ref()?.pointer()
    }

    /// How the content counts under a name, which may promise something else.
    pub fn named(self, path: &WsPath) -> Self {
        let extension = path.extension().unwrap_or_default().to_lowercase();
        let broken = |what| Self::new(status::FAILED, format!("it is named .{extension}, but {what}"));
        // A file with macros, or in the binary flavour, is of the same family.
        let is_family = |format: &str| extension.get(..3) == format.get(..3);
        match self.format.as_str() {
            _ if !may_have_text(path) => Self::unsupported(),
            _ if !is_document(path) => self,
            PLAIN_TEXT => broken("holds plain text or HTML; hydrate it to read that"),
            "" if self.status == status::UNSUPPORTED && extension != "odg" => broken("is damaged or something else"),
            format if !format.is_empty() && !is_family(format) && self.reason.is_empty() => {
                Self { reason: format!("it is named .{extension}, but is a .{format} file"), ..self }
            }
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mark_of_a_page_sheet_or_slide_has_a_number() {
        let lines =
            ["<!-- page 7 -->", "<!-- sheet 2: 2026 -->", "<!-- slide 3 -->", " <!-- page 1 -->", "<!-- cut 9 -->"];
        assert_eq!(lines.map(page_opened_by), [Some(7), Some(2), Some(3), None, None]);
    }
}
