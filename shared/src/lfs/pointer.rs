use std::fmt;
use std::io::{self, Read, Write};

use nom::branch::alt;
use nom::bytes::complete::{tag, take};
use nom::character::complete::{line_ending, u64 as decimal};
use nom::combinator::{all_consuming, eof, map_opt, opt};
use nom::multi::{many0_count, many1_count};
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const MAX_POINTER_BYTES: usize = 1023;
const VERSION: &str = "https://git-lfs.github.com/spec/v1";
pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// The SHA-256 of large content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContentHash(#[serde(with = "hex")] pub [u8; 32]);

impl ContentHash {
    pub fn from_hex(text: &[u8]) -> Option<Self> {
        if text.iter().any(u8::is_ascii_uppercase) { None } else { hex::FromHex::from_hex(text).ok().map(Self) }
    }
}

impl fmt::Display for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..4]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pointer {
    pub oid: ContentHash,
    pub size: u64,
}

impl Pointer {
    /// Reads a file that is a pointer and nothing else, also with a BOM, CRLF or blank lines.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let blank_to_the_end = all_consuming(many0_count(line_ending));
        (file.len() <= MAX_POINTER_BYTES)
            .then(|| terminated(pointer, blank_to_the_end).parse(file).ok())?
            .map(|(_, found)| found)
    }

    /// Reads a pointer and whatever was appended to it.
    pub fn parse_start(file: &[u8]) -> Option<(Self, &[u8])> {
        pointer(file).ok().map(|(rest, found)| (found, rest))
    }

    /// Whether a file opens as a pointer does, well-formed or not.
    pub fn is_claimed_by(file: &[u8]) -> bool {
        version_line(file).is_ok()
    }

    pub fn encode(&self) -> Vec<u8> {
        format!("version {VERSION}\noid sha256:{}\nsize {}\n", self.oid, self.size).into_bytes()
    }

    /// Hashes all that `content` yields, copying it to `copy` on the way.
    pub fn of(content: &mut dyn Read, copy: &mut dyn Write) -> io::Result<Self> {
        let mut hasher = ContentHasher::default();
        let mut buffer = vec![0; 128 * 1024];
        loop {
            match content.read(&mut buffer) {
                Ok(0) => return Ok(hasher.finish()),
                Ok(length) => {
                    hasher.update(&buffer[..length]);
                    copy.write_all(&buffer[..length])?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn of_bytes(content: &[u8]) -> Self {
        let mut hasher = ContentHasher::default();
        hasher.update(content);
        hasher.finish()
    }
}

#[derive(Default)]
pub struct ContentHasher {
    digest: Sha256,
    size: u64,
}

impl ContentHasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.digest.update(bytes);
        self.size += bytes.len() as u64;
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn finish(self) -> Pointer {
        Pointer { oid: ContentHash(self.digest.finalize().into()), size: self.size }
    }
}

impl Write for ContentHasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn version_line(input: &[u8]) -> IResult<&[u8], &[u8]> {
    let known = alt((tag(VERSION), tag("https://hawser.github.com/spec/v1"), tag("http://git-media.io/v/2")));
    delimited((opt(tag(BOM)), many0_count(line_ending), tag("version ")), known, many1_count(line_ending)).parse(input)
}

/// Extension lines are not read: such content needs a program that only its author has.
fn pointer(input: &[u8]) -> IResult<&[u8], Pointer> {
    let oid = delimited(tag("oid sha256:"), map_opt(take(64usize), ContentHash::from_hex), many1_count(line_ending));
    let size = delimited(tag("size "), decimal, alt((line_ending, eof)));
    preceded(version_line, (oid, size)).map(|(oid, size)| Pointer { oid, size }).parse(input)
}
