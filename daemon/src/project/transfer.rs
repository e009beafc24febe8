//! Large content on its way to or from a client: what may be moved, and recording what arrived.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout_at};
use ws_shared::contract::over_total;
use ws_shared::lfs::batch::Operation;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};
use ws_shared::settings::{Settings, exact_size};
use ws_shared::time;

use super::Replica;
use crate::access::permit::Permit;
use crate::access::ticket::Ticket;
use crate::storage::blobs::{Direct, Pieces, new_key};
use crate::storage::database::{Added, Content, ProjectRecord};

/// How long one batch may read stored chunks before it spares their upload.
const CHECKING_TIME: Duration = Duration::from_secs(20);
/// Content that takes longer is uploaded in chunks again, which checks it, unless that happened this recently.
const TRUSTED_FOR: Duration = Duration::from_secs(3600);

/// Content that a client asks to move.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub pointer: Pointer,
    pub takes_chunks: bool,
}

pub enum Transfer {
    Download(Content),
    Missing,
    Upload(Pointer),
    AlreadyStored,
    /// With the reason.
    Refused(String),
}

impl Replica {
    /// One for each that is wanted, in order.
    pub async fn plan_transfers(
        &self,
        ticket: &Ticket,
        operation: Operation,
        wanted: Vec<Wanted>,
    ) -> Result<Vec<Transfer>> {
        if operation == Operation::Upload {
            ticket.require_write()?;
        }
        let record = self.records.project(&ticket.project_id).await?;
        let mut stored = self.renew(&record, &Vec::from_iter(wanted.iter().map(|one| one.pointer))).await?;
        if operation == Operation::Upload {
            self.forget_doubtful(&ticket.project_id, &wanted, &mut stored).await?;
        }
        let (settings, largest_whole) =
            (Settings::of(&record.project), self.direct_store().map(Direct::largest_upload));
        let mut room = settings.stored_total.saturating_sub(record.stored_bytes());
        let decide = |one: Wanted| match (operation, stored.get(&one.pointer)) {
            (Operation::Download, Some(content)) => Transfer::Download(content.clone()),
            (Operation::Download, None) => Transfer::Missing,
            (Operation::Upload, Some(_)) => Transfer::AlreadyStored,
            (Operation::Upload, None) => admit(&settings, largest_whole, &mut room, one)
                .map_or_else(Transfer::Refused, |()| Transfer::Upload(one.pointer)),
        };
        let plan: Vec<_> = wanted.into_iter().map(decide).collect();
        if plan.iter().any(|transfer| matches!(transfer, Transfer::Upload(_))) {
            self.expect_garbage(&record).await?;
        }
        Ok(plan)
    }

    async fn forget_doubtful(
        &self,
        project_id: &str,
        wanted: &[Wanted],
        stored: &mut HashMap<Pointer, Content>,
    ) -> Result<()> {
        let (deadline, mut wanted) = (Instant::now() + CHECKING_TIME, wanted.to_vec());
        wanted.sort_by_key(|one| one.pointer.size);
        for Wanted { pointer, takes_chunks } in wanted {
            let Some(content) = stored.get(&pointer) else { continue };
            let is_trusted = !takes_chunks || content.checked + time::millis(TRUSTED_FOR) > time::now();
            if !timeout_at(deadline, self.storage.is_intact(project_id, content)).await.unwrap_or(Ok(is_trusted))? {
                stored.remove(&pointer);
            }
        }
        Ok(())
    }

    async fn renew(&self, record: &ProjectRecord, pointers: &[Pointer]) -> Result<HashMap<Pointer, Content>> {
        let fresh_since = time::now().saturating_sub(self.grace / 8);
        if let Ok(renewed) = self.records.renew_contents(record, pointers, fresh_since).await {
            return Ok(renewed);
        }
        // A full disk must not stop downloads.
        let hashes: Vec<_> = pointers.iter().map(|pointer| pointer.oid).collect();
        let found = self.records.contents(&record.project.id, hashes).await?;
        Ok(found.into_iter().map(|(pointer, content)| (pointer, content.value)).collect())
    }

    /// None if content must pass through `wsd`.
    pub fn direct_store(&self) -> Option<&dyn Direct> {
        self.storage.blobs.direct()
    }

    pub async fn download(&self, permit: &Permit, range: Range<u64>) -> Result<Pieces> {
        let gone = || Problem::new(Code::NotFound, "the content is no longer stored", "save the real file again");
        Ok(self
            .storage
            .read_content_at(&permit.project_id, permit.pointer, &permit.key, range)
            .await?
            .ok_or_else(gone)?)
    }

    pub async fn upload(&self, permit: &Permit, content: Pieces) -> Result<()> {
        if let Some(pack) = permit.pack {
            return self.upload_pack(permit, pack, content).await;
        }
        let key = new_key(&permit.project_id, permit.pointer.oid)?;
        if !self.storage.blobs.write(&key, permit.pointer.into(), content).await? {
            return Err(wrong_upload().into());
        }
        self.record_upload(permit, &key).await
    }

    /// After an upload straight to the blob store.
    pub async fn confirm_upload(&self, permit: &Permit) -> Result<()> {
        if let Some(pack) = permit.pack {
            return self.confirm_pack(permit, pack).await;
        } else if self.storage.has_intact(&permit.project_id, permit.pointer).await? {
            return Ok(());
        }
        let key = self.confirm_blob(permit, new_key(&permit.project_id, permit.pointer.oid)?).await?;
        self.record_upload(permit, &key).await
    }

    /// Returns where the checked bytes are, which may be the new key `spare`.
    pub(super) async fn confirm_blob(&self, permit: &Permit, spare: String) -> Result<String> {
        let store = self.direct_store().ok_or_else(|| io::Error::other("the blob store was changed"))?;
        Ok(store.confirm(&permit.key, spare, permit.pointer).await?.ok_or_else(wrong_upload)?)
    }

    async fn record_upload(&self, permit: &Permit, key: &str) -> Result<()> {
        if self.storage.record_content(&permit.project_id, permit.pointer, key, None).await? == Added::Done {
            return Ok(());
        }
        Err(Problem::new(Code::Unavailable, "the upload was collected before it ended", "send it again").into())
    }
}

pub(super) fn wrong_upload() -> Problem {
    Problem::invalid(
        "what was uploaded is missing, or does not have the hash and size that the link is for",
        "hash it again, and upload it",
    )
}

/// An upload in chunks takes its room pack by pack, as only what is new counts.
fn admit(settings: &Settings, largest_whole: Option<u64>, room: &mut u64, wanted: Wanted) -> Result<(), String> {
    let (size, full) = (wanted.pointer.size, || over_total("", "stored-total", settings.stored_total).reason);
    if size > settings.file_size {
        return Err(format!("it is over the project's file-size limit of {}", exact_size(settings.file_size)));
    }
    if size > settings.lfs_total {
        return Err(over_total("", "lfs-total", settings.lfs_total).reason);
    }
    if wanted.takes_chunks {
        return if *room == 0 { Err(full()) } else { Ok(()) };
    }
    if let Some(largest) = largest_whole.filter(|largest| size > *largest) {
        let largest = exact_size(largest);
        return Err(format!(
            "it is over the store's limit of {largest} for one upload; save it through a current sidecar"
        ));
    }
    *room = room.checked_sub(size).ok_or_else(full)?;
    Ok(())
}
