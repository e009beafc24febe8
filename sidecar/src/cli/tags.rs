//! `wsctl tag`.

use std::process::ExitCode;

use ws_shared::change_name::{ChangeName, check_tag};
use ws_shared::proto::{self, Actor, TagRequest};
use ws_shared::text::one_line;
use ws_shared::time::rfc3339;

use super::Outcome;
use super::folder::Context;
use super::output::{heading, table};
use super::source::{Scope, Source};
use crate::remote::query::{Item, Query};

#[derive(clap::Args)]
pub struct Tag {
    /// Letters, digits, '.', '_' and '-', as in v1.2
    #[arg(required_unless_present_any = ["list", "delete"], conflicts_with_all = ["list", "delete"], value_parser = parse_name)]
    name: Option<String>,
    /// The change to name [default: the head; a folder saves its work first]
    #[arg(long, value_name = "CHANGE", conflicts_with_all = ["list", "delete"])]
    at: Option<ChangeName>,
    /// List the tags
    #[arg(long, conflicts_with = "delete")]
    list: bool,
    /// Delete a tag of yours; an admin may delete any
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    delete: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

fn parse_name(name: &str) -> Result<String, String> {
    check_tag(name).map(|()| name.to_owned()).map_err(|problem| problem.hint)
}

pub fn tag(context: &Context, Tag { name, at, delete, scope, .. }: Tag) -> Outcome {
    let mut source = Source::open(context, scope, None)?.0;
    if let Some(name) = name {
        let at = match source.change_meant(at)? {
            Ok(at) => at,
            Err(code) => return Ok(code.into()),
        };
        let tag = source.get(Query::CreateTag(TagRequest { name, at }), Item::tag)?;
        context.output.show(&tag.to_json(), |_| format!("Tagged change {} as {}", tag.change, tag.name));
    } else if let Some(name) = delete {
        let tag = source.get(Query::DeleteTag(name), Item::tag)?;
        context
            .output
            .show(&tag.to_json(), |_| format!("Deleted the tag {}, which named change {}", tag.name, tag.change));
    } else {
        let all = source.gather(Query::Tags(String::new()), Item::tag)?;
        let row = |one: &proto::Tag| {
            let by = Actor { user: one.user.clone(), agent: one.agent.clone() }.to_string();
            vec![one.name.clone(), one.change.to_string(), one_line(&by).into(), rfc3339(one.time)]
        };
        context.output.show(&Vec::from_iter(all.iter().map(proto::Tag::to_json)), |_| {
            table(heading("NAME CHANGE BY TIME").chain(all.iter().map(row)))
        });
    }
    Ok(ExitCode::SUCCESS)
}
