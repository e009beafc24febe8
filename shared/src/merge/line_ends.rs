//! A browser sends every line of an edited text with CRLF, and without the BOM. This gives a file back its own.

use super::unified::align;

/// Each line with its end, which is LF, CRLF, a lone CR or nothing.
fn split(mut text: &str) -> Vec<(&str, &str)> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
        let (end, rest) = rest.split_at(if rest.starts_with("\r\n") { 2 } else { rest.len().min(1) });
        lines.push((line, end));
        text = rest;
    }
    lines
}

/// Lines that stayed keep their ends, and new ones get the end that most lines have.
pub fn like(original: &str, edited: &str) -> String {
    let body = original.strip_prefix('\u{feff}').unwrap_or(original);
    let (old, new) = (split(body), split(edited));
    let usual = ["\r", "\r\n", "\n"]
        .into_iter()
        .max_by_key(|usual| old.iter().filter(|(_, end)| end == usual).count())
        .unwrap_or("\n");
    let [old_text, new_text] =
        [&old, &new].map(|lines| lines.iter().flat_map(|(line, _)| [line, "\n"]).collect::<String>());
    let mut text = original[..original.len() - body.len()].to_owned();
    for aligned in align(old_text.as_bytes(), new_text.as_bytes()) {
        let Some((line, end)) = aligned.new.map(|number| new[number - 1]) else { continue };
        let own = aligned.old.map(|number| old[number - 1].1).filter(|end| !end.is_empty());
        text.extend([line, if end.is_empty() { "" } else { own.unwrap_or(usual) }]);
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_keeps_its_line_ends_and_its_bom() {
        for (original, edited, saved) in [
            ("a\nb\n", "a\r\nx\r\nb\r\n", "a\nx\nb\n"),
            ("\u{feff}a\r\nb", "a\r\nb\r\nc", "\u{feff}a\r\nb\r\nc"),
            ("a\r\nb\nc\rd\n", "a\r\nb\r\nc\r\nx\r\n", "a\r\nb\nc\rx\n"),
            ("", "a\r\n", "a\n"),
        ] {
            assert_eq!(super::like(original, edited), saved);
        }
    }
}
