//! Keeping the files of a run that is rolled back, where their writer can get at them.

use std::fs::File;
use std::io;

use rustix::fs::{AtFlags, Mode, OFlags};
use ws_shared::path::{STATE_FOLDER, WsPath};

use super::{FileKind, Folder, Place, Stamp, Stat, linux, stat_in};

const ROLLED_BACK: &str = "rolled-back";

impl Folder {
    /// From the attached folder's top.
    pub fn keepsakes_of(unit: u64) -> String {
        format!("{STATE_FOLDER}/{ROLLED_BACK}/{unit}")
    }

    pub fn flush_all(&self) -> io::Result<()> {
        linux::sync_file_system(&self.swap)
    }

    /// Returns the stamp of the file that it kept. None if there is no file.
    pub fn keep(&self, unit: u64, path: &WsPath) -> io::Result<Option<Stamp>> {
        let Some(stat) = self.stat(Place::Path(path))?.filter(|stat| stat.mode().is_some()) else { return Ok(None) };
        let (folder, name) = path.split();
        let (source, target) =
            (self.walk(folder, false)?, self.walk(&format!("{}/{folder}", Self::keepsakes_of(unit)), true)?);
        rustix::fs::unlinkat(&target, name, AtFlags::empty()).ok();
        if rustix::fs::linkat(&source, name, &target, name, AtFlags::empty()).is_ok() {
            return Ok(Some(stat_in(&target, name)?.stamp_of_content()));
        } else if stat.kind == FileKind::Link {
            rustix::fs::symlinkat(self.read_link(Place::Path(path))?, &target, name)?;
            return Ok(Some(stat.stamp_of_content()));
        }
        // Another user's file takes no link.
        let (mut file, flags) =
            (self.open_file(Place::Path(path))?, OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC);
        let (stamp, mut copy) = (
            Stat::of(&file)?.stamp_of_content(),
            File::from(rustix::fs::openat(&target, name, flags, Mode::RUSR | Mode::WUSR)?),
        );
        io::copy(&mut file, &mut copy)?;
        copy.set_permissions(file.metadata()?.permissions())?;
        Ok(Some(stamp))
    }
}
