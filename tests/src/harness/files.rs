use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use ws_shared::git::Mode;

use super::Run;

pub type Tree = BTreeMap<String, (Mode, Vec<u8>)>;

/// Every file and link, but for the sidecar's and Git's own.
pub fn tree(root: &Path) -> Tree {
    let (mut files, mut folders) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let (name, metadata) =
                (path.strip_prefix(root).unwrap().to_string_lossy().into_owned(), path.symlink_metadata().unwrap());
            if [".ws", "_workspace", ".git"].contains(&name.as_str()) {
            } else if metadata.is_dir() {
                folders.push(path);
            } else if metadata.is_symlink() {
                files.insert(name, (Mode::Link, fs::read_link(&path).unwrap().into_os_string().into_encoded_bytes()));
            } else if metadata.is_file() {
                let mode = if metadata.permissions().mode() & 0o100 == 0 { Mode::File } else { Mode::Executable };
                files.insert(name, (mode, fs::read(&path).unwrap()));
            }
        }
    }
    files
}

pub fn copy_tree(from: &Path, to: &Path) {
    Command::new("cp").arg("-a").arg(from.join(".")).arg(to).run().ok();
}

/// In bytes. What vanishes meanwhile counts as nothing.
pub fn disk_use(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| disk_use(&entry.path())).sum::<u64>();
    inside + path.symlink_metadata().map_or(0, |metadata| metadata.blocks() * 512)
}

/// Binary content that does not compress.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes[1..]);
    bytes
}
