//! `wsctl search` and `explore`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ws_search::{Found, Hit, MAX_RESULTS};
use ws_shared::proto::SearchRequest;
use ws_shared::text::{count, one_line};

use super::folder::Context;
use super::output::{self, Bar};
use super::source::{Scope, Source};
use super::{Outcome, block_on};
use crate::explore::{self, Budget, Model};
use crate::remote::query::{Item, Query};
use crate::runner::protocol::Command;
use crate::search::Look;

#[derive(clap::Args)]
pub struct Search {
    #[arg(value_name = "QUERY", required = true)]
    words: Vec<String>,
    /// At most this many files
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=MAX_RESULTS as i64))]
    limit: u16,
    /// Only in this folder or file
    #[arg(long = "in", value_name = "PATH")]
    within: Option<PathBuf>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Explore {
    #[arg(value_name = "QUESTION", required = true)]
    words: Vec<String>,
    /// At most this many answers of the model
    #[arg(long, value_name = "N", default_value_t = 12)]
    steps: u32,
    /// At most this many tokens, sent and received, over all steps
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    tokens: u64,
    /// At most this long
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub fn search(context: &Context, Search { words, limit, within, scope }: Search) -> Outcome {
    let ((mut source, within), query) = (Source::open(context, scope, within.as_ref())?, words.join(" "));
    let (Found { hits, without_text }, why, hint) = match &mut source {
        Source::Folder(sidecar, _) => {
            let look = Look::Search { query, limit: limit.into(), within };
            (sidecar.ask(Command::Look { look }, Some(Bar::new("Searching")))?, "not here", "see `wsctl status`")
        }
        Source::Project(..) => {
            let request = Query::Search(SearchRequest { query, limit: limit.into(), within });
            let found = source.get(request, |item| if let Item::Found(found) = item { Some(found) } else { None })?;
            (found, "not made yet", "try again in a while")
        }
    };
    if without_text > 0 {
        let documents = count(without_text, "document");
        output::warn(&format!("warning: the text of {documents} is {why}, and was not searched; {hint}"));
    }
    show(context, &hits)
}

pub fn explore(context: &Context, Explore { words, steps, tokens, timeout }: Explore) -> Outcome {
    let (model, mut sidecar, bar) = (Model::from_environment()?, context.connect(None)?, Bar::new("Exploring"));
    let mut look = |look| sidecar.ask(Command::Look { look }, None);
    let ending = block_on(explore::run(&model, &words.join(" "), Budget { steps, tokens, time: timeout }, &mut look))?;
    drop(bar);
    if let Some(context) = ending.context {
        output::warn(&format!(
            "warning: the endpoint seems to give the model only {context} tokens of what it is sent; raise its context \
             to 32768 or more (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768)"
        ));
    }
    if let Some(why) = ending.cut_short {
        output::warn(&format!("warning: {}; these are the best found so far", one_line(&why)));
    }
    show(context, &ending.hits)
}

fn show(context: &Context, hits: &[Hit]) -> Outcome {
    if hits.is_empty() && !context.output.is_json {
        output::warn("Nothing found.");
    }
    context.output.show(hits, explore::render);
    Ok(ExitCode::SUCCESS)
}
