//! Puts a local copy of FinanceBench into one project, and scores what a second folder finds in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::ValueEnum;
use serde_json::{Value, json};
use ws_shared::settings::rounded_size;
use ws_sidecar::explore::Model;
use ws_tests::harness::{Member, Run, World, disk_use};

use crate::gauges::{median, processor_time, timed};

const MODEL_VARIABLES: [&str; 3] = ["WS_MODEL_URL", "WS_MODEL", "WS_MODEL_KEY"];
const MODEL_PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Options {
    /// A copy of the repository patronus-ai/financebench, with pdfs/ and data/
    #[arg(value_name = "DIR", value_parser = parse_copy)]
    copy: PathBuf,
    /// Which questions, by their ids. Tune on the odd ones, and report the even
    #[arg(long, default_value = "even")]
    questions: Half,
    /// Only the first so many go to the model
    #[arg(long, value_name = "N")]
    explored: Option<usize>,
    /// Passed on to `wsctl explore`
    #[arg(last = true)]
    budget: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Half {
    Even,
    Odd,
}

struct Question {
    words: String,
    answer: String,
    document: String,
    /// From 1.
    pages: Vec<u64>,
}

fn questions_file(copy: &Path) -> PathBuf {
    copy.join("data/financebench_open_source.jsonl")
}

fn parse_copy(text: &str) -> Result<PathBuf, &'static str> {
    let copy =
        std::path::absolute(text).ok().filter(|copy| copy.join("pdfs").is_dir() && questions_file(copy).is_file());
    copy.ok_or("it lacks pdfs/ or data/financebench_open_source.jsonl")
}

/// Those whose document is in the copy.
fn questions(copy: &Path, half: Half) -> Vec<Question> {
    let read = |line: &str| {
        let row: Value = serde_json::from_str(line).unwrap();
        let text = |key: &str| row[key].as_str().unwrap().to_owned();
        let id: u64 = text("financebench_id").rsplit('_').next().unwrap().parse().unwrap();
        let pages = row["evidence"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|one| Some(one["evidence_page_num"].as_u64()? + 1))
            .collect();
        let document = text("doc_name") + ".pdf";
        (id % 2 == half as u64 && copy.join("pdfs").join(&document).is_file()).then(|| Question {
            words: text("question"),
            answer: text("answer"),
            document,
            pages,
        })
    };
    fs::read_to_string(questions_file(copy)).unwrap().lines().filter_map(read).collect()
}

fn processor_time_of(process: u32, work: impl FnOnce()) -> Duration {
    let before = processor_time(process);
    work();
    processor_time(process) - before
}

fn share(results: impl ExactSizeIterator<Item = bool>) -> String {
    let (all, right) = (results.len(), results.filter(|is_right| *is_right).count());
    format!("{:.2} ({right} of {all})", right as f64 / all as f64)
}

fn report(tool: &str, found: &[(&Question, Value)]) {
    let within = |first: usize| {
        share(found.iter().map(|(question, hits)| (0..first).any(|at| hits[at]["path"] == question.document)))
    };
    let has_page = |(question, hits): &(&Question, Value)| {
        let own = hits.as_array().unwrap().iter().filter(|hit| hit["path"] == question.document);
        own.flat_map(|hit| hit["snippets"].as_array().unwrap())
            .any(|snippet| question.pages.iter().any(|page| snippet["page"] == *page))
    };
    println!(
        "{tool}: right document first {}, in the first five {}; a snippet on a right page {}",
        within(1),
        within(5),
        share(found.iter().map(has_page))
    );
}

pub fn run(Options { copy, questions: half, explored, budget }: Options) {
    let (world, mut questions) = (World::stopped().with("WSD_PARSERS", "0").started(), questions(&copy, half));
    let ben = parse(&world, &copy.join("pdfs"));
    let in_folder = |words: &str| ben.ctl(&["search", "--json", "--", words]).json();
    score_search("in a folder", &ben, &in_folder, &questions);
    score_search(
        "on the server",
        &ben,
        &|words| world.ctl(&["search", "--json", "--project", "demo", "--", words]).json(),
        &questions,
    );
    if let Ok(model) = Model::from_environment() {
        explore(&model, &ben, &questions[..explored.unwrap_or(usize::MAX).min(questions.len())], &budget);
    }
    let mut random = fastrand::Rng::with_seed(0);
    for name in ben.manifest().into_keys() {
        let new = String::from_iter((0..10).map(|_| random.lowercase())) + ".pdf";
        fs::rename(ben.path(&name), ben.path(&new)).unwrap();
        questions
            .iter_mut()
            .filter(|question| question.document == name)
            .for_each(|question| question.document = new.clone());
    }
    ben.manifest();
    score_search("renamed", &ben, &in_folder, &questions);
}

