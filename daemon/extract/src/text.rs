//! A document's text as it is written: plain lines between marks, up to a limit.

use std::collections::HashSet;

use ws_shared::document::{ATTACHMENT, MARK_START, PLAIN_TEXT, mark, status};
use ws_shared::proto::Description;
use ws_shared::settings::rounded_size;
use ws_shared::text::{count, truncate};

use crate::Extracted;
use crate::profile::profiled;

const BRIEF_BYTES: usize = 200;
/// A text this short is as soon read as its profile.
const SHORT_BYTES: usize = 300;
const MAX_REASONS: usize = 5;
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
    reasons: Vec<String>,
    pub has_unread_scans: bool,
    margins: HashSet<String>,
    /// The names of the attachments that are being written, from the outermost.
    attachments: Vec<String>,
}

#[derive(Clone)]
pub struct Comment {
    pub author: String,
    pub words: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Margin {
    Header,
    Footer,
    /// What a presentation shows behind its slides.
    Master,
}

/// What is known of a mail, while one of its attachments is written.
pub struct Outer(String, Option<u32>, HashSet<String>);

fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty())).join(" ")
}

/// Whether `raised` would read as a part of the number before it. Then it is written as in `10^3`.
pub fn would_join(before: &str, raised: &str) -> bool {
    before.ends_with(|c: char| c.is_ascii_digit())
        && raised.starts_with(|c: char| c.is_ascii_digit() || "-−".contains(c))
}

/// One short line.
pub fn brief(text: &str) -> String {
    truncate(&on_one_line(text), BRIEF_BYTES).to_owned()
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

    /// Opens the next page, sheet or slide.
    pub fn open(&mut self, unit: &str, name: Option<&str>) {
        let number = *self.pages.insert(self.pages.unwrap_or(0) + 1);
        self.gap();
        self.mark(&name.map_or(format!("{unit} {number}"), |name| format!("{unit} {number}: {name}")));
    }

    /// Says what is left out, or may be wrong.
    pub fn lacks(&mut self, reason: String) {
        let reason =
            self.attachments.last().map_or(reason.clone(), |name| format!("the attachment '{name}': {reason}"));
        self.reasons.push(reason);
    }

    /// Says how many pictures or embedded files are not read.
    pub fn lacks_all(&mut self, number: usize, kind: &str) {
        if number > 0 {
            self.lacks(format!("left out: {}", count(number, kind)));
        }
    }

    pub fn depth(&self) -> usize {
        self.attachments.len()
    }

    pub fn enter_attachment(&mut self, name: &str) -> Outer {
        self.gap();
        self.mark(&format!("{ATTACHMENT}{name}"));
        self.attachments.push(name.into());
        Outer(std::mem::take(&mut self.title), self.pages.take(), std::mem::take(&mut self.margins))
    }

    pub fn leave_attachment(&mut self, Outer(title, pages, margins): Outer) {
        self.attachments.pop();
        (self.title, self.pages, self.margins) = (title, pages, margins);
    }

    /// `cell` is where it is, in a sheet.
    pub fn comment(&mut self, Comment { author, words }: &Comment, cell: Option<&str>) {
        let author = Some(brief(author)).filter(|author| !author.is_empty()).map(|author| format!(" by {author}"));
        let cell = cell.map(|cell| format!(" on {cell}"));
        self.lines(&format!(
            "[Comment{}{}] {}",
            author.unwrap_or_default(),
            cell.unwrap_or_default(),
            on_one_line(words)
        ));
    }

    pub fn loose_comments(&mut self, comments: impl Iterator<Item = Comment>) {
        for (at, comment) in comments.enumerate() {
            if at == 0 {
                self.mark("comments whose places are not known");
            }
            self.comment(&comment, None);
        }
    }

    /// Each is written once, and none that has only a page's number.
    pub fn margin(&mut self, margin: Margin, words: &str) {
        let words = on_one_line(words);
        let is_numbering = |word: &str| {
            matches!(word.to_lowercase().as_str(), "" | "page" | "pages" | "of") || word.parse::<u8>().is_ok()
        };
        let line = format!("[{margin:?}] {words}");
        if !words.split(|c: char| !c.is_alphanumeric()).all(is_numbering) && self.margins.insert(line.clone()) {
            self.lines(&line);
        }
    }

    /// A table's row is one line. One that is empty is left out.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let cells = Vec::from_iter(cells.into_iter().map(|cell| typed(&on_one_line(cell.as_ref()))));
        if let Some(last) = cells.iter().rposition(|cell| !cell.is_empty()) {
            self.line(&format!("| {} |", cells[..=last].join(" | ")));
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
        // Half a number would be another number.
        let line = if self.is_cut {
            truncate(line, room).trim_end_matches(|c: char| c.is_ascii_digit() || ".,".contains(c))
        } else {
            line
        };
        // A document's own words never pass for a mark.
        self.body.extend([if line.starts_with(MARK_START) { " " } else { "" }, line, "\n"]);
    }

    pub fn finish(mut self, format: &str) -> Extracted {
        if self.reasons.len() > MAX_REASONS {
            let more = self.reasons.drain(MAX_REASONS..).count();
            self.reasons.push(format!("and {more} more, which its text marks"));
        }
        if self.is_cut {
            self.reasons.insert(0, format!("its text is cut at {} (--parse-output)", rounded_size(self.limit)));
            self.body += &(mark("the rest is cut") + "\n");
        }
        if !self.has_words && self.reasons.is_empty() {
            self.reasons.push("it has no words in it".into());
        }
        let description = Description {
            format: format.into(),
            title: brief(&self.title),
            pages: self.pages,
            ..Description::new(if self.has_words { status::OK } else { status::NO_TEXT }, self.reasons.join("; "))
        };
        let description = if self.body.len() < SHORT_BYTES || format == PLAIN_TEXT {
            description
        } else {
            profiled(description, &self.body)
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

    #[test]
    fn a_cut_leaves_no_part_of_a_number() {
        let mut text = Text::new(Text::new(0).body.len() as u64 + 10);
        text.lines("Total 1,234,567");
        assert!(text.body.ends_with("\nTotal \n"), "{}", text.body);
    }
}
