//! Joining the lines of a printed sentence, so that grep finds a phrase across them. A table's rows stay apart.

use ws_shared::text::{is_unspaced, truncate};

use crate::text::GAP;

/// A shorter line ended because its writer ended it.
const FULL_LINE_CHARACTERS: usize = 20;
const SHORT_WORD: usize = 3;
const EVIDENCE_BYTES: usize = 16 * 1024;
/// These keep their hyphen.
const COMPOUNDS: [&str; 9] = ["non", "self", "long", "short", "year", "third", "well", "full", "cross"];

/// What goes between a line and the next, if the next continues it.
fn joint(line: &str, next: &str) -> Option<&'static str> {
    let (last, first) = (line.chars().next_back()?, next.chars().next()?);
    line.chars().nth(FULL_LINE_CHARACTERS).filter(|_| !(line.contains(GAP) && next.contains(GAP)))?;
    if is_unspaced(first) && (is_unspaced(last) || matches!(last, '，' | '、')) {
        return (line.split_whitespace().count() <= 2).then_some("");
    }
    let word = line.rsplit(' ').next()?;
    let hangs = last == ',' || word.len() <= SHORT_WORD && word.chars().all(char::is_lowercase);
    match last {
        '-' if word.len() > 1 && word.contains(char::is_alphabetic) && first.is_alphabetic() => Some(""),
        '\u{ad}' => Some(""),
        _ if last.is_alphabetic() && first.is_lowercase() || hangs && first.is_alphabetic() => Some(" "),
        _ => None,
    }
}

/// Whether a hyphen at a line's end only splits a word. The rest of the page shows how the parts are used.
fn is_one_word(line: &str, next: &str, page: &str) -> bool {
    let is_apart = |c: char| !c.is_alphabetic();
    let (head, tail) =
        (line.rsplit(is_apart).next().unwrap_or_default(), next.split(is_apart).next().unwrap_or_default());
    let stands_alone =
        |part: &str| part.len() > SHORT_WORD && page.split(is_apart).filter(|word| *word == part).nth(1).is_some();
    head.ends_with(char::is_lowercase)
        && tail.starts_with(char::is_lowercase)
        && (page.contains(&format!("{head}{tail}"))
            || !COMPOUNDS.contains(&head) && !stands_alone(head) && !page.contains(&format!("{head}-{tail}")))
}

pub fn reflowed(page: &str) -> String {
    let (mut text, mut last) = (String::with_capacity(page.len()), None);
    for line in page.lines().map(str::trim) {
        match last.replace(line).map(|last| (joint(last, line), last.strip_suffix('-'))) {
            Some((Some(_), Some(split))) if is_one_word(split, line, truncate(page, EVIDENCE_BYTES)) => {
                text.pop();
            }
            Some((joint, _)) => text += joint.unwrap_or("\n"),
            None => {}
        }
        text += line;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentences_are_joined_and_rows_headings_and_lists_are_not() {
        let prose =
            "The harbour office proposes to \nraise the fees that are paid by the\nNorthern Line at each year-\nend.";
        assert_eq!(
            reflowed(prose),
            "The harbour office proposes to raise the fees that are paid by the Northern Line at each year-end."
        );
        assert_eq!(
            reflowed("A berth has a daily har-\nbour fee, and so a berth-\nholder pays."),
            "A berth has a daily harbour fee, and so a berth-holder pays."
        );
        let chinese = "服务设施出入口加减速车道用地指标应根据项目实\n际需要设置。";
        assert_eq!(reflowed(chinese), chinese.replace('\n', ""));
        let apart = "Fees by kind of vessel and berth\nFerries and small boats 12 14\nother vessels of all kinds 3 -\nTotal for the harbour, and\n- an item\nshort\nlines";
        assert_eq!(reflowed(apart), apart);
        let rows = "timeout  seconds before giving up\nretries  attempts";
        assert_eq!(reflowed(rows), rows);
    }
}
