//! Paths and messages, on the stack.

use core::ffi::CStr;

pub type Path = Text<{ 4096 + 64 }>;

/// What does not fit is dropped.
pub struct Text<const ROOM: usize> {
    /// NUL from `length` on.
    bytes: [u8; ROOM],
    length: usize,
}

impl<const ROOM: usize> Text<ROOM> {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut text = Self { bytes: [0; ROOM], length: 0 };
        parts.iter().for_each(|part| text.push(part));
        text
    }

    /// `read` fills the start of a buffer, and returns how much.
    pub fn read<E>(read: impl FnOnce(&mut [u8]) -> Result<usize, E>) -> Result<Self, E> {
        let mut text = Self::of(&[]);
        text.length = read(&mut text.bytes[..ROOM - 1])?;
        Ok(text)
    }

    pub fn push(&mut self, part: &[u8]) {
        let length = part.len().min(ROOM - 1 - self.length);
        self.bytes[self.length..][..length].copy_from_slice(&part[..length]);
        self.length += length;
    }

    /// Nothing in it can drive a terminal, or end the line.
    pub fn push_shown(&mut self, part: &[u8]) {
        for chunk in part.utf8_chunks() {
            for letter in chunk.valid().chars().chain(chunk.invalid().iter().map(|_| '?')) {
                self.push(if letter.is_control() { '?' } else { letter }.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
    }

    pub fn push_number(&mut self, number: u64) {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(&[b'0' + (number % 10) as u8]);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

/// The folder's part ends in a slash, unless it is empty. Slashes at the end belong to neither.
pub fn split(mut path: &[u8]) -> (&[u8], &[u8]) {
    while let Some(shorter) = path.strip_suffix(b"/") {
        path = shorter;
    }
    path.split_at(path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_and_a_long_one_is_cut() {
        let mut line = Text::<16>::of(&[b"at "]);
        line.push_number(10);
        line.push_shown(b"\xc3\xa9\n\x1b\xff\xc2\x9b and so on");
        assert_eq!(line.c_str().to_str(), Ok("at 10é???? and"));
    }

    #[test]
    fn a_path_splits_before_its_last_name() {
        for (path, folder, name) in [("a", "", "a"), ("/a", "/", "a"), ("../a/b//", "../a/", "b")] {
            assert_eq!(split(path.as_bytes()), (folder.as_bytes(), name.as_bytes()));
        }
    }
}
