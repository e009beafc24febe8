//! YAML. An alias is a value like any other, and is not looked up. Several documents are a list.

use std::borrow::Cow;
use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::outline::{Body, MAX_DEPTH, Member, Shape, Value};

/// Without quotes, some reader takes each for something other than text.
const KEYWORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];

type Located<'a> = (Event<'a>, Range<usize>);

pub fn outline(text: &str) -> Option<Value<'_>> {
    // The parser counts characters.
    let offsets: Vec<_> = text.char_indices().map(|(at, _)| at as u32).take_while(|_| !text.is_ascii()).collect();
    let offset = |index: usize| {
        if offsets.is_empty() { index } else { offsets.get(index).map_or(text.len(), |at| *at as usize) }
    };
    let mut events = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        events.push((event, offset(span.start.index())..offset(span.end.index())));
    }
    let (mut reader, mut documents) = (Reader { text, events: events.into_iter().peekable() }, Vec::new());
    while let Some((event, span)) = reader.events.next() {
        if let Event::DocumentStart(is_explicit) = event {
            let value = reader.value(if is_explicit { span.end } else { span.start }, MAX_DEPTH)?;
            documents.push(Member::new(span.start.min(value.span.start), "".into(), value));
        }
    }
    match documents.len() {
        0 => Some(Value::block(text.len(), Shape::Map, documents)),
        1 => documents.pop().map(|only| only.value),
        _ => Some(Value::block(0, Shape::List, documents)),
    }
}

struct Reader<'a> {
    text: &'a str,
    events: std::iter::Peekable<std::vec::IntoIter<Located<'a>>>,
}

impl<'a> Reader<'a> {
    /// `after` is the end of the colon or dash before it. That is where a value is that is left out.
    fn value(&mut self, after: usize, depth: usize) -> Option<Value<'a>> {
        let (event, span) = self.events.next()?;
        let shape = match event {
            Event::MappingStart(..) => Shape::Map,
            Event::SequenceStart(..) => Shape::List,
            Event::Alias(_) => return Some(Value { body: Body::Literal(self.text.get(span.clone())?.into()), span }),
            Event::Scalar(value, style, _, tag) => {
                return self.scalar(after, span, value, style, tag.map(|tag| tag.to_string()));
            }
            _ => return None,
        };
        let is_bracketed = self.text.get(span.clone())?.starts_with(if shape == Shape::Map { '{' } else { '[' });
        let (mut members, mut end) = (Vec::new(), if is_bracketed { span.start + 1 } else { after });
        while !matches!(self.events.peek()?.0, Event::MappingEnd | Event::SequenceEnd) {
            let member = self.member(shape, is_bracketed, end, depth.checked_sub(1)?)?;
            end = member.value.span.end;
            members.push(member);
        }
        let closing = self.events.next()?.1.start;
        Some(match is_bracketed {
            true => Value { span: span.start..closing + 1, body: Body::Bracketed(shape, members) },
            false => Value::block(members.first()?.start, shape, members),
        })
    }

    fn scalar(
        &self,
        after: usize,
        span: Range<usize>,
        value: Cow<'a, str>,
        style: ScalarStyle,
        tag: Option<String>,
    ) -> Option<Value<'a>> {
        let (is_plain, written) = (style == ScalarStyle::Plain, self.text.get(span.clone())?.trim_end());
        let is_left_out = is_plain && (value.is_empty() || value == "~" && written != "~");
        let span = if is_left_out { after..after } else { span.start..span.start + written.len() };
        let is_word =
            value.starts_with(char::is_alphabetic) && !KEYWORDS.contains(&value.to_ascii_lowercase().as_str());
        let body = match tag {
            Some(tag) => Body::Literal(format!("{tag} {value}").into()),
            None if is_plain && !is_word => Body::Literal(value),
            None => Body::Text(value),
        };
        Some(Value { span, body })
    }

    /// `after` is the end of what comes before it.
    fn member(&mut self, shape: Shape, is_bracketed: bool, after: usize, depth: usize) -> Option<Member<'a>> {
        match shape {
            Shape::Map => {
                let Value { span, body: Body::Text(key) | Body::Literal(key) } = self.value(after, depth)? else {
                    return None;
                };
                let colon = self.next_sign(span.end).filter(|at| self.text[*at..].starts_with(':'));
                Some(Member::new(span.start, key, self.value(colon.map_or(span.end, |at| at + 1), depth)?))
            }
            Shape::List if is_bracketed => self.value(after, depth).map(Member::item),
            Shape::List => {
                let dash = self.next_sign(after).filter(|at| self.text[*at..].starts_with('-'))?;
                Some(Member::new(dash, "".into(), self.value(dash + 1, depth)?))
            }
        }
    }

    /// The parser does not say where a colon or a dash is. This passes over the comments, anchors and tags before one.
    fn next_sign(&self, from: usize) -> Option<usize> {
        let mut rest = self.text.get(from..)?.trim_start();
        while rest.starts_with(['#', '&', '!']) {
            let end = if rest.starts_with('#') { rest.find('\n') } else { rest.find(char::is_whitespace) };
            rest = rest[end?..].trim_start();
        }
        Some(self.text.len() - rest.len())
    }
}
