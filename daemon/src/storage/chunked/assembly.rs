//! Reading content out of its chunks, while collections move them.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use ws_shared::chunks::plan::spans_of;
use ws_shared::chunks::read::{Damage, Fault, Located, Packs, Reader};
use ws_shared::chunks::{Address, PackId};
use ws_shared::lfs::pointer::{ContentHasher, Pointer};
use ws_shared::problem::Problem;

use super::packs::{Indexes, Pack};
use super::{Broken, unless_broken};
use crate::storage::Storage;
use crate::storage::blobs::{Blobs, Pieces};
use crate::support::errors::into_io;

/// So many bytes go to the thread that hashes at a time.
const HASHED_TOGETHER: usize = 1 << 20;

struct Keys {
    blobs: Arc<dyn Blobs>,
    /// With each pack's size.
    keys: HashMap<PackId, (String, u64)>,
}

impl Keys {
    fn of<'a>(storage: &Storage, packs: impl IntoIterator<Item = (&'a PackId, &'a Pack)>) -> Self {
        let keys = packs.into_iter().map(|(id, pack)| (*id, (pack.record.key.clone(), pack.record.size))).collect();
        Self { blobs: storage.blobs.clone(), keys }
    }

    /// S3 answers a range beyond the end of a pack that is cut short with an error.
    async fn damage_behind(&self, fault: Fault) -> Result<(PackId, Damage)> {
        let (id, error) = match fault {
            Fault::Damaged(id, damage) => return Ok((id, damage)),
            Fault::Unreadable(id, error) => (id, error),
        };
        let Some((key, size)) = self.keys.get(&id) else { return Err(error.into()) };
        match self.blobs.size(key).await? {
            None => Ok((id, Damage::Missing)),
            Some(stored) if stored < *size => Ok((id, Damage::Cut)),
            Some(_) => Err(error.into()),
        }
    }
}

impl Packs for Keys {
    async fn open(&self, pack: PackId, range: Range<u64>) -> io::Result<Option<Pieces>> {
        let Some((key, _)) = self.keys.get(&pack) else { return Ok(None) };
        self.blobs.read(key, range).await.map_err(into_io)
    }
}

pub(super) struct Assembly {
    storage: Storage,
    project_id: String,
    /// Of the chunks that are yet to be read.
    addresses: std::vec::IntoIter<Address>,
    reader: Reader<Keys>,
}

impl Assembly {
    pub async fn open(storage: &Storage, project_id: &str, addresses: Vec<Address>) -> Result<Self> {
        Self::with(storage, project_id, &storage.indexes_for(project_id, &addresses).await?, addresses)
    }

    pub fn with(storage: &Storage, project_id: &str, indexes: &Indexes, addresses: Vec<Address>) -> Result<Self> {
        let reader = Reader::new(Keys::of(storage, &indexes.packs), indexes.locate(&addresses)?);
        Ok(Self {
            storage: storage.clone(),
            project_id: project_id.to_owned(),
            addresses: addresses.into_iter(),
            reader,
        })
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            match self.reader.next().await {
                Ok(chunk) => return Ok(self.addresses.next().and(chunk)),
                Err(fault) => self.follow(fault).await?,
            }
        }
    }

    pub async fn next_stored(&mut self) -> Result<Option<Bytes>> {
        loop {
            match self.reader.next_stored().await {
                Ok(chunk) => return Ok(self.addresses.next().and(chunk)),
                Err(fault) => self.follow(fault).await?,
            }
        }
    }

    /// Goes on if the fault came from a pack having been written anew.
    async fn follow(&mut self, fault: Fault) -> Result<()> {
        let (id, damage) = self.reader.packs.damage_behind(fault).await?;
        let now = self.storage.records.pack(&self.project_id, id).await?;
        if now.zip(self.reader.packs.keys.get(&id)).is_none_or(|(now, (key, _))| now.key == *key) {
            return Err(Broken::Pack(id, damage).into());
        }
        *self = Self::open(&self.storage, &self.project_id, self.addresses.as_slice().to_vec()).await?;
        Ok(())
    }

    /// Reads it all, while another thread hashes.
    pub async fn feed(mut self, mut hasher: ContentHasher) -> Result<ContentHasher> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel::<Vec<Bytes>>(2);
        let hashing = tokio::task::spawn_blocking(move || {
            std::iter::from_fn(|| receiver.blocking_recv()).flatten().for_each(|chunk| hasher.update(&chunk));
            hasher
        });
        let (mut chunks, mut bytes) = (Vec::new(), 0);
        while let Some(chunk) = self.next().await? {
            bytes += chunk.len();
            chunks.push(chunk);
            if bytes >= HASHED_TOGETHER {
                sender.send(std::mem::take(&mut chunks)).await?;
                bytes = 0;
            }
        }
        sender.send(chunks).await?;
        drop(sender);
        Ok(hashing.await?)
    }

    /// `hasher` has taken in what comes before.
    pub async fn require_to_be(self, pointer: Pointer, hasher: ContentHasher) -> Result<()> {
        if self.feed(hasher).await?.finish() == pointer { Ok(()) } else { Err(Broken::Hash.into()) }
    }
}

