//! Users' text on its way into messages, trailers and terminals.

use std::borrow::Cow;

/// Escapes whatever could end a line, drive a terminal or reorder what is shown.
pub fn one_line(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_active) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_active(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// So that a shell takes it for one word.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Chinese, Japanese and Korean, where spaces do not show where a word ends.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3005}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
}

/// A text file's bytes, or its first ones: by their byte order mark, or UTF-8, or else as older Windows programs write.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let is_utf8 = str::from_utf8(bytes)
        .err()
        .is_none_or(|error| error.error_len().is_none() && !bytes[..error.valid_up_to()].is_ascii());
    if is_utf8 { encoding_rs::UTF_8 } else { encoding_rs::WINDOWS_1252 }.decode(bytes).0
}

pub fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_in_the_encodings_that_people_save() {
        for (bytes, text) in [
            (&b"Ren\xe9"[..], "René"),
            ("\u{feff}René".as_bytes(), "René"),
            (b"\xff\xfe\xe9\0", "é"),
            (b"\xc3\xa9\xc3", "é\u{fffd}"),
        ] {
            assert_eq!(decode(bytes), text);
        }
    }

    #[test]
    fn control_characters_become_visible_and_the_rest_stays() {
        assert_eq!(one_line("é 文\n\u{1b}[2J\u{202e}"), "é 文\\n\\u{1b}[2J\\u{202e}");
    }
}
