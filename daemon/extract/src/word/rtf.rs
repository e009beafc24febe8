use anydoc::Format;

use super::Anchored;
use crate::Refusal;
use crate::blocks::{Writer, anchor};
use crate::text::{Comment, Margin, Text};

/// The control word that opens the group at the start of `rest`, and its length with what comes before it.
fn opener(rest: &[u8]) -> Option<(&[u8], usize)> {
    let word = rest.strip_prefix(b"{")?.trim_ascii_start();
    let word = word.strip_prefix(b"\\*").unwrap_or(word).trim_ascii_start().strip_prefix(b"\\")?;
    let length = word.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    Some((&word[..length], rest.len() - word.len() + length))
}

/// Of the group at the start of `rest`, with both braces.
fn group_length(rest: &[u8]) -> usize {
    let (mut depth, mut at) = (0, 0);
    while let Some(byte) = rest.get(at) {
        at += if *byte == b'\\' { 2 } else { 1 };
        depth += i64::from(*byte == b'{') - i64::from(*byte == b'}');
        if depth == 0 {
            break;
        }
    }
    at.min(rest.len())
}

pub fn prepare<'a>(bytes: &'a [u8], text: &mut Text) -> Result<Anchored<'a>, Refusal> {
    // The code page and the fonts say what a group's bytes mean.
    let mut setting =
        bytes[..bytes.iter().skip(1).take(200).position(|byte| *byte == b'{').map_or(5, |at| at + 1)].to_vec();
    let (mut anchored, mut comments, mut author, mut at) = (Vec::new(), Vec::new(), String::new(), 0);
    while let Some(rest) = bytes.get(at..).filter(|rest| !rest.is_empty()) {
        let is_aside = |(name, _): &(&[u8], usize)| {
            matches!(*name, b"fonttbl" | b"atnauthor" | b"annotation")
                || name.len() <= 7
                    && (name.starts_with(b"header") || name.starts_with(b"footer"))
                    && !name.ends_with(b"y")
        };
        let Some((name, start)) = opener(rest).filter(is_aside) else {
            let length = if rest[0] == b'\\' { rest.len().min(2) } else { 1 };
            anchored.extend(&rest[..length]);
            at += length;
            continue;
        };
        let group = &rest[..group_length(rest).max(start)];
        at += group.len();
        // It also ends the control word before it.
        anchored.extend(b"{}");
        let words = || {
            let document =
                anydoc::to_document(&[&setting[..], b"{\\plain", &group[start..], b"}"].concat(), Format::Rtf)?;
            Ok::<_, Refusal>(Writer::new(&document, Vec::new()).on_one_line(&document.blocks))
        };
        match name {
            b"fonttbl" => {
                setting.extend(group);
                anchored.extend(group);
            }
            b"atnauthor" => author = words()?,
            b"annotation" => {
                let escape = |c: u16| format!("\\u{} ", c.cast_signed());
                anchored.extend(
                    format!("{{\\uc0{}}}", String::from_iter(anchor(comments.len()).encode_utf16().map(escape)))
                        .bytes(),
                );
                comments.push(Comment { words: words()?, author: std::mem::take(&mut author) });
            }
            _ => text.margin(if name.starts_with(b"header") { Margin::Header } else { Margin::Footer }, &words()?),
        }
    }
    Ok((if comments.is_empty() { bytes.into() } else { anchored.into() }, comments))
}
