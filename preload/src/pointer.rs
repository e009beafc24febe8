//! Recognising a pointer without `ws-shared`, which needs a heap. A test holds the two to agree.

use core::ops::RangeInclusive;

/// The sizes of a pointer file, from the oldest spelling to one with a BOM, CRLF and a few blank lines.
pub const FILE_BYTES: RangeInclusive<u64> = 114..=160;
pub const START_BYTES: usize = *FILE_BYTES.end() as usize;

const VERSIONS: [&[u8]; 3] =
    [b"https://git-lfs.github.com/spec/v1", b"https://hawser.github.com/spec/v1", b"http://git-media.io/v/2"];

fn after_line_end(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(b"\n").or(text.strip_prefix(b"\r\n"))
}

fn after_blank_lines(mut text: &[u8]) -> &[u8] {
    while let Some(rest) = after_line_end(text) {
        text = rest;
    }
    text
}

/// The size of the content, if the bytes open with a pointer.
pub fn content_size(start: &[u8]) -> Option<u64> {
    let rest = after_blank_lines(start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start)).strip_prefix(b"version ")?;
    let rest = after_line_end(VERSIONS.iter().find_map(|version| rest.strip_prefix(*version))?)?;
    let (hash, rest) = after_blank_lines(rest).strip_prefix(b"oid sha256:")?.split_at_checked(64)?;
    let rest = after_blank_lines(after_line_end(rest)?).strip_prefix(b"size ")?;
    let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let is_whole = rest.is_empty() || after_line_end(rest).is_some();
    let size = str::from_utf8(digits).ok()?.parse().ok()?;
    (is_whole && hash.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))).then_some(size)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use ws_shared::lfs::pointer::Pointer;

    use super::*;

    fn spelling() -> impl Strategy<Value = Vec<u8>> {
        let end = || prop::sample::select(&["\n", "\n", "\r\n", "\n\n", "", "\r", " \n"][..]);
        let parts =
            (prop::sample::select(&["", "", "\u{feff}", "\n", "#"][..]), 0..VERSIONS.len(), [end(), end(), end()]);
        (parts, any::<u64>(), 0..64u32, any::<bool>()).prop_map(|((start, version, ends), size, shift, is_appended)| {
            let (version, oid) = (str::from_utf8(VERSIONS[version]).unwrap(), Pointer::of_bytes(b"any").oid);
            let ([first, second, third], rest) = (ends, if is_appended { "row\n" } else { "" });
            format!("{start}version {version}{first}oid sha256:{oid}{second}size {}{third}{rest}", size >> shift).into()
        })
    }

    proptest! {
        #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn it_agrees_with_the_sidecar(mut file in spelling(), damage in prop::option::of((0..114usize, any::<u8>()))) {
            if let Some((position, byte)) = damage.filter(|(position, _)| *position < file.len()) {
                file[position] = byte;
            }
            prop_assert_eq!(content_size(&file), Pointer::parse_start(&file).map(|(pointer, _)| pointer.size));
            prop_assert!(Pointer::parse(&file).is_none() || FILE_BYTES.contains(&(file.len() as u64)));
        }
    }
}
