//! A document's text, cut into the pieces that are merged. A container reads as `open`, its entries, and `close`.
//! An entry reads as `lead`, `label`, its value, `before_comma`, any comma, and `tail`.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use super::outline::{Body, Member, Shape, Value};
use crate::merge::digest;
use crate::merge::pairs::sorted;

pub struct Node<'a> {
    pub start: usize,
    pub text: &'a str,
    /// A digest of what it means, however it is written.
    pub value: u64,
    /// If it is a string.
    pub string: Option<Cow<'a, str>>,
    pub container: Option<Box<Container<'a>>>,
}

pub struct Container<'a> {
    pub shape: Shape,
    pub has_commas: bool,
    pub has_last_comma: bool,
    /// All before the first entry's label.
    pub open: &'a str,
    pub entries: Vec<Entry<'a>>,
    pub close: &'a str,
    /// The space that an entry has before it, unless it is the first.
    pub usual_lead: String,
}

pub struct Entry<'a> {
    pub key: Cow<'a, str>,
    pub is_section: bool,
    /// The comments and the space before it. The first entry has none.
    pub lead: Option<&'a str>,
    /// The key with its colon, or the dash.
    pub label: &'a str,
    pub node: Node<'a>,
    pub before_comma: &'a str,
    /// The rest of its line.
    pub tail: &'a str,
}

/// Takes each entry's key and value. A map's order means nothing.
pub fn value_of<'a>(shape: Shape, entries: impl Iterator<Item = (&'a str, u64)>) -> u64 {
    let entries = entries.map(digest);
    digest((shape, if shape == Shape::Map { sorted(entries) } else { entries.collect() }))
}

impl<'a> Node<'a> {
    pub fn of_document(text: &'a str, outline: Value<'a>) -> Option<Self> {
        Self::cut(text, outline, Some(0..text.len()))
    }

    /// `whole` is all the text that it is to hold, if that is more than the value's own.
    fn cut(text: &'a str, Value { span, body }: Value<'a>, whole: Option<Range<usize>>) -> Option<Self> {
        let (inside, has_commas, shape, members) = match body {
            Body::Bracketed(shape, members) => (span.start + 1..span.end.checked_sub(1)?, true, shape, members),
            Body::Block(shape, members) if members.is_empty() => (span.clone(), false, shape, members),
            Body::Block(shape, members) => {
                (span.start..line_end(text, span.end..text.len())?.unwrap_or(text.len()), false, shape, members)
            }
            Body::Text(string) => {
                return Self::scalar(text, whole.unwrap_or(span), digest((true, &string)), Some(string));
            }
            Body::Literal(literal) => return Self::scalar(text, whole.unwrap_or(span), digest((false, literal)), None),
        };
        let span = whole.unwrap_or(span.start..span.end.max(inside.end));
        let first = members.first().map_or(inside.start, |first| first.start);
        let mut container = Container {
            shape,
            has_commas,
            has_last_comma: false,
            open: text.get(span.start..first)?,
            entries: Vec::with_capacity(members.len()),
            close: "",
            usual_lead: String::new(),
        };
        let (mut members, mut done) = (members.into_iter().peekable(), first);
        while let Some(member) = members.next() {
            let limit = members.peek().map_or(inside.end, |next| next.start);
            done = container.take(text, member, done..limit, members.peek().is_none())?;
        }
        (container.close, container.usual_lead) =
            (text.get(done..span.end)?, container.find_usual_lead(&text[..first]));
        let (entries, mut keys) = (&container.entries, HashSet::new());
        if shape == Shape::Map && !entries.iter().all(|entry| keys.insert(&entry.key)) {
            return None;
        }
        let value = value_of(shape, entries.iter().map(|entry| (&*entry.key, entry.node.value)));
        Some(Self { start: span.start, text: text.get(span)?, value, string: None, container: Some(container.into()) })
    }

    fn scalar(text: &'a str, span: Range<usize>, value: u64, string: Option<Cow<'a, str>>) -> Option<Self> {
        Some(Self { start: span.start, text: text.get(span)?, value, string, container: None })
    }

    pub fn entries(&self) -> &[Entry<'a>] {
        self.container.as_ref().map_or(&[], |container| &container.entries)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }
}

/// Where the first line in `span` ends, if one does.
fn line_end(text: &str, span: Range<usize>) -> Option<Option<usize>> {
    let line = text.get(span.clone())?.split_once('\n').map(|(line, _)| line.strip_suffix('\r').unwrap_or(line));
    Some(line.map(|line| span.start + line.len()))
}

impl<'a> Container<'a> {
    /// `room` is from the end of the entry before to the start of the next. Returns where this one ends.
    fn take(&mut self, text: &'a str, member: Member<'a>, room: Range<usize>, is_last: bool) -> Option<usize> {
        let Member { start, key, value, is_section } = member;
        let node = Node::cut(text, value, None)?;
        let (mut end, mut before_comma) = (node.start + node.text.len(), "");
        if self.has_commas {
            let gap = text.get(end..room.end)?;
            match gap.split_once(',').filter(|(before, _)| before.trim().is_empty()) {
                Some((before, _)) => {
                    (end, before_comma, self.has_last_comma) = (end + before.len() + 1, before, is_last)
                }
                None if is_last => {}
                None => return None,
            }
        }
        let tail_end = line_end(text, end..room.end)?.unwrap_or(if self.has_commas { end } else { room.end });
        let lead = text.get(room.start..start).map(|lead| Some(lead).filter(|_| !self.entries.is_empty()))?;
        let (label, tail) = (text.get(start..node.start)?, &text[end..tail_end]);
        self.entries.push(Entry { key, is_section, lead, label, node, before_comma, tail });
        Some(tail_end)
    }

    /// `before` is the document up to the first entry.
    fn find_usual_lead(&self, before: &str) -> String {
        let last_line =
            |text: &str| text.rfind('\n').map(|at| text[at..].to_owned()).filter(|line| line.trim().is_empty());
        if !self.has_commas {
            let line = before.rsplit('\n').next().unwrap_or_default();
            let indentation = if self.open.contains('\n') {
                &self.open[self.open.trim_end_matches([' ', '\t']).len()..]
            } else {
                line
            };
            return format!("\n{}", " ".repeat(indentation.chars().count()));
        }
        match self.entries.get(1).and_then(|second| second.lead) {
            Some(lead) => last_line(lead).unwrap_or_else(|| lead[lead.trim_end().len()..].to_owned()),
            None => {
                let is_tight = self.entries.first().is_some_and(|first| first.label.ends_with(':'));
                last_line(self.open).unwrap_or_else(|| if is_tight { "" } else { " " }.to_owned())
            }
        }
    }
}
