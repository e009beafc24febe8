//! Text that a person types in an editor. One opening of the editor is a draft, and may be saved many times.

use anyhow::Result;
use ws_shared::attributes;
use ws_shared::content::TextKind;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{Kind, Memory, Mode, ObjectId, Version};
use ws_shared::merge::{Repeats, line_ends, merge_with};
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::note;
use ws_shared::rebase::{Contents, Edit};
use ws_shared::settings::Settings;

use super::Brought;
use crate::access::ticket::Ticket;
use crate::project::Replica;
use crate::project::read::files::{Preview, parse_path};
use crate::storage::database::ProjectRecord;

pub const MAX_TYPED_BYTES: u64 = 1 << 20;

/// What was typed over.
#[derive(Clone, PartialEq)]
pub struct Typed {
    pub version: Version,
    pub text: String,
}

/// A browser would change the bytes of any other encoding.
pub fn editable_text(preview: &Preview, version: Version) -> Option<&str> {
    str::from_utf8(preview.whole_text()?).ok().filter(|text| !version.is_link() && !text.contains('\0'))
}

/// A last line that was left alone keeps its lack of an end, or it would clash with others' edits of it.
fn ended(original: &str, mut text: String) -> String {
    let last =
        |text: &'_ str| text.rsplit(['\r', '\n']).next().unwrap_or_default().trim_start_matches('\u{feff}').to_owned();
    if !last(&text).is_empty() && last(&text) != last(original) {
        text.push('\n');
    }
    text
}

impl Replica {
    /// The file after a change, if there was one.
    pub async fn typed_at(&self, record: &ProjectRecord, path: &WsPath, at: u64) -> Result<Option<Typed>> {
        let (tree, path) = (self.trees_at(record, &[at]).await?[0], path.clone());
        self.with_files(&record.project.id, move |objects, large| {
            let Some(version) = Snapshot::new(tree).file(objects, path.as_str())? else { return Ok(None) };
            let preview = Preview::of(objects, large, &path, version, MAX_TYPED_BYTES)?;
            let not_text = || {
                Problem::invalid(
                    "only UTF-8 text of up to 1 MiB can be edited here",
                    "download it, and upload it again",
                )
            };
            Ok(Some(Typed { version, text: editable_text(&preview, version).ok_or_else(not_text)?.to_owned() }))
        })
        .await
    }

    /// The number of its change. The draft began at change `at`.
    pub async fn last_save(&self, ticket: &Ticket, draft: &str, at: u64) -> Result<Option<u64>> {
        Ok(self.changes_of_unit(ticket, &format!("{draft}-"), at).await?.first().map(|change| change.number))
    }

    /// The text of a draft as it was last saved, which is what the editor shows after the back button. It began as
    /// `opened`, at change `at`. A save may have merged it with others' edits, which are taken out again here.
    pub async fn last_typed(
        &self,
        ticket: &Ticket,
        record: &ProjectRecord,
        (draft, path, at): (&str, &WsPath, u64),
        mut opened: Option<Typed>,
    ) -> Result<(Option<Typed>, Repeats)> {
        let mut repeats = Repeats::Keep;
        for change in self.changes_of_unit(ticket, &format!("{draft}-"), at).await?.into_iter().rev() {
            let written =
                change.paths.iter().find(|one| one.path != attributes::FILE || path.as_str() == attributes::FILE);
            // What went into a conflict copy is still to be saved.
            let is_kept_beside = change.notes.iter().any(|one| one.kind == note::CONFLICT);
            let Some(written) =
                written.filter(|one| !is_kept_beside && (opened.is_some() || one.path == path.as_str()))
            else {
                continue;
            };
            let written = parse_path(&written.path)?;
            let before = self.typed_at(record, &written, change.number - 1).await.unwrap_or_default();
            let Ok(Some(after)) = self.typed_at(record, &written, change.number).await else {
                repeats = Repeats::Drop;
                continue;
            };
            let Some((before, base)) = before.zip(opened.as_ref()).filter(|(before, base)| before.text != base.text)
            else {
                opened = Some(after);
                continue;
            };
            let [before, merged, base] = [&before, &after, base].map(|one| one.text.as_bytes());
            match merge_with(Repeats::Drop, TextKind::of(path), before, merged, base)
                .and_then(|own| String::from_utf8(own).ok())
            {
                Some(text) => {
                    opened = Some(Typed {
                        version: Version { id: ObjectId::of(Kind::Blob, text.as_bytes())?, ..after.version },
                        text,
                    })
                }
                None => repeats = Repeats::Drop,
            }
        }
        Ok((opened, repeats))
    }

    /// The text gets the line ends of `original`. Also returns the content that the edits need.
    pub async fn edits_to_save_text(
        &self,
        record: &ProjectRecord,
        path: WsPath,
        original: Option<Typed>,
        text: String,
    ) -> Result<(Vec<Edit>, Brought)> {
        let settings = Settings::of(&record.project);
        self.with_files(&record.project.id, move |objects, large| {
            let (from, old_text) = original.map_or((None, String::new()), |own| (Some(own.version), own.text));
            let (mut blob, mut blobs) =
                (line_ends::like(&old_text, &ended(&old_text, text)).into_bytes(), Memory::default());
            if settings.wants_lfs(&path, blob.len() as u64, &blob) {
                blob = large.store(&mut blob.as_slice())?.encode();
            }
            if from.is_some_and(|from| !objects.has(from.id)) {
                blobs.write(Kind::Blob, old_text.into_bytes())?;
            }
            let to = Version { mode: from.map_or(Mode::File, |from| from.mode), id: blobs.write(Kind::Blob, blob)? };
            let brought = Brought { blobs, large: std::mem::take(&mut large.unstored) };
            Ok((Vec::from_iter((from != Some(to)).then_some(Edit { path, from, to: Some(to), landed: None })), brought))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_last_line_that_was_typed_gets_its_end() {
        for (original, typed, saved) in
            [("", "a", "a\n"), ("a\n", "a\r\nb", "a\r\nb\n"), ("a\nb", "x\r\nb", "x\r\nb"), ("a", "", "")]
        {
            assert_eq!(super::ended(original, typed.into()), saved);
        }
    }
}
