//! Seeded files, and telling whether two folders hold the same.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::sync::LazyLock;

use fastrand::Rng;
use sha2::{Digest, Sha256};
use ws_tests::harness::noise;

const TEXT_BYTES: usize = 2000;
const VOCABULARY: usize = 8000;
const PIECE: usize = 1 << 20;

/// Made-up words, each as often as Zipf's law has it, so that text compresses about as prose does.
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(1);
    let mut word = |rank: usize| -> String {
        let letters = [b"tnshrdlcmwfgpb".as_slice(), b"eeaaoiu"].into_iter().cycle();
        letters
            .take(2 + rank.ilog(4) as usize + rng.usize(..3))
            .map(|kind| kind[rng.usize(..kind.len())] as char)
            .collect()
    };
    let vocabulary: Vec<_> = (1..=VOCABULARY).map(&mut word).collect();
    let copies = |(rank, word): (usize, &String)| vec![word.clone(); VOCABULARY / (rank + 1)];
    vocabulary.iter().enumerate().flat_map(copies).collect()
});

/// The first line of one file, and of no other.
pub fn title_of(number: usize) -> String {
    format!("Note {number}:")
}

pub fn text_of(number: usize) -> String {
    let (mut rng, mut text, words) = (Rng::with_seed(number as u64), title_of(number) + "\n", WORDS.as_slice());
    while text.len() < TEXT_BYTES {
        for gap in [" ", " ", " ", " ", ", ", " ", " ", " ", " ", " ", " ", ".\n"] {
            text += &words[rng.usize(..words.len())];
            text += gap;
        }
    }
    text
}

/// Fifty to a folder, two levels deep.
pub fn path_of(number: usize) -> String {
    format!("{}/{}/{}.txt", number / 2000, number / 50 % 40, number % 50)
}

/// The file that an edit goes to, and the line that it appends.
pub fn edit_of(serial: usize, files: usize) -> (usize, String) {
    (serial * 97 % files, format!("Edit {serial}.\n"))
}

#[derive(Clone, Copy)]
pub enum Shape {
    Nested,
    Flat,
}

impl Shape {
    pub fn path(self, number: usize) -> String {
        match self {
            Self::Nested => path_of(number),
            Self::Flat => format!("all/{number}.txt"),
        }
    }

    pub fn write(self, root: &Path, files: usize) {
        for number in 0..files {
            let path = root.join(self.path(number));
            if number.is_multiple_of(50) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
            }
            fs::write(path, text_of(number)).unwrap();
        }
    }
}

/// Binary content that does not compress.
pub fn write_noise(path: &Path, seed: usize, bytes: usize) {
    let mut file = File::create(path).unwrap();
    for start in (0..bytes).step_by(PIECE) {
        file.write_all(&noise(((seed as u64) << 32) + (start / PIECE) as u64, PIECE.min(bytes - start))).unwrap();
    }
}

/// The SHA-256 of every name and content under a folder, but for the sidecar's and Git's own.
pub fn digest(root: &Path) -> String {
    let (mut hash, mut buffer, mut folders) = (Sha256::new(), vec![0; PIECE], vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).collect();
        entries.retain(|entry| [".ws", "_workspace", ".git"].iter().all(|own| entry.file_name() != *own));
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            hash.update(entry.file_name().as_encoded_bytes());
            if entry.file_type().unwrap().is_dir() {
                folders.push(entry.path());
                continue;
            }
            let mut file = File::open(entry.path()).unwrap();
            while let length @ 1.. = file.read(&mut buffer).unwrap() {
                hash.update(&buffer[..length]);
            }
        }
    }
    hex::encode(hash.finalize())
}
