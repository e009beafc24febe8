//! The text of documents and large files: its statuses, and the marks inside it.

use std::collections::BTreeMap;

use crate::content::{is_document, is_lfs_type};
use crate::git::{self, ObjectId, Objects, Version};
use crate::lfs::pointer::{ContentHash, Pointer};
use crate::path::{MAX_NAME_BYTES, WsPath, inside};
use crate::proto::{Description, Source};
use crate::text::truncate;

pub const TEXT_FOLDER: &str = "_workspace/text";
pub const MAX_DESCRIBED: usize = 1000;
/// The format of a text file that is large or in UTF-16.
pub const PLAIN_TEXT: &str = "text";
/// The format of an archive, whose text is the names in it.
pub const ZIP: &str = "zip";
/// Starts the words of the mark before a mail's attachment.
pub const ATTACHMENT: &str = "attachment: ";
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

/// A kind of text file whose source is not what a reader sees. Only its name tells it from other text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Markup {
    Html,
    Mail,
    Notebook,
}

impl Markup {
    pub fn of(path: &WsPath) -> Option<Self> {
        Self::by_extension(path.extension()?)
    }

    pub fn by_extension(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "html" | "htm" | "xhtml" => Some(Self::Html),
            "eml" => Some(Self::Mail),
            "ipynb" => Some(Self::Notebook),
            _ => None,
        }
    }

    /// Its usual extension.
    pub fn name(self) -> &'static str {
        match self {
            Self::Html => "html",
            Self::Mail => "eml",
            Self::Notebook => "ipynb",
        }
    }

    /// What stands for a pointer, for such a file that is stored in Git itself. It takes no reading of the file.
    pub fn source(self, blob: ObjectId, size: u64) -> Pointer {
        Pointer { size, ..Pointer::of_bytes(format!("\0inline {} {blob}", self.name()).as_bytes()) }
    }
}

/// What a file's text is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Original {
    pub source: Pointer,
    /// The blob that holds the content, unless that is a pointer.
    pub inline: Option<ObjectId>,
}

impl Original {
    /// None for a file that is its own text.
    pub fn of(objects: &dyn Objects, path: &WsPath, version: Version) -> git::Result<Option<Self>> {
        if let Some(source) = objects.pointer(version)? {
            return Ok(Some(Self { source, inline: None }));
        }
        let Some(markup) = Markup::of(path).filter(|_| !version.is_link() && version.id != ObjectId::EMPTY_BLOB) else {
            return Ok(None);
        };
        Ok(Some(Self { source: markup.source(version.id, objects.blob_size(version.id)?), inline: Some(version.id) }))
    }
}

/// Pictures, programs and the like are not looked into.
pub fn may_have_text(path: &WsPath) -> bool {
    is_document(path) || !is_lfs_type(path) || path.has_extension_among(&[ZIP, "parquet", "sqlite", "sqlite3"])
}

/// Where a folder has the text. A name that is too long, or that a folder needs, is shortened and gets a hash.
pub fn text_path(path: &WsPath, files: &BTreeMap<WsPath, Original>) -> String {
    let plain = format!("{path}.md");
    if path.name().len() + ".md".len() <= MAX_NAME_BYTES
        && inside(files, &plain).all(|(other, _)| other.as_str() == plain)
    {
        return format!("{TEXT_FOLDER}/{plain}");
    }
    let (folder, hash) =
        (path.as_str().strip_suffix(path.name()).unwrap_or_default(), Pointer::of_bytes(plain.as_bytes()).oid);
    format!("{TEXT_FOLDER}/{folder}{}~{}.md", truncate(path.name(), MAX_NAME_BYTES - 20), hex::encode(&hash.0[..6]))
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
            "" | ZIP if extension == "odg" && self.status != status::PENDING => Self::unsupported(),
            ZIP => broken("is damaged or something else"),
            "" if self.status == status::UNSUPPORTED => broken("is damaged or something else"),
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
