//! The visible words of a web page. Its tags are read as a stream, so no nesting can make it slow.

use encoding_rs::{Encoding, UTF_8};
use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use crate::text::{Text, would_join};

const UNSEEN: &[&str] = &["script", "style", "template", "noscript", "iframe", "noembed", "noframes", "datalist"];
const VOID: &[&str] =
    &["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"];
const PARAGRAPHS: &[&str] =
    &["p", "pre", "table", "ul", "ol", "dl", "blockquote", "hr", "h1", "h2", "h3", "h4", "h5", "h6"];
const BLOCKS: &[&str] = &[
    "address",
    "article",
    "aside",
    "br",
    "caption",
    "dd",
    "details",
    "div",
    "dt",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "form",
    "header",
    "li",
    "main",
    "nav",
    "option",
    "section",
    "summary",
    "text",
    "textarea",
];
/// These need no end tag, so one that is hidden could hide all that follows.
const OPEN_ENDED: &[&str] = &["p", "li", "dd", "dt", "td", "th", "tr", "option"];
/// Inputs that do not show their value.
const VALUELESS: &[&str] = &["hidden", "password", "checkbox", "radio"];
const MAX_SPAN: u32 = 100;
/// Where a browser looks for the encoding.
const DECLARATION_BYTES: usize = 1024;

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).into_owned())
}

fn count(tag: &StartTag<()>, name: &str) -> u32 {
    attribute(tag, name).and_then(|number| number.trim().parse::<u16>().ok()).map_or(1, u32::from)
}

fn tokens(html: &[u8]) -> impl Iterator<Item = Token> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).flatten()
}

pub fn read_file(bytes: &[u8], text: &mut Text) {
    let declared = tokens(&bytes[..bytes.len().min(DECLARATION_BYTES)]).find_map(|token| {
        let Token::StartTag(tag) = token else { return None };
        let in_content = || Some(attribute(&tag, "content")?.to_lowercase().split_once("charset=")?.1.to_owned());
        Encoding::for_label(attribute(&tag, "charset").or_else(in_content)?.as_bytes())
    });
    text.title = write(&declared.map_or(UTF_8, Encoding::output_encoding).decode(bytes).0, text);
}

/// Returns its title, or else its first heading.
pub fn write(html: &str, text: &mut Text) -> String {
    let mut page = Page::default();
    for token in tokens(html.as_bytes()) {
        match token {
            Token::StartTag(tag) => page.open(&String::from_utf8_lossy(&tag.name), &tag, text),
            Token::EndTag(tag) => page.close(&String::from_utf8_lossy(&tag.name), text),
            Token::String(words) => page.add(&String::from_utf8_lossy(&words)),
            _ => {}
        }
    }
    page.end_row(text);
    page.title.or(page.heading).unwrap_or_default()
}

#[derive(Default)]
struct Page {
    /// The element that hides what comes now, and how many of its name are open.
    hidden: Option<(String, usize)>,
    line: String,
    /// What starts the line, if it gets any words.
    label: String,
    targets: String,
    /// The cells before this one, inside a table's row.
    row: Option<Vec<String>>,
    /// For each column, how many rows from this one on are covered by a cell.
    covered: Vec<u32>,
    /// The open lists, each with its next number if it has numbers.
    lists: Vec<Option<u32>>,
    is_raised: bool,
    is_preformatted: bool,
    is_in_title: bool,
    title: Option<String>,
    heading: Option<String>,
}

