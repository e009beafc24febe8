//! A repository's packs. Every object is in one, and every pack gets a name that no other ever had.
//! So whoever deletes a pack knows what is in it, whatever happened since it was listed.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::process::{Command, Output};

use anyhow::Result;
use tempfile::{NamedTempFile, TempDir};
use ws_shared::git::Memory;

use super::command;
use super::repository::Repository;
use crate::support::durable::{self, unless_absent};

#[derive(Clone, Debug, PartialEq)]
pub struct Pack {
    /// Without an extension.
    pub name: String,
    pub bytes: u64,
    /// Readers find a pack by its index. One without is on its way in, or was when its process was killed.
    pub has_index: bool,
}

impl Repository {
    pub fn packs(&self) -> io::Result<Vec<Pack>> {
        let mut packs = BTreeMap::new();
        for entry in unless_absent(fs::read_dir(self.pack_folder()))?.into_iter().flatten() {
            let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), unless_absent(entry.metadata())?)))?;
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let pack = packs.entry(name.clone()).or_insert(Pack { name, bytes: 0, has_index: false });
            if is_index(&path) {
                pack.has_index = true;
            } else {
                pack.bytes += metadata.map_or(0, |metadata| metadata.len());
            }
        }
        Ok(packs.into_values().collect())
    }

    pub fn remove_packs(&self, packs: &[Pack]) -> io::Result<()> {
        for file in packs.iter().flat_map(|pack| ["idx", "pack"].map(|extension| format!("{}.{extension}", pack.name)))
        {
            unless_absent(fs::remove_file(self.pack_folder().join(file)))?;
        }
        self.close();
        Ok(())
    }

    /// Adds objects that the server made. Returns the bytes that they take.
    pub fn add_objects(&self, objects: &Memory) -> Result<u64> {
        let (indexed, scratch) = (objects.indexed_pack()?, self.scratch.path()?);
        let draft = |bytes| NamedTempFile::new_in(scratch).and_then(|mut file| file.write_all(bytes).map(|()| file));
        let (mut pack_file, mut index_file) = (draft(&indexed.pack)?, draft(&indexed.index)?);
        self.take_pack(pack_file.path(), index_file.path())?;
        [&mut pack_file, &mut index_file].into_iter().for_each(|moved| moved.disable_cleanup(true));
        durable::sync(&self.pack_folder())?;
        self.remember(objects, &indexed);
        Ok(indexed.pack.len() as u64)
    }

    /// The caller flushes the folder.
    fn take_pack(&self, pack: &Path, index: &Path) -> io::Result<()> {
        let name = self.pack_folder().join(format!("pack-{}", ws_shared::random::hex::<20>()?));
        let (pack_synced, index_synced) = ws_shared::threads::both(|| durable::sync(pack), || durable::sync(index));
        pack_synced.and(index_synced)?;
        fs::rename(pack, name.with_extension("pack"))?;
        fs::rename(index, name.with_extension("idx"))
    }
}

fn is_index(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "idx")
}

/// The outcome of a command that writes packs. If it failed because of the disk, the disk's own error is the cause.
fn written(name: &str, repository: &Repository, output: Output) -> Result<()> {
    command::succeeded(name, output).map(drop).map_err(|failure| match repository.scratch.try_writing() {
        Ok(()) => failure,
        Err(cause) => anyhow::Error::from(cause).context(failure.to_string()),
    })
}

/// Where Git writes new packs while it reads the repository's. Dropping it leaves nothing.
pub struct Workbench(TempDir);

impl Workbench {
    pub fn beside(repository: &Repository) -> io::Result<Self> {
        let folder = repository.scratch.folder()?;
        fs::create_dir(folder.path().join("pack")).map(|()| Self(folder))
    }

    pub fn objects_folder(&self) -> &Path {
        self.0.path()
    }

    pub fn git(&self, repository: &Repository) -> Command {
        let mut git = command::git(&repository.path);
        git.env("GIT_OBJECT_DIRECTORY", self.0.path()).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", "objects");
        // `admit` flushes, once the pack is known to be wanted.
        git.args(["-c", "core.fsync=none", "-c", "pack.writeReverseIndex=false"]);
        git
    }

    pub fn add_objects(&self, repository: &Repository, objects: &Memory) -> Result<()> {
        let mut pack = objects.write_pack(BufWriter::new(repository.scratch.file()?))?;
        pack.rewind()?;
        let output = self.git(repository).args(["index-pack", "--stdin"]).stdin(pack.into_inner()?).output()?;
        written("index-pack", repository, output)
    }

    /// Runs `git pack-objects`, whose options say what `input` names.
    pub fn pack(&self, repository: &Repository, options: &[&str], input: &[String]) -> Result<()> {
        let mut git = self.git(repository);
        git.args([
            "pack-objects",
            "--quiet",
            "--non-empty",
            "--delta-base-offset",
            "--threads=1",
            "--window-memory=128m",
        ]);
        git.args(options).arg(self.0.path().join("pack/pack")).stdin(command::lines(&repository.scratch, input)?);
        written("pack-objects", repository, git.output()?)
    }

    /// Moves the packs into the repository, durably. Returns their size.
    pub fn admit(self, repository: &Repository) -> io::Result<u64> {
        let mut bytes = 0;
        for entry in fs::read_dir(self.0.path().join("pack"))?
            .collect::<io::Result<Vec<_>>>()?
            .iter()
            .filter(|entry| is_index(&entry.path()))
        {
            let pack = entry.path().with_extension("pack");
            bytes += pack.metadata()?.len();
            repository.take_pack(&pack, &entry.path())?;
        }
        durable::sync(&repository.pack_folder()).map(|()| bytes)
    }
}
