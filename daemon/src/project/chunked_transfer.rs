//! Content on its way from or to a client as chunks: the steps of `ws_shared::chunks::protocol`.

use std::collections::HashMap;

use anyhow::Result;
use ws_shared::chunks::pack::MAX_PACK_BYTES;
use ws_shared::chunks::protocol::{Found, List, MAX_LIKES, Offer, Query, Run, Verdict};
use ws_shared::chunks::read::Located;
use ws_shared::chunks::{MAX_CHUNKS, PackId};
use ws_shared::contract::over_total;
use ws_shared::lfs::pointer::{ContentHash, Pointer};
use ws_shared::problem::{Code, Problem};
use ws_shared::random;
use ws_shared::settings::Settings;

use super::Replica;
use super::transfer::wrong_upload;
use crate::access::permit::{PackUpload, Permit};
use crate::storage::blobs::{Expected, Pieces, new_pack_key};
use crate::storage::chunked::Pack;

fn malformed(what: &str) -> Problem {
    Problem::invalid(format!("that is not a step of an upload in chunks: {what}"), "upgrade the sidecar")
}

impl Replica {
    pub async fn find_chunks(&self, permit: &Permit, query: Query) -> Result<Found> {
        if query.hashes().len() > MAX_CHUNKS {
            let message = format!("a file may have at most {MAX_CHUNKS} chunks");
            return Err(Problem::new(Code::TooLarge, message, "split the file").into());
        }
        let likes = query.likes.iter().filter_map(|like| like[..].try_into().ok()).map(ContentHash);
        let (likes, avoid) = (Vec::from_iter(likes.take(MAX_LIKES)), query.avoid.iter().copied().map(PackId).collect());
        let addresses = self.storage.find_chunks(&permit.project_id, query.hashes(), &likes, avoid).await?;
        Ok(Found { runs: Run::all_of(addresses), wants_checksums: self.direct_store().is_some() })
    }

    /// The new pack, and what its links are for; or why it is refused.
    pub async fn admit_pack(&self, permit: &Permit, offer: &Offer) -> Result<Result<(PackUpload, Pointer), String>> {
        if offer.size > MAX_PACK_BYTES {
            return Err(malformed("the pack is too large").into());
        }
        let checksum = match offer.checksum[..].try_into() {
            Ok(checksum) => ContentHash(checksum),
            Err(_) if self.direct_store().is_none() => permit.pointer.oid,
            Err(_) => return Err(malformed("the pack has no checksum").into()),
        };
        let record = self.records.project(&permit.project_id).await?;
        let limit = Settings::of(&record.project).stored_total;
        if (record.stored_bytes() + offer.size).saturating_add(offer.bytes_to_come) > limit {
            return Ok(Err(over_total("", "stored-total", limit).reason));
        }
        self.expect_garbage(&record).await?;
        let upload = PackUpload { id: random::number()?, made_for: permit.pointer.oid, place: offer.place };
        Ok(Ok((upload, Pointer { oid: checksum, size: offer.size })))
    }

    pub(super) async fn upload_pack(&self, permit: &Permit, pack: PackUpload, content: Pieces) -> Result<()> {
        let (project_id, id, size) = (&permit.project_id, PackId(pack.id), permit.pointer.size);
        let key = new_pack_key(project_id, id)?;
        if !self.storage.blobs.write(&key, Expected::size(size), content).await? {
            return Err(wrong_upload().into());
        }
        self.add_pack(permit, pack, key).await
    }

    pub(super) async fn confirm_pack(&self, permit: &Permit, pack: PackUpload) -> Result<()> {
        let (project_id, id) = (&permit.project_id, PackId(pack.id));
        if self.records.pack(project_id, id).await?.is_some() {
            return Ok(());
        }
        let key = self.confirm_blob(permit, new_pack_key(project_id, id)?).await?;
        self.add_pack(permit, pack, key).await
    }

    async fn add_pack(
        &self,
        permit: &Permit,
        PackUpload { id, made_for, place }: PackUpload,
        key: String,
    ) -> Result<()> {
        self.storage.add_pack(&permit.project_id, PackId(id), key, permit.pointer.size, made_for).await?;
        place.into_iter().for_each(|place| self.storage.hash_ahead(&permit.project_id, made_for, place, PackId(id)));
        Ok(())
    }

    pub async fn finish_chunks(&self, permit: &Permit, list: List) -> Result<Verdict> {
        let addresses = list.addresses().ok_or_else(|| malformed("a chunk has no pack, or there are too many"))?;
        self.storage.finish_chunks(&permit.project_id, permit.pointer, addresses).await
    }

    pub async fn lay_out(&self, permit: &Permit) -> Result<(Vec<Located>, HashMap<PackId, Pack>)> {
        self.storage.lay_out(&permit.project_id, permit.pointer, &permit.key).await
    }
}