/// Damage is told to whoever asked for the content, and to the log.
fn explain(pointer: Pointer, error: anyhow::Error) -> anyhow::Error {
    let Some(broken) = error.downcast_ref::<Broken>() else { return error };
    let message = format!("the stored content {} is damaged: {broken}", pointer.oid);
    tracing::error!("{message}");
    Problem::failed(message, "have an admin run `wsd check`; saving the same content again mends it").into()
}

impl Storage {
    /// A content's chunks, and the packs that they are in.
    async fn look_up(
        &self,
        project_id: &str,
        pointer: Pointer,
        key: &str,
    ) -> Result<(Vec<Address>, Vec<Located>, Indexes)> {
        let addresses = self.read_list(pointer.oid, key).await?;
        let indexes = self.indexes_for(project_id, &addresses).await?;
        let chunks = indexes.locate_content(&addresses, pointer.size)?;
        Ok((addresses, chunks, indexes))
    }

    /// `key` is the list's.
    pub async fn lay_out(
        &self,
        project_id: &str,
        pointer: Pointer,
        key: &str,
    ) -> Result<(Vec<Located>, HashMap<PackId, Pack>)> {
        let (_, chunks, indexes) =
            self.look_up(project_id, pointer, key).await.map_err(|error| explain(pointer, error))?;
        Ok((chunks, indexes.packs))
    }

    /// A damaged chunk ends the stream with an error, before any of its bytes.
    pub async fn read_chunks(
        &self,
        project_id: &str,
        pointer: Pointer,
        key: &str,
        range: Range<u64>,
    ) -> Result<Pieces> {
        let (addresses, chunks, indexes) =
            self.look_up(project_id, pointer, key).await.map_err(|error| explain(pointer, error))?;
        let starts: Vec<_> = spans_of(chunks.iter().map(|chunk| chunk.entry.chunk)).map(|span| span.offset).collect();
        let first = starts.partition_point(|start| *start <= range.start).saturating_sub(1);
        let end = starts.partition_point(|start| *start < range.end).max(first);
        let assembly = Assembly::with(self, project_id, &indexes, addresses[first..end].to_vec())?;
        let start = starts.get(first).copied().unwrap_or_default();
        let next = move |(mut assembly, offset): (Assembly, u64)| async move {
            let Some(chunk) = assembly.next().await.map_err(|error| {
                explain(pointer, error).downcast::<Problem>().map_or_else(into_io, io::Error::other)
            })?
            else {
                return Ok(None);
            };
            let inside = |position: u64| position.saturating_sub(offset).min(chunk.len() as u64) as usize;
            Ok(Some((chunk.slice(inside(range.start)..inside(range.end)), (assembly, offset + chunk.len() as u64))))
        };
        Ok(stream::try_unfold((assembly, start), next).boxed())
    }

    /// Reads all of a content, and checks it against its hash.
    pub async fn verify_chunks(&self, project_id: &str, pointer: Pointer, key: &str) -> Result<Result<(), Broken>> {
        let verify = async {
            let (addresses, _, indexes) = self.look_up(project_id, pointer, key).await?;
            Assembly::with(self, project_id, &indexes, addresses)?
                .require_to_be(pointer, ContentHasher::default())
                .await
        };
        unless_broken(verify.await)
    }

    /// Reads all of a pack. Returns the chunks that are damaged, by number.
    pub async fn scrub_pack(&self, id: PackId, pack: &Pack) -> Result<HashMap<u32, Damage>> {
        let (numbers, chunks): (Vec<_>, _) =
            (0..pack.record.chunks).filter_map(|at| Some((at, pack.chunk(at)?))).unzip();
        let (mut reader, mut damaged) = (Reader::new(Keys::of(self, [(&id, pack)]), chunks), HashMap::new());
        for (position, number) in numbers.iter().enumerate() {
            let Err(fault) = reader.next().await else { continue };
            match reader.packs.damage_behind(fault).await? {
                (_, Damage::WrongChunk) => damaged.extend([(*number, Damage::WrongChunk)]),
                (_, of_the_rest) => {
                    damaged.extend(numbers[position..].iter().map(|number| (*number, of_the_rest)));
                    break;
                }
            }
        }
        Ok(damaged)
    }
}
