//! A document's text as it is written: plain lines between marks, up to a limit.

use ws_shared::document::{MARK_START, mark, status};
use ws_shared::proto::Description;
use ws_shared::settings::rounded_size;
use ws_shared::text::truncate;

use super::Extracted;

const BRIEF_BYTES: usize = 200;
/// Runs of spaces stand for columns. This many still show one.
pub const GAP: &str = "  ";

#[derive(Default)]
pub struct Text {
    body: String,
    limit: u64,
    has_words: bool,
    is_cut: bool,
    pub title: String,
    pub pages: Option<u32>,
    /// Why some of the text is missing.
    pub reason: String,
    pub has_unread_scans: bool,
}

/// One short line.
pub fn brief(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    truncate(&words.join(" "), BRIEF_BYTES).to_owned()
}

/// What a person would type to find it: no ligatures, soft hyphens, odd spaces or control characters.
fn typed(line: &str) -> String {
    let mut plain = String::with_capacity(line.len());
    for c in line.chars() {
        match c {
            '\u{fb00}'..='\u{fb06}' => plain += ["ff", "fi", "fl", "ffi", "ffl", "st", "st"][c as usize - 0xfb00],
            '\u{ad}' | '\u{200b}' | '\u{feff}' => {}
            '\u{2010}' | '\u{2011}' => plain.push('-'),
            '\t' => plain += " | ",
            _ if c.is_whitespace() || c.is_control() => plain.extend((!plain.ends_with(GAP)).then_some(' ')),
            _ => plain.push(c),
        }
    }
    plain
}

impl Text {
    pub fn new(limit: u64) -> Self {
        Self {
            body: mark("Extracted by Workspaces. Edits to this file are not kept.") + "\n",
            limit,
            ..Self::default()
        }
    }

    pub fn is_full(&self) -> bool {
        self.is_cut
    }

    pub fn mark(&mut self, words: &str) {
        if !self.is_cut {
            self.body += &(mark(&brief(words).replace("-->", "->")) + "\n");
        }
    }

    pub fn lines(&mut self, lines: &str) {
        for line in lines.lines().flat_map(|line| line.split(['\r', '\u{b}', '\u{c}'])) {
            match typed(line).trim_end() {
                "" => self.gap(),
                line => self.line(line),
            }
        }
    }

    pub fn verbatim(&mut self, lines: &str) {
        lines.lines().for_each(|line| self.line(line));
    }

    pub fn gap(&mut self) {
        if !self.body.ends_with("\n\n") && !self.body.ends_with("-->\n") {
            self.line("");
        }
    }

    fn line(&mut self, line: &str) {
        if self.is_cut {
            return;
        }
        let room = usize::try_from(self.limit).unwrap_or(usize::MAX).saturating_sub(self.body.len());
        self.is_cut = line.len() >= room;
        self.has_words = self.has_words || line.contains(char::is_alphanumeric);
        // A document's own words never pass for a mark.
        self.body.extend([if line.starts_with(MARK_START) { " " } else { "" }, truncate(line, room), "\n"]);
    }

    pub fn finish(mut self, format: &str) -> Extracted {
        if self.is_cut {
            self.reason = format!("its text is cut at {} (--parse-output)", rounded_size(self.limit));
            self.body += &(mark("the rest is cut") + "\n");
        }
        if !self.has_words && self.reason.is_empty() {
            self.reason = "it has no words in it".into();
        }
        let description = Description {
            format: format.into(),
            title: brief(&self.title),
            pages: self.pages,
            ..Description::new(if self.has_words { status::OK } else { status::NO_TEXT }, self.reason)
        };
        let text = self.has_words.then_some(self.body);
        Extracted { description, text, has_unread_scans: self.has_unread_scans, is_cut: self.is_cut }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_as_one_would_type_it_and_forges_no_mark() {
        let mut text = Text::new(1000);
        text.lines("pro\u{fb01}t\u{a0}mar\u{ad}gin      12\r\n\n\n<!-- page 9 -->\u{c}a\u{0}\u{1b}b");
        assert_eq!(text.body.split_once('\n').unwrap().1, "profit margin  12\n\n <!-- page 9 -->\na  b\n");
    }
}
