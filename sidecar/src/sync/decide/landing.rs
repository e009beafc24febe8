//! Whether a file is replaced, by which version, and in which form.

use ws_shared::git::Version;
use ws_shared::path::WsPath;

use super::{OnDisk, PathState};
use crate::state::{Entry, Form};

/// What a landing at a path depends on in the rest of the engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Situation {
    pub state: PathState,
    /// By `wsctl run`, or while the move of its folder waits for work in there.
    pub is_paused: bool,
}

impl Situation {
    /// If not, the file keeps its version, but its form may still change.
    pub fn follows_head(self) -> bool {
        !self.is_paused && !self.state.is_queued
    }
}

/// The form that a version should have on disk. `large` is none for an inline version, and else says whether a
/// hydration rule covers it.
pub fn form(entry: Option<Entry>, version: Version, large: Option<bool>, wish: Option<Form>) -> Form {
    let same = entry.filter(|entry| entry.version.id == version.id).map(|entry| entry.form);
    let Some(is_covered) = large else { return same.unwrap_or(Form::Content) };
    let stays_content = entry.is_some_and(|entry| entry.form == Form::Content && !entry.version.is_link());
    wish.or(same).unwrap_or(if stays_content || is_covered { Form::Content } else { Form::Pointer })
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    UpToDate,
    /// It is as it should be while it does not follow the head.
    UpToDateForNow,
    /// Work here comes first. Once it is saved, the head has it merged.
    Unsaved,
    Writer,
    Replace,
}

/// From what is known without looking at the disk. `Replace` must still pass `by_disk`.
pub fn by_state(entry: Option<Entry>, wanted: Option<(Version, Form)>, situation: Situation) -> Verdict {
    match situation.state.on_disk {
        _ if wanted == entry.map(|entry| (entry.version, entry.form)) => {
            if situation.follows_head() {
                Verdict::UpToDate
            } else {
                Verdict::UpToDateForNow
            }
        }
        OnDisk::AsIndexed => Verdict::Replace,
        OnDisk::Open => Verdict::Writer,
        OnDisk::Changed | OnDisk::Held => Verdict::Unsaved,
    }
}

#[derive(Default)]
pub struct Look {
    /// A socket, pipe or device that the index does not know has the name.
    pub is_taken: bool,
    /// A log or journal that SQLite would apply to whatever file has the name.
    pub live_log: Option<WsPath>,
    pub differs_from_index: bool,
    pub has_writer: bool,
}

#[derive(Debug, PartialEq)]
pub enum Objection {
    Obstacle,
    Database(WsPath),
    /// The file has changed, and the detector does not know yet.
    Unnoticed,
    Writer,
}

pub fn by_disk(look: Look) -> Option<Objection> {
    match look {
        Look { is_taken: true, .. } => Some(Objection::Obstacle),
        Look { live_log: Some(log), .. } => Some(Objection::Database(log)),
        Look { differs_from_index: true, .. } => Some(Objection::Unnoticed),
        Look { has_writer, .. } => has_writer.then_some(Objection::Writer),
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::*;
    use super::Verdict::*;
    use super::*;
    use crate::state::Form::{Content, Pointer};

    #[test]
    fn a_large_file_is_a_pointer_unless_it_is_wanted_or_was_here() {
        for (case, entry, large, wish, expected) in [
            ("inline", None, None, Some(Pointer), Content),
            ("a pointer that was appended to", entry(2, Pointer), None, Some(Content), Pointer),
            ("new", None, Some(false), None, Pointer),
            ("new, under a rule", None, Some(true), None, Content),
            ("a new version of a pointer", entry(1, Pointer), Some(false), None, Pointer),
            ("a new version of content", entry(1, Content), Some(false), None, Content),
            ("dehydrated in spite of a rule", entry(2, Pointer), Some(true), None, Pointer),
            ("hydrate", entry(2, Pointer), Some(false), Some(Content), Content),
            ("dehydrate", entry(2, Content), Some(true), Some(Pointer), Pointer),
        ] {
            assert_eq!(form(entry, version(2), large, wish), expected, "{case}");
        }
    }

    #[test]
    fn nothing_lands_on_unsaved_work() {
        use OnDisk::*;
        for (case, wanted, on_disk, is_queued, is_paused, expected) in [
            ("as the head", V1, AsIndexed, false, false, UpToDate),
            ("as the head, and written since", V1, Changed, false, false, UpToDate),
            ("behind", V2, AsIndexed, false, false, Replace),
            ("deleted at the head", None, AsIndexed, false, false, Replace),
            ("behind and written", V2, Changed, false, false, Unsaved),
            ("behind and held", V2, Held, false, false, Unsaved),
            ("behind and open", V2, Open, false, false, Writer),
            ("queued", V1, AsIndexed, true, false, UpToDateForNow),
            ("queued and open", V1, Open, true, false, UpToDateForNow),
            ("during a run", V1, AsIndexed, false, true, UpToDateForNow),
        ] {
            let situation = Situation { state: PathState { on_disk, is_queued }, is_paused };
            let wanted = wanted.map(|version| (version, Content));
            assert_eq!(by_state(entry(1, Content), wanted, situation), expected, "{case}");
        }
        let during_run = Situation { is_paused: true, ..Situation::default() };
        assert_eq!(by_state(entry(1, Pointer), Some((version(1), Content)), during_run), Replace, "hydrating");
    }

    #[test]
    fn nothing_lands_on_what_the_disk_shows_in_use() {
        let (free, log) = (Look::default, || path("a.db-wal"));
        for (look, expected) in [
            (free(), None),
            (Look { is_taken: true, ..free() }, Some(Objection::Obstacle)),
            (Look { live_log: Some(log()), differs_from_index: true, ..free() }, Some(Objection::Database(log()))),
            (Look { differs_from_index: true, has_writer: true, ..free() }, Some(Objection::Unnoticed)),
            (Look { has_writer: true, ..free() }, Some(Objection::Writer)),
        ] {
            assert_eq!(by_disk(look), expected);
        }
    }
}
