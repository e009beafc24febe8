//! What a parser tells of a document: its values, and where each is.

use std::borrow::Cow;
use std::ops::Range;

/// A deeper document is merged by lines.
pub const MAX_DEPTH: usize = 64;

pub struct Value<'a> {
    pub span: Range<usize>,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Text(Cow<'a, str>),
    /// Any other scalar, such as a number.
    Literal(Cow<'a, str>),
    /// Between one-byte brackets, with commas.
    Bracketed(Shape, Vec<Member<'a>>),
    /// Each member starts a line.
    Block(Shape, Vec<Member<'a>>),
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Shape {
    Map,
    List,
}

pub struct Member<'a> {
    /// Of its key, its dash, or else its value.
    pub start: usize,
    /// Empty in a list.
    pub key: Cow<'a, str>,
    pub value: Value<'a>,
    /// A TOML table under a header, which must come after the plain keys beside it.
    pub is_section: bool,
}

impl<'a> Member<'a> {
    pub fn new(start: usize, key: Cow<'a, str>, value: Value<'a>) -> Self {
        Self { start, key, value, is_section: false }
    }

    pub fn item(value: Value<'a>) -> Self {
        Self::new(value.span.start, "".into(), value)
    }
}

impl<'a> Value<'a> {
    /// It ends with its last member.
    pub fn block(start: usize, shape: Shape, members: Vec<Member<'a>>) -> Self {
        Self {
            span: start..members.last().map_or(start, |last| last.value.span.end),
            body: Body::Block(shape, members),
        }
    }
}
