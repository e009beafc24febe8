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

/// Whole lines of CSV, of about that length. It compresses to less than half.
pub fn table_of(seed: u64, length: usize) -> String {
    let (mut rng, mut table) = (fastrand::Rng::with_seed(seed), String::new());
    while table.len() < length {
        let (region, status) = (["north", "south", "east", "west"][rng.usize(..4)], ["paid", "open"][rng.usize(..2)]);
        table += &format!(
            "{},2026-03-{:02},{region},{:x},{status},{}\n",
            table.len(),
            rng.u8(1..29),
            rng.u32(..),
            rng.u16(..)
        );
    }
    table
}

/// SQLite, with one table `rows` of about that size.
pub fn write_database(path: &Path, length: usize) {
    let (mut database, mut rng) = (rusqlite::Connection::open(path).unwrap(), fastrand::Rng::with_seed(1));
    let all = database.transaction().unwrap();
    all.execute("CREATE TABLE rows (id INTEGER PRIMARY KEY, body)", []).unwrap();
    for _ in 0..length / 1024 {
        all.execute("INSERT INTO rows (body) VALUES (?)", [noise(rng.u64(..), 1000)]).unwrap();
    }
    all.commit().unwrap();
}

/// Another row for each `serial`.
pub fn update_row(database: &Path, serial: usize) {
    let update = "UPDATE rows SET body = ?1 WHERE id = 1 + ?2 % (SELECT count(*) FROM rows)";
    let values = (noise(serial as u64, 1000), 7919 * (serial as u32 + 1));
    assert_eq!(rusqlite::Connection::open(database).unwrap().execute(update, values), Ok(1));
}
