//! `wsctl diff` and `show`.

use std::path::PathBuf;
use std::process::ExitCode;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::json;
use ws_shared::change_name::ChangeName;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{DiffRequest, PathChange, ReadRequest};

use super::Outcome;
use super::folder::Context;
use super::output::{JsonList, print_content};
use super::source::{Scope, Source};
use crate::remote::query::{Item, Query};

const MAX_JSON_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Diff {
    /// One change, as in 12; or what happened after one, up to another or the head, as in 5..12 and 5..
    #[arg(value_name = "CHANGE[..CHANGE]", value_parser = parse_range)]
    range: Range,
    /// Only this file or folder
    path: Option<PathBuf>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Show {
    path: PathBuf,
    /// As it was after this change [default: the head]
    #[arg(long, value_name = "CHANGE")]
    at: Option<ChangeName>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Clone)]
enum Range {
    One(ChangeName),
    /// To the head, without a second.
    Between(ChangeName, Option<ChangeName>),
}

fn parse_range(text: &str) -> Result<Range, &'static str> {
    let range = || match text.split_once("..") {
        Some((from, "")) => Some(Range::Between(from.parse().ok()?, None)),
        Some((from, to)) => Some(Range::Between(from.parse().ok()?, Some(to.parse().ok()?))),
        None => text.parse().ok().filter(|name| *name != ChangeName::Number(0)).map(Range::One),
    };
    range().ok_or("give a change's number from `wsctl log` or a tag, or two, as in 5..12")
}

pub fn diff(context: &Context, Diff { range, path, scope }: Diff) -> Outcome {
    let (mut source, path) = Source::open(context, scope, path.as_ref())?;
    let (from, to) = match range {
        Range::One(name) => source.number(name).map(|number| (number.saturating_sub(1), Some(number)))?,
        Range::Between(from, to) => (source.number(from)?, source.number_if_given(to)?),
    };
    let (mut json, mut current) = (JsonList::default(), None::<(PathChange, Vec<u8>)>);
    let mut finish = |file: Option<(PathChange, Vec<u8>)>| match file {
        Some((change, patch)) if context.output.is_json => {
            let mut value = change.to_json();
            value["patch"] = String::from_utf8_lossy(&patch).into();
            json.push(&value);
        }
        Some((_, patch)) => print_content(&patch),
        None => {}
    };
    source.ask(Query::Diff(DiffRequest { from, to, path }), &mut |item| {
        match (item, &mut current) {
            (Item::File(change), _) => finish(current.replace((change, Vec::new()))),
            (Item::Bytes(piece), Some((_, patch))) => patch.extend(piece),
            _ => {}
        }
        Ok(())
    })?;
    finish(current);
    if context.output.is_json {
        json.end();
    }
    Ok(ExitCode::SUCCESS)
}

pub fn show(context: &Context, Show { path, at, scope }: Show) -> Outcome {
    let ((mut source, path), mut whole) = (Source::open(context, scope, Some(&path))?, Vec::new());
    let at = source.number_if_given(at)?;
    source.ask(Query::Show(ReadRequest { path: path.clone(), at }), &mut |item| {
        match item {
            Item::Bytes(piece) if !context.output.is_json => print_content(&piece),
            Item::Bytes(piece) if whole.len() < MAX_JSON_BYTES => whole.extend(piece),
            _ => {
                return Err(Problem::new(
                    Code::TooLarge,
                    "it is too large for JSON",
                    "leave --json out, and send the output to a file",
                ));
            }
        }
        Ok(())
    })?;
    if context.output.is_json {
        let text = str::from_utf8(&whole).ok();
        context.output.show(&json!({"path": path, "size": whole.len(), "text": text, "base64": text.is_none().then(|| BASE64.encode(&whole))}), |_| String::new());
    }
    Ok(ExitCode::SUCCESS)
}