impl Page {
    fn open(&mut self, name: &str, tag: &StartTag<()>, text: &mut Text) {
        let is_empty = VOID.contains(&name) || tag.self_closing;
        if let Some((hiding, depth)) = &mut self.hidden {
            *depth += usize::from(hiding == name && !is_empty);
            return;
        }
        let style = attribute(tag, "style").unwrap_or_default().to_lowercase().replace(' ', "");
        let is_hidden = attribute(tag, "hidden").is_some() || style.contains("display:none");
        if UNSEEN.contains(&name) || is_hidden && !OPEN_ENDED.contains(&name) {
            self.hidden = (!is_empty).then(|| (name.to_owned(), 1));
            return;
        }
        self.separate(name, text);
        match name {
            "title" => self.is_in_title = !is_empty,
            "pre" => self.is_preformatted = true,
            "sup" => self.is_raised = true,
            "del" => self.line += "[deleted: ",
            "ol" | "ul" => self.lists.push((name == "ol").then(|| count(tag, "start"))),
            "li" => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                self.label = number.map_or("- ".into(), |next| format!("{}. ", std::mem::replace(next, *next + 1)));
            }
            "input" if attribute(tag, "type").is_none_or(|kind| !VALUELESS.contains(&kind.to_lowercase().as_str())) => {
                self.line.extend(attribute(tag, "value").map(|value| format!(" {value} ")));
            }
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => self.label = "#".repeat(name[1..].parse().unwrap_or(1)) + " ",
            "img" => {
                self.line.extend(attribute(tag, "alt").filter(|alt| !alt.is_empty()).map(|alt| format!("[{alt}]")))
            }
            "a" => {
                let target = attribute(tag, "href").filter(|target| target.starts_with("http"));
                self.targets.extend(target.map(|target| format!(" <{target}>")));
            }
            "td" | "th" => {
                let cell = self.take_line();
                match &mut self.row {
                    Some(row) => row.push(cell),
                    None => self.row = Some(Vec::from_iter(Some(cell).filter(|before| !before.is_empty()))),
                }
                self.cover(count(tag, "colspan"), count(tag, "rowspan"));
            }
            _ => {}
        }
    }

    /// Passes the places that earlier cells cover, so that a cell stays in its column, and covers its own.
    fn cover(&mut self, columns: u32, rows: u32) {
        let Some(row) = &mut self.row else { return };
        while self.covered.get(row.len()).is_some_and(|rows| *rows > 0) {
            row.push(String::new());
        }
        let end = row.len() + columns.clamp(1, MAX_SPAN) as usize;
        self.covered.resize(self.covered.len().max(end), 0);
        self.covered[row.len()..end].fill(rows.max(1));
    }

    fn close(&mut self, name: &str, text: &mut Text) {
        if let Some((hiding, depth)) = &mut self.hidden {
            *depth -= usize::from(hiding == name);
            self.hidden.take_if(|(_, depth)| *depth == 0);
            return;
        }
        self.separate(name, text);
        match name {
            "del" => self.line.push(']'),
            "ol" | "ul" => drop(self.lists.pop()),
            "table" => self.covered.clear(),
            _ => {}
        }
        self.is_raised &= name != "sup";
        self.is_in_title &= name != "title";
        self.is_preformatted &= name != "pre";
    }

    fn add(&mut self, words: &str) {
        if self.is_in_title {
            self.title.get_or_insert_with(|| words.to_owned());
        } else if self.hidden.is_none() {
            let is_exponent = std::mem::take(&mut self.is_raised) && would_join(&self.line, words);
            self.line.extend([if is_exponent { "^" } else { "" }, words]);
        }
    }

    fn separate(&mut self, name: &str, text: &mut Text) {
        let is_paragraph = PARAGRAPHS.contains(&name);
        if matches!(name, "tr" | "table") || self.row.is_none() && (is_paragraph || BLOCKS.contains(&name)) {
            self.end_row(text);
            if is_paragraph {
                text.gap();
            }
        } else if is_paragraph || BLOCKS.contains(&name) {
            self.line.push(' ');
        }
    }

    /// Links' targets go last, so that they split no sentence.
    fn take_line(&mut self) -> String {
        let line = std::mem::take(&mut self.line);
        let words = Vec::from_iter(line.split_whitespace()).join(" ");
        let targets = std::mem::take(&mut self.targets);
        if words.is_empty() { words } else { words + &targets }
    }

    fn end_row(&mut self, text: &mut Text) {
        if self.is_preformatted && self.row.is_none() {
            return text.verbatim(std::mem::take(&mut self.line).trim_matches(['\r', '\n']));
        }
        let last = self.take_line();
        if self.row.is_some() {
            self.covered.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
            self.covered.truncate(self.covered.iter().rposition(|rows| *rows > 0).map_or(0, |last| last + 1));
        }
        match self.row.take() {
            // A table of one column only lays out the page.
            Some(row) if !row.is_empty() => text.row(row.into_iter().chain([last])),
            _ if last.is_empty() => return,
            _ => {
                text.lines(&format!("{}{last}", self.label));
                self.heading = self.heading.take().or(self.label.starts_with('#').then_some(last));
            }
        }
        self.label.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visible(html: &[u8]) -> (String, String) {
        let mut text = Text::new(1000);
        read_file(html, &mut text);
        let done = text.finish("html");
        (done.description.title, done.text.unwrap_or_default().split_once('\n').unwrap().1.trim().into())
    }

    #[test]
    fn a_page_gives_what_a_reader_sees() {
        for (html, title, words) in [
            (&b"<title>Tides</title><style>p{}</style><h2>High <b>wa</b>ter</h2>"[..], "Tides", "## High water"),
            (b"<script>if (a<b) x='</div>'</script><h1>One</h1>a&nbsp;&amp;\r\nb<br>c", "One", "# One\n\na & b\nc"),
            (b"<div hidden><div>no</div>no</div>yes<i style='DISPLAY: none'>no</i>", "", "yes"),
            (
                b"<img src='data:image/png;base64,AAAA' alt=Map> <a href=https://a.example>go</a> on",
                "",
                "[Map] go on <https://a.example>",
            ),
            (b"<table><tr><th><th>Fee<tr><td><p>Small<p>boat<td>12</table>", "", "|  | Fee |\n| Small boat | 12 |"),
            (b"<ul><li><p>one<li>two</ul><pre>\n a\n  b</pre>", "", "- one\n- two\n\n a\n  b"),
            (
                b"10<sup>3</sup> m<sup>2</sup> <del>5</del> <input value=7><ol start=4><li>a<li>b</ol>",
                "",
                "10^3 m2 [deleted: 5] 7\n\n4. a\n5. b",
            ),
            (
                b"<table><tr><td rowspan=2>a<td colspan=2>b<td>c<tr><td>1<td>2<td>3</table>",
                "",
                "| a | b |  | c |\n|  | 1 | 2 | 3 |",
            ),
            (b"<meta charset=windows-1252>Ren\xe9", "", "René"),
            (b"\xff\xfe<\0p\0>\0\xe9\0", "", "é"),
        ] {
            assert_eq!(visible(html), (title.into(), words.into()));
        }
    }
}
