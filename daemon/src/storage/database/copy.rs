//! Copying all records from SQLite into another database.

use anyhow::Result;
use sha2::{Digest, Sha256};
use ws_shared::problem::Problem;

use super::access::SERVER;
use super::sqlite::Stopped;
use super::{Records, Write};

/// While it is there, no server starts. It holds the source's fingerprint, so that only the same copy can go on.
const UNFINISHED: &str = "unfinished-copy";

impl Records {
    pub(super) async fn require_whole(self) -> Result<Self> {
        if self.get::<String>(SERVER, UNFINISHED).await?.is_some() {
            let message = "the copy into this database was not finished";
            return Err(Problem::failed(message, "run `wsd copy-database` again").into());
        }
        Ok(self)
    }

    /// Returns the number of records.
    pub async fn copy(source: &mut Stopped, url: &str) -> Result<usize> {
        let (target, (count, fingerprint)) = (Self::open_outside(url).await?, count_and_fingerprint(source)?);
        let is_allowed = match target.get::<String>(SERVER, UNFINISHED).await? {
            Some(earlier) => earlier.value == fingerprint,
            None if !target.projects_after(None).await?.is_empty() => {
                return Err(Problem::invalid("the target already holds projects", "name an empty database").into());
            }
            None => target.0.transact(vec![Write::put(SERVER, UNFINISHED, &fingerprint)?.if_absent()]).await?,
        };
        if !is_allowed {
            let message = "the target holds an unfinished copy of other records, or of these before they changed";
            return Err(Problem::invalid(message, "name an empty database").into());
        }
        let mut page = source.items_after(None)?;
        while !page.is_empty() {
            let next = source.items_after(page.last())?;
            target.write_all(std::mem::replace(&mut page, next)).await.map_err(|error| {
                Problem::failed(format!("the copy stopped: {error:#}"), "run it again, and start no server before")
            })?;
        }
        target.write_all(vec![Write::delete(SERVER, UNFINISHED)]).await?;
        target.0.close().await;
        Ok(count)
    }
}

fn count_and_fingerprint(source: &mut Stopped) -> Result<(usize, String)> {
    let (mut count, mut hasher, mut page) = (0, Sha256::new(), source.items_after(None)?);
    while !page.is_empty() {
        for Write { partition, key, value, .. } in &page {
            hasher.update(serde_json::to_vec(&(partition, key, value))?);
        }
        count += page.len();
        page = source.items_after(page.last())?;
    }
    Ok((count, hex::encode(hasher.finalize())))
}
