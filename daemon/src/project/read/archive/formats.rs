//! The two kinds of archive, written front to back.

use std::io::{self, Read, Write};

use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use ws_shared::git::Mode;
use ws_shared::problem::Problem;
use ws_shared::time::rfc3339;
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{DateTime, ZipWriter};

/// Data that does not compress grows a little, and must still fit 32 bits.
const LARGEST_PLAIN_ZIP_ENTRY: u64 = 3 << 30;

pub enum Archive<W: Write> {
    Zip(Box<ZipWriter<StreamWriter<W>>>, SimpleFileOptions),
    /// With the time of its files, in seconds.
    Tar(Box<tar::Builder<GzEncoder<W>>>, u64),
}

fn zip_time(time: u64) -> Option<DateTime> {
    let text = rfc3339(time);
    let field = |start: usize| text.get(start..start + 2)?.parse().ok();
    DateTime::from_date_and_time(text.get(..4)?.parse().ok()?, field(5)?, field(8)?, field(11)?, field(14)?, field(17)?)
        .ok()
}

fn tar_header(kind: tar::EntryType, permissions: u32, size: u64, seconds: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(permissions);
    header.set_size(size);
    header.set_mtime(seconds);
    header.set_uid(0);
    header.set_gid(0);
    header
}

impl<W: Write> Archive<W> {
    /// All its files get this time.
    pub fn new(format: &str, time: u64, output: W) -> Result<Self, Problem> {
        match format {
            "zip" => {
                let options = SimpleFileOptions::default().last_modified_time(zip_time(time).unwrap_or_default());
                Ok(Self::Zip(ZipWriter::new_stream(output).into(), options))
            }
            "tar.gz" => {
                Ok(Self::Tar(tar::Builder::new(GzEncoder::new(output, Compression::fast())).into(), time / 1000))
            }
            other => Err(Problem::invalid(format!("there is no archive format '{other}'"), "use zip or tar.gz")),
        }
    }

    pub fn add_file(&mut self, name: &str, mode: Mode, size: u64, content: impl Read) -> Result<()> {
        let (permissions, mut content) = (if mode == Mode::Executable { 0o755 } else { 0o644 }, content.take(size));
        match self {
            Self::Zip(zip, options) => {
                let options = options.compression_level(Some(1)).large_file(size > LARGEST_PLAIN_ZIP_ENTRY);
                zip.start_file(name, options.unix_permissions(permissions))?;
                io::copy(&mut content, zip)?;
            }
            Self::Tar(tar, seconds) => tar.append_data(
                &mut tar_header(tar::EntryType::Regular, permissions, size, *seconds),
                name,
                &mut content,
            )?,
        }
        ensure!(content.limit() == 0, "the stored content of {name} is cut short; see `wsd check`");
        Ok(())
    }

    pub fn add_link(&mut self, name: &str, target: &str) -> Result<()> {
        match self {
            Self::Zip(zip, options) => zip.add_symlink(name, target, *options)?,
            Self::Tar(tar, seconds) => {
                tar.append_link(&mut tar_header(tar::EntryType::Symlink, 0o777, 0, *seconds), name, target)?
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let mut output = match self {
            Self::Zip(zip, _) => zip.finish()?.into_inner(),
            Self::Tar(tar, _) => tar.into_inner()?.finish()?,
        };
        Ok(output.flush()?)
    }
}
