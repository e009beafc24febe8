//! TOML, in the order that it is written: a document is a map of its keys and its sections.

use std::borrow::Cow;
use std::iter::Peekable;

use toml_parser::Source;
use toml_parser::decoder::ScalarKind;
use toml_parser::parser::{Event, EventKind as Kind, parse_document};

use super::outline::{Body, MAX_DEPTH, Member, Shape, Value};

struct Section<'a> {
    start: usize,
    /// Each part ends in a NUL.
    name: String,
    /// Its header has double brackets.
    is_repeated: bool,
    header_end: usize,
    keys: Vec<Member<'a>>,
}

pub fn outline(text: &str) -> Option<Value<'_>> {
    // Only this knows of keys that are defined twice, and it bounds the nesting.
    toml::de::DeTable::parse(text).ok()?;
    let (source, mut events) = (Source::new(text), Vec::<Event>::new());
    parse_document(&source.lex().into_vec(), &mut events, &mut ());
    events.retain(|event| {
        !matches!(event.kind(), Kind::Whitespace | Kind::Comment | Kind::Newline | Kind::KeySep | Kind::ValueSep)
    });
    let mut reader = Reader { source, events: events.into_iter().peekable() };
    let (mut members, mut sections) = (reader.keys(MAX_DEPTH)?, Vec::new());
    while let Some(open) = reader.events.next() {
        let (name, header_end) = (reader.name()?, reader.events.next()?.span().end());
        let is_repeated = open.kind() == Kind::ArrayTableOpen;
        sections.push(Section {
            start: open.span().start(),
            name,
            is_repeated,
            header_end,
            keys: reader.keys(MAX_DEPTH)?,
        });
    }
    members.extend(group(&mut sections.into_iter().peekable(), "", MAX_DEPTH)?);
    Some(Value::block(0, Shape::Map, members))
}

/// Takes the sections below `parent`. Those that repeat a header become a list, each with the sections below it.
fn group<'a>(
    sections: &mut Peekable<impl Iterator<Item = Section<'a>>>,
    parent: &str,
    depth: usize,
) -> Option<Vec<Member<'a>>> {
    let mut members = Vec::new();
    while let Some(first) = sections.next_if(|next| next.name.starts_with(parent) && next.name != parent) {
        let (start, name) = (first.start, first.name.clone());
        let value = if first.is_repeated {
            let (mut items, mut next) = (Vec::new(), Some(first));
            while let Some(Section { start, header_end, mut keys, .. }) = next {
                keys.extend(group(sections, &name, depth.checked_sub(1)?)?);
                items.push(Member::new(start, "".into(), Value::block(header_end, Shape::Map, keys)));
                next = sections.next_if(|next| next.name == name);
            }
            Value::block(start, Shape::List, items)
        } else {
            Value::block(first.header_end, Shape::Map, first.keys)
        };
        members.push(Member { start, key: format!("[{name}").into(), value, is_section: true });
    }
    Some(members)
}

struct Reader<'a> {
    source: Source<'a>,
    events: Peekable<std::vec::IntoIter<Event>>,
}

impl<'a> Reader<'a> {
    fn name(&mut self) -> Option<String> {
        let mut name = String::new();
        while let Some(event) = self.events.next_if(|event| event.kind() == Kind::SimpleKey) {
            let mut part = Cow::Borrowed("");
            self.source.get(event)?.decode_key(&mut part, &mut ());
            name.extend([&part, "\0"]);
        }
        Some(name)
    }

    fn keys(&mut self, depth: usize) -> Option<Vec<Member<'a>>> {
        let mut members = Vec::new();
        while let Some(start) =
            self.events.peek().filter(|next| next.kind() == Kind::SimpleKey).map(|key| key.span().start())
        {
            let (name, _equals) = (self.name()?, self.events.next()?);
            members.push(Member::new(start, name.into(), self.value(depth.checked_sub(1)?)?));
        }
        Some(members)
    }

    fn value(&mut self, depth: usize) -> Option<Value<'a>> {
        let first = self.events.next()?;
        let body = match first.kind() {
            Kind::InlineTableOpen => Body::Bracketed(Shape::Map, self.keys(depth)?),
            Kind::ArrayOpen => {
                let mut items = Vec::new();
                while self.events.peek()?.kind() != Kind::ArrayClose {
                    items.push(Member::item(self.value(depth.checked_sub(1)?)?));
                }
                Body::Bracketed(Shape::List, items)
            }
            _ => {
                let (raw, mut decoded) = (self.source.get(first)?, Cow::Borrowed(""));
                let is_text = raw.decode_scalar(&mut decoded, &mut ()) == ScalarKind::String;
                let body = if is_text { Body::Text(decoded) } else { Body::Literal(raw.as_str().into()) };
                return Some(Value { span: first.span().start()..first.span().end(), body });
            }
        };
        Some(Value { span: first.span().start()..self.events.next()?.span().end(), body })
    }
}
