//! Joining the lines of a printed sentence, so that grep finds a phrase across them. A table's rows stay apart.

use ws_shared::text::is_unspaced;

/// A shorter line ended because its writer ended it.
const FULL_LINE_CHARACTERS: usize = 20;
const SHORT_WORD: usize = 3;

/// What goes between a line and the next, if the next continues it.
fn joint(line: &str, next: &str) -> Option<&'static str> {
    let (last, first) = (line.chars().next_back()?, next.chars().next()?);
    line.chars().nth(FULL_LINE_CHARACTERS)?;
    if is_unspaced(first) && (is_unspaced(last) || matches!(last, '，' | '、')) {
        return (line.split_whitespace().count() <= 2).then_some("");
    }
    let word = line.rsplit(' ').next()?;
    let hangs = last == ',' || word.len() <= SHORT_WORD && word.chars().all(char::is_lowercase);
    match last {
        '-' if word.len() > 1 && word.contains(char::is_alphabetic) && first.is_alphabetic() => Some(""),
        _ if last.is_alphabetic() && first.is_lowercase() || hangs && first.is_alphabetic() => Some(" "),
        _ => None,
    }
}

pub fn reflowed(page: &str) -> String {
    let (mut text, mut last) = (String::with_capacity(page.len()), None);
    for line in page.lines().map(str::trim) {
        text.extend(last.replace(line).map(|last| joint(last, line).unwrap_or("\n")));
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
        let chinese = "服务设施出入口加减速车道用地指标应根据项目实\n际需要设置。";
        assert_eq!(reflowed(chinese), chinese.replace('\n', ""));
        let apart = "Fees by kind of vessel and berth\nFerries and small boats 12 14\nother vessels of all kinds 3 -\nTotal for the harbour, and\n- an item\nshort\nlines";
        assert_eq!(reflowed(apart), apart);
    }
}
