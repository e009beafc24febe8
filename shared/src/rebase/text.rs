//! A version's text, whether it is inline or behind a pointer.

use std::io::{self, Cursor, Read};

use super::{Content, Edit, Rebase, with_merged_mode};
use crate::content::{SNIFF_BYTES, is_binary, is_document};
use crate::contract;
use crate::git::{self, Kind, Mode, Objects, Version};
use crate::lfs::pointer::Pointer;
use crate::merge::MAX_MERGE_BYTES;
use crate::path::WsPath;
use crate::proto::Violation;

/// Why one edit cannot be replayed now.
pub enum Stop {
    Waiting,
    Held(Violation),
    Failed(git::Error),
}

impl From<git::Error> for Stop {
    fn from(error: git::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.into())
    }
}

pub type Step<T> = Result<T, Stop>;

impl Rebase<'_> {
    /// None unless all are text of a size that is merged. Put the one that is at hand first.
    pub(super) fn texts<const N: usize>(
        &mut self,
        path: &WsPath,
        versions: [Version; N],
    ) -> Step<Option<[Vec<u8>; N]>> {
        let mut texts = [const { Vec::new() }; N];
        let mut is_waiting = false;
        for (version, slot) in versions.into_iter().zip(&mut texts) {
            match self.text(path, version) {
                Ok(Some(text)) => *slot = text,
                Ok(None) => return Ok(None),
                // Go on, so that all that is missing is fetched at once.
                Err(Stop::Waiting) => is_waiting = true,
                Err(stop) => return Err(stop),
            }
        }
        if is_waiting { Err(Stop::Waiting) } else { Ok(Some(texts)) }
    }

    fn text(&mut self, path: &WsPath, version: Version) -> Step<Option<Vec<u8>>> {
        if version.is_link() || is_document(path) {
            return Ok(None);
        }
        let mut data = self.draft.objects.read(Kind::Blob, version.id)?;
        if let Some((pointer, appended)) = Pointer::parse_start(&data) {
            let Some(content) = (pointer.size <= MAX_MERGE_BYTES).then(|| self.open(pointer)).transpose()?.flatten()
            else {
                return Ok(None);
            };
            let mut whole = Vec::new();
            content.chain(appended).read_to_end(&mut whole)?;
            data = whole;
        }
        Ok((!is_binary(&data)).then_some(data))
    }

    fn open(&mut self, pointer: Pointer) -> Step<Option<Box<dyn Read>>> {
        match self.contents.open(pointer)? {
            Content::Ready(content) => Ok(Some(content)),
            Content::Later => Err(Stop::Waiting),
            Content::Gone => Ok(None),
        }
    }

    pub(super) fn store_text(&mut self, path: &WsPath, text: Vec<u8>) -> Step<Version> {
        self.store(path, Cursor::new(text))
    }

    fn store(&mut self, path: &WsPath, mut content: impl Read) -> Step<Version> {
        let mut blob = Vec::new();
        content.by_ref().take(self.onto.settings.inline_size + 1).read_to_end(&mut blob)?;
        if self.onto.settings.wants_lfs(path, blob.len() as u64, &blob) {
            blob = self.contents.store(&mut blob.as_slice().chain(content))?.encode();
        }
        Ok(Version { mode: Mode::File, id: self.draft.objects.new.write(Kind::Blob, blob)? })
    }

    /// A new file may be a pointer that was moved or copied there, and then appended to. It stands for that content and
    /// the appended text, whatever the head has under its name.
    pub(super) fn new_file(&mut self, edit: &Edit, ours: Version) -> Step<Version> {
        let written = self.draft.objects.read(Kind::Blob, ours.id)?;
        let Some((pointer, _)) = Pointer::parse_start(&written).filter(|_| Pointer::parse(&written).is_none()) else {
            return Ok(ours);
        };
        let from = Some(Version { id: self.draft.objects.new.write(Kind::Blob, pointer.encode())?, ..ours });
        Ok(self.append_to_pointer(&Edit { from, ..edit.clone() }, None)?.unwrap_or(ours))
    }

    /// If the edit appended to a pointer, appends the same to the head's real content, of any size.
    pub(super) fn append_to_pointer(&mut self, edit: &Edit, head: Option<Version>) -> Step<Option<Version>> {
        let (path, objects) = (&edit.path, &self.draft.objects);
        let Some((base, ours)) = edit.from.zip(edit.to).filter(|(_, ours)| !ours.is_link()) else { return Ok(None) };
        let written = objects.read(Kind::Blob, ours.id)?;
        let Some((pointer, all_appended)) = Pointer::parse_start(&written).filter(|(_, rest)| !rest.is_empty()) else {
            return Ok(None);
        };
        let earlier = objects.read(Kind::Blob, base.id)?;
        let appended = Pointer::parse_start(&earlier)
            .filter(|(earlier_pointer, _)| *earlier_pointer == pointer)
            .and_then(|(_, earlier_appended)| all_appended.strip_prefix(earlier_appended))
            .ok_or_else(|| Stop::Held(contract::malformed_pointer(path)))?;

        // If the head deleted the file, the edit stays, on what it was made from.
        let target = head.unwrap_or(base);
        let blob = objects.read(Kind::Blob, target.id)?;
        let mut content: Box<dyn Read> = match Pointer::parse_start(&blob) {
            Some((pointer, rest)) => {
                let content = self.open(pointer)?.ok_or_else(|| Stop::Held(contract::content_missing(path)))?;
                Box::new(content.chain(Cursor::new(rest.to_vec())))
            }
            None => Box::new(Cursor::new(blob)),
        };
        let mut start = Vec::new();
        content.by_ref().take(SNIFF_BYTES as u64).read_to_end(&mut start)?;
        if is_binary(&start) || is_document(path) || target.is_link() {
            let reason = "text was appended to the pointer of a file that is not text";
            let hint = "copy out what you added, then run `wsctl discard` and `wsctl hydrate` on it";
            return Err(Stop::Held(Violation::new(path, "pointer", reason, hint)));
        }
        let whole = self.store(path, start.as_slice().chain(content).chain(appended))?;
        Ok(Some(with_merged_mode(whole, Some(base), target, ours)))
    }
}
