//! Large content on its way to or from a client: what may be moved, and recording what arrived.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use anyhow::Result;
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
use crate::storage::database::{Content, ProjectRecord};

pub enum Transfer {
    Download(Content),
    Missing,
    Upload(Pointer),
    AlreadyStored,
    /// With the reason.
    Refused(String),
}

impl Replica {
    /// One for each pointer, in order.
    pub async fn plan_transfers(
        &self,
        ticket: &Ticket,
        operation: Operation,
        pointers: Vec<Pointer>,
    ) -> Result<Vec<Transfer>> {
        if operation == Operation::Upload {
            ticket.require_write()?;
        }
        let record = self.records.project(&ticket.project_id).await?;
        let (mut settings, stored) = (Settings::of(&record.project), self.renew(&record, &pointers).await?);
        settings.file_size = settings.file_size.min(self.direct_store().map_or(u64::MAX, Direct::largest_upload));
        let mut room = settings.stored_total.saturating_sub(record.stored_bytes());
        let decide = |pointer| match (operation, stored.get(&pointer)) {
            (Operation::Download, Some(content)) => Transfer::Download(content.clone()),
            (Operation::Download, None) => Transfer::Missing,
            (Operation::Upload, Some(_)) => Transfer::AlreadyStored,
            (Operation::Upload, None) => {
                admit(&settings, &mut room, pointer).map_or_else(Transfer::Refused, |()| Transfer::Upload(pointer))
            }
        };
        let plan: Vec<_> = pointers.into_iter().map(decide).collect();
        if plan.iter().any(|transfer| matches!(transfer, Transfer::Upload(_))) {
            self.expect_garbage(&record).await?;
        }
        Ok(plan)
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
        Ok(self.storage.blobs.read(&permit.key, range).await?.ok_or_else(gone)?)
    }

    pub async fn upload(&self, permit: &Permit, content: Pieces) -> Result<()> {
        let key = new_key(&permit.project_id, permit.pointer.oid)?;
        let is_right = self.storage.blobs.write(&key, permit.pointer, content).await?;
        self.record_upload(permit, is_right.then_some(key)).await
    }

    /// After an upload straight to the blob store.
    pub async fn confirm_upload(&self, permit: &Permit) -> Result<()> {
        if self.records.content(&permit.project_id, permit.pointer).await?.is_some() {
            return Ok(());
        }
        let store = self.direct_store().ok_or_else(|| io::Error::other("the blob store was changed"))?;
        self.record_upload(permit, store.confirm(&permit.project_id, &permit.key, permit.pointer).await?).await
    }

    /// `key` is none if the bytes were wrong.
    async fn record_upload(&self, permit: &Permit, key: Option<String>) -> Result<()> {
        let wrong = || {
            Problem::invalid(
                "what was uploaded is missing, or does not have the hash and size that the link is for",
                "hash it again, and upload it",
            )
        };
        if self.records.add_content(&permit.project_id, permit.pointer, &key.ok_or_else(wrong)?).await? {
            return Ok(());
        }
        Err(Problem::new(Code::Unavailable, "the upload was collected before it ended", "send it again").into())
    }
}

fn admit(settings: &Settings, room: &mut u64, pointer: Pointer) -> Result<(), String> {
    if pointer.size > settings.file_size {
        return Err(format!("it is over the project's file-size limit of {}", exact_size(settings.file_size)));
    }
    if pointer.size > settings.lfs_total {
        return Err(over_total("", "lfs-total", settings.lfs_total).reason);
    }
    *room =
        room.checked_sub(pointer.size).ok_or_else(|| over_total("", "stored-total", settings.stored_total).reason)?;
    Ok(())
}
