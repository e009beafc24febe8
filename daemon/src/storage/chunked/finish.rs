//! Making a list of stored chunks a content of the project.

use anyhow::Result;
use ws_shared::chunks::Address;
use ws_shared::chunks::protocol::Verdict;
use ws_shared::chunks::read::Damage;
use ws_shared::lfs::pointer::Pointer;

use super::assembly::Assembly;
use super::packs::Indexes;
use super::{Broken, unless_broken};
use crate::storage::Storage;
use crate::storage::database::{Added, Stored};

impl Storage {
    /// It reads every chunk, also those that other contents use: no damage is passed on, and no list is taken on trust.
    pub async fn finish_chunks(&self, project_id: &str, pointer: Pointer, addresses: Vec<Address>) -> Result<Verdict> {
        Ok(match unless_broken(self.check_and_record(project_id, pointer, addresses).await)? {
            Ok(()) => Verdict { is_stored: true, unusable: None },
            Err(Broken::Pack(id, _)) => Verdict { is_stored: false, unusable: Some(id.0) },
            Err(Broken::Hash | Broken::List) => Verdict::default(),
        })
    }

    /// The fence is read first. A collection dooms chunks, then raises it, and only then reads the lists for the last
    /// time. So a list that is recorded under this fence is either seen by it, or uses nothing that it doomed.
    async fn usable(&self, project_id: &str, addresses: &[Address]) -> Result<(Stored<u64>, Indexes)> {
        let fence = self.records.project(project_id).await?.fence;
        let indexes = self.indexes_for(project_id, addresses).await?;
        for address in addresses {
            indexes.pack(address.pack)?.usable(address.number).ok_or(Broken::Pack(address.pack, Damage::Lacking))?;
        }
        Ok((fence, indexes))
    }

    async fn check_and_record(&self, project_id: &str, pointer: Pointer, mut addresses: Vec<Address>) -> Result<()> {
        let (mut fence, mut indexes) = self.usable(project_id, &addresses).await?;
        indexes.locate_content(&addresses, pointer.size)?;
        let (hasher, hashed) = self.take_head_start(project_id, pointer.oid, &addresses).await;
        Assembly::with(self, project_id, &indexes, addresses[hashed..].to_vec())?
            .require_to_be(pointer, hasher)
            .await?;
        while self.fold(project_id, pointer.oid, &indexes, &mut addresses).await? {
            (fence, indexes) = self.usable(project_id, &addresses).await?;
        }
        loop {
            let key = self.write_list(project_id, pointer.oid, &addresses).await?;
            if self.record_content(project_id, pointer, &key, Some(&fence)).await? == Added::Done {
                return Ok(());
            }
            (fence, _) = self.usable(project_id, &addresses).await?;
        }
    }
}
