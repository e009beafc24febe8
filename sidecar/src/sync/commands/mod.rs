//! What `wsctl` asks of a folder: to save, to change the form of files, to discard edits, and to tell its state.

pub mod barriers;
pub mod discard;
pub mod hydrate;
pub mod rollbacks;
pub mod status;
pub mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use globset::GlobBuilder;
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::settings::Globs;

use super::context::Context;
use super::incoming::landing::Wish;
use super::status::FilesReport;

/// A `hydrate`, `dehydrate` or `discard` that is under way.
#[derive(Default)]
pub struct FileCommand {
    /// Its files are chosen only once the pointers among these paths are captured.
    pub(super) postponed: Option<(Vec<String>, Wish, Vec<WsPath>)>,
    /// The files that it waits for, with the sizes to report.
    pub(super) files: BTreeMap<WsPath, u64>,
    /// Discarded edits that the server may have.
    pub(super) recalled: Vec<(WsPath, discard::EditId)>,
    pub(super) report: FilesReport,
    pub(super) refusal: Option<Problem>,
}

impl FileCommand {
    pub(super) fn refused(problem: Problem) -> Self {
        Self { refusal: Some(problem), ..Self::default() }
    }
}

fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{']) && GlobBuilder::new(pattern).build().is_ok()
}

/// The paths that the patterns name among the `unsaved` ones, and with `with_index` among the indexed too. A pattern is
/// a file, a folder, or else a glob from the folder's root.
fn select(
    cx: &Context,
    unsaved: &BTreeSet<WsPath>,
    with_index: bool,
    pattern: &str,
) -> Result<BTreeSet<WsPath>, Problem> {
    let from = (Bound::Included(pattern), Bound::Unbounded);
    let indexed = with_index.then_some(&*cx.state.index);
    let has_prefix = |path: &&WsPath| path.as_str().starts_with(pattern);
    let near =
        indexed.into_iter().flat_map(|index| index.range::<str, _>(from).map(|(path, _)| path).take_while(has_prefix));
    let near = near.chain(unsaved.range::<str, _>(from).take_while(has_prefix));
    let named: BTreeSet<_> = near.filter(|path| ws_shared::path::is_within(path.as_str(), pattern)).cloned().collect();
    let exists = pattern.is_empty()
        || WsPath::new(pattern).is_ok_and(|path| cx.entry(&path).is_some() || cx.stat(&path).is_some());
    if !named.is_empty() || exists {
        return Ok(named);
    }
    if !is_glob(pattern) {
        let hint = "check the path, or run `wsctl sync` to get the newest files";
        return Err(Problem::new(Code::NotFound, format!("there is no file or folder '{pattern}'"), hint));
    }
    let globs = Globs::new(&[pattern.to_owned()])?;
    Ok(indexed.into_iter().flat_map(BTreeMap::keys).chain(unsaved).filter(|path| globs.covers(path)).cloned().collect())
}
