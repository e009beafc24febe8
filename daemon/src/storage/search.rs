//! Where search indexes are: `search/PROJECT/PROCESS` in the data folder. Each is one process's own, and any process may
//! remove any, as they can be built again.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use ws_shared::time::millis;

use super::Storage;
use crate::support::durable::unless_absent;

impl Storage {
    fn search_indexes(&self, project_id: &str) -> PathBuf {
        self.repositories.with_file_name("search").join(project_id)
    }

    pub fn own_search_index(&self, project_id: &str) -> PathBuf {
        self.search_indexes(project_id).join(&self.process_name)
    }

    pub fn remove_own_search_index(&self, project_id: &str) -> io::Result<()> {
        unless_absent(fs::remove_dir_all(self.own_search_index(project_id))).map(drop)
    }

    /// Those that were last written by the given time. An index keeps the words of a file for a while after it is gone.
    pub fn remove_search_indexes(&self, project_id: &str, written_by: u64) -> io::Result<()> {
        let all = self.search_indexes(project_id);
        for index in unless_absent(fs::read_dir(&all))?.into_iter().flatten() {
            let index = index?.path();
            let written =
                fs::metadata(index.join(ws_search::FORMAT)).and_then(|own| own.modified()).unwrap_or(UNIX_EPOCH);
            if millis(written.duration_since(UNIX_EPOCH).unwrap_or_default()) <= written_by {
                // Its owner may be writing into it, but not into one of another name.
                let doomed = self.scratch.folder()?;
                unless_absent(fs::rename(&index, doomed.path().join("index")))?;
            }
        }
        fs::remove_dir(all).ok();
        Ok(())
    }
}