fn score_search(label: &str, ben: &Member, search: &dyn Fn(&str) -> Value, questions: &[Question]) {
    let building = timed(|| drop(search("report")));
    let (mut found, mut times) = (Vec::new(), Vec::new());
    for question in questions {
        times.push(timed(|| found.push((question, search(&question.words)))));
    }
    report(&format!("search, {label}"), &found);
    println!(
        "  a search: median {:.0?}, slowest {:.0?}; the first took {building:.0?}, and the folder's index has {}",
        median(times.len(), |at| times[at]),
        times.iter().max().unwrap(),
        rounded_size(disk_use(&ben.path(".ws/search")))
    );
}

/// Returns a folder that has all the text and no original.
fn parse(world: &World, pdfs: &Path) -> Member {
    let ana = world.member("ana").with("WS_TEXT_BUDGET", "0");
    ws_tests::harness::copy_tree(pdfs, &ana.root);
    ana.sidecar(&["--", "true"]).run().ok();
    world.kill_server();
    world.start_server_as(world.wsd(&["serve"]).env_remove("WSD_PARSERS"));
    let ben = world.join("ben");
    ben.ctl(&["sync", "--text", "--timeout", "2h"]).ok();
    let (ours, manifest) = (processor_time(world.server_id()), ben.manifest());
    let read = manifest.values().filter(|line| line["status"] == "ok").count();
    let sizes = [pdfs, &ben.path("_workspace/text")].map(|folder| rounded_size(disk_use(folder)));
    println!(
        "parsing: {read} of {} files have text, {} into {}, in {ours:.0?} of processor time",
        manifest.len(),
        sizes[0],
        sizes[1]
    );
    let peer = |name: &String| {
        Command::new("pdftotext")
            .args(["-q", "-layout"])
            .arg(pdfs.join(name))
            .arg(world.path("peer.txt"))
            .status()
            .map(drop)
    };
    let mut outcome = Ok(());
    let theirs = processor_time_of(std::process::id(), || outcome = manifest.keys().try_for_each(peer));
    match outcome {
        Ok(()) => println!(
            "pdftotext -layout: {theirs:.0?} of processor time; ours takes {:.2} times that",
            ours.div_duration_f64(theirs)
        ),
        Err(error) => println!("pdftotext -layout: not measured: {error}"),
    }
    ben
}

/// The same model answers from the snippets, and then compares its answer with the authors'.
fn explore(model: &Model, ben: &Member, questions: &[Question], budget: &[String]) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let ask = |prompt: String| {
        let request = json!({"messages": [{"role": "user", "content": prompt}]});
        let reply = runtime.block_on(model.complete(&request, 500, MODEL_PATIENCE)).ok()?;
        Some(reply.message["content"].as_str()?.to_owned())
    };
    let (mut found, mut verdicts, mut cut_short) = (Vec::new(), Vec::new(), 0);
    for question @ Question { words, answer, .. } in questions {
        let variables = MODEL_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let ran = ben.wsctl(&["explore", "--json"]).args(budget).args(["--", words]).envs(variables).run();
        cut_short += usize::from(!ran.err.is_empty());
        let hits = ran.json();
        verdicts.push(ask(format!("Passages:\n{hits}\n\nAnswer briefly, from these passages alone: {words}")).and_then(|given| {
            ask(format!("Question: {words}\nRight answer: {answer}\nGiven answer: {given}\n\nDoes the given answer agree with the right one, rounding aside? Reply with yes or no."))
        }));
        found.push((question, hits));
    }
    report("explore", &found);
    let is_yes = |verdict: &Option<String>| {
        verdict.as_ref().is_some_and(|verdict| verdict.trim().to_lowercase().starts_with("yes"))
    };
    let unanswered = verdicts.iter().filter(|verdict| verdict.is_none()).count();
    println!(
        "answers, as judged by the same model: {}; {cut_short} explorations were cut short, {unanswered} answers failed",
        share(verdicts.iter().map(is_yes))
    );
}
