//! JSON, with the comments and last commas that configuration files have.

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::outline::{Body, MAX_DEPTH, Member, Shape, Value};

pub fn outline(text: &str) -> Option<Value<'_>> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        // Python writes them.
        allow_non_finite_numbers: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_extended_string_escapes: false,
    };
    value(text, parse_to_ast(text, &CollectOptions::default(), &options).ok()?.value?, MAX_DEPTH)
}

fn value<'a>(text: &'a str, parsed: ast::Value<'a>, depth: usize) -> Option<Value<'a>> {
    let (span, inner) = (parsed.start()..parsed.end(), |parsed| value(text, parsed, depth.checked_sub(1)?));
    let body = match parsed {
        ast::Value::StringLit(string) => Body::Text(string.value),
        ast::Value::Object(object) => {
            let member = |one: ast::ObjectProp<'a>| {
                Some(Member::new(one.start(), one.name.into_string().into(), inner(one.value)?))
            };
            Body::Bracketed(Shape::Map, object.properties.into_iter().map(member).collect::<Option<_>>()?)
        }
        ast::Value::Array(array) => Body::Bracketed(
            Shape::List,
            array.elements.into_iter().map(|one| inner(one).map(Member::item)).collect::<Option<_>>()?,
        ),
        _ => Body::Literal(text.get(span.clone())?.into()),
    };
    Some(Value { span, body })
}
