//! What is particular to Jupyter notebooks. Only a cell's type, source and attachments can conflict.

use std::collections::HashSet;

use super::combine::{Merged, Policy};
use super::json;
use super::layout::{Entry, Node};
use crate::content::TextKind;
use crate::merge::pairs::{Pairs, shared_parts, sorted};
use crate::merge::sequence::{self, BASE, HEAD, Nature, OURS, Origin};
use crate::merge::{digest, merge, sentences, uncontested, within_frames};

const RESULTS: [&str; 2] = ["execution_count", "outputs"];
/// From this minor version on, each cell has an id of its own.
const WITH_IDS: u32 = 5;

fn cells<'a, 'b>(notebook: &'b Node<'a>) -> impl Iterator<Item = &'b Node<'a>> {
    notebook.get("cells").into_iter().flat_map(Node::entries).map(|entry| &entry.node)
}

fn string<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.get(key)?.string.as_deref()
}

fn minor_version(notebook: &Node) -> Option<u32> {
    notebook.get("nbformat_minor")?.text.parse().ok()
}

/// It is stored as one string, or as a list of lines.
fn text_of(source: &Node) -> String {
    let lines = source.entries().iter().map(|line| &line.node);
    lines.chain([source]).filter_map(|part| part.string.as_deref()).collect()
}

fn source(cell: &Node) -> String {
    cell.get("source").map(text_of).unwrap_or_default()
}

/// A digest of what someone wrote in it.
fn essence(cell: &Node) -> u64 {
    digest((string(cell, "cell_type"), source(cell), cell.get("attachments").map(|files| files.value)))
}

/// As far as a merge of valid notebooks could break it.
pub fn is_valid(notebook: &Node) -> bool {
    cells(notebook).all(|cell| {
        let is_code = string(cell, "cell_type") == Some("code");
        RESULTS.iter().all(|key| cell.get(key).is_some() == is_code) && !(is_code && cell.get("attachments").is_some())
    })
}

/// For the entry with this key in `parents`, which are merged by `policy`.
pub fn policy_inside(policy: Policy, key: &str, parents: [&Node; 3]) -> Policy {
    match (policy, key) {
        (Policy::Notebook, "cells") => Policy::Cells,
        (Policy::Notebook, "nbformat_minor") => {
            let [_, head, ours] = parents.map(minor_version);
            Policy::Taken(if ours > head { OURS } else { HEAD })
        }
        (Policy::Cells, _) => Policy::Cell,
        (Policy::Cell, "source") if string(parents[HEAD], "cell_type") == Some("code") => {
            Policy::Source(TextKind::Code)
        }
        (Policy::Cell, "source") => Policy::Source(TextKind::Prose),
        (Policy::Cell, _) if RESULTS.contains(&key) => Policy::Taken(side_with_results(parents)),
        _ if is_incidental(policy, key) => Policy::Lenient,
        _ => Policy::Plain,
    }
}

pub fn is_incidental(policy: Policy, key: &str) -> bool {
    match policy {
        Policy::Notebook => key == "metadata",
        Policy::Cell => ["metadata", "id"].contains(&key) || RESULTS.contains(&key),
        policy => policy == Policy::Lenient,
    }
}

/// If both ran it, the results are those of the source that stands.
fn side_with_results(cells: [&Node; 3]) -> usize {
    let [base, head, ours] = cells.map(source);
    let results = |side: usize| RESULTS.map(|key| cells[side].get(key).map(|node| node.value));
    let is_ours = results(HEAD) == results(BASE) || results(OURS) != results(BASE) && head == base && ours != base;
    if is_ours { OURS } else { HEAD }
}

pub fn order_cells(entries: [&[Entry]; 3]) -> Option<Vec<Origin>> {
    let essences = entries.map(|cells| cells.iter().map(|cell| essence(&cell.node)).collect::<Vec<_>>());
    let lines = entries.map(|cells| {
        let of_cell =
            |cell: &Entry| sorted(source(&cell.node).lines().filter(|line| !line.trim().is_empty()).map(digest));
        cells.iter().map(of_cell).collect::<Vec<_>>()
    });
    let field = |side: usize, at: usize, key| string(&entries[side][at].node, key);
    let [head, ours] = [HEAD, OURS].map(|side| {
        let likeness = |base: usize, at: usize| {
            let may_be_rewritten = field(BASE, base, "id").and(field(side, at, "id")).is_none();
            let is_same_type = field(BASE, base, "cell_type") == field(side, at, "cell_type");
            2 * shared_parts(&lines[BASE][base], &lines[side][at]) + usize::from(may_be_rewritten && is_same_type)
        };
        let by_id = Pairs::none(entries[BASE].len(), entries[side].len())
            .by_key(|at| field(BASE, at, "id"), |at| field(side, at, "id"));
        let (old, new) = (|at: usize| essences[BASE][at], |at: usize| essences[side][at]);
        Some(by_id.by_diff(old, new)?.by_key(|at| Some(old(at)), |at| Some(new(at))).by_place(likeness))
    });
    let is_unchanged = |side: usize, base: usize, at: usize| essences[BASE][base] == essences[side][at];
    sequence::merge(Nature::Parts, entries[BASE].len(), [&head?, &ours?], |side, at| essences[side][at], is_unchanged)
}

pub fn merge_source<'a>(kind: TextKind, sources: [&Node<'a>; 3]) -> Option<Merged<'a>> {
    let texts = sources.map(text_of);
    if let Some(text) = uncontested(texts.each_ref()) {
        return Some(sources[if *text == texts[HEAD] { HEAD } else { OURS }].into());
    }
    let versions @ [base, head, ours] = texts.each_ref().map(String::as_bytes);
    let by_sentences = || within_frames(versions, sentences::merge).filter(|_| kind == TextKind::Prose);
    let merged = String::from_utf8(merge(kind, base, head, ours).or_else(by_sentences)?).ok()?;
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    let text = match [HEAD, OURS]
        .into_iter()
        .find_map(|side| sources[side].container.as_ref().filter(|list| !list.entries.is_empty()))
    {
        Some(list) => {
            let lines: Vec<_> = merged.split_inclusive('\n').map(quote).collect();
            [list.open, &lines.join(&format!(",{}", list.usual_lead)), list.close].concat()
        }
        None => quote(&merged),
    };
    let value = Node::of_document(&text, json::outline(&text)?)?.value;
    Some(Merged { text: text.into(), value })
}

/// Its text. One side may have added a cell while the other gave all cells ids, or both may have chosen the same id.
pub fn with_sound_ids(notebook: &Node) -> String {
    let (mut text, mut done, mut taken) = (String::new(), 0, HashSet::new());
    for (position, cell) in cells(notebook).enumerate().filter(|_| minor_version(notebook) >= Some(WITH_IDS)) {
        let id = format!("\"{:016x}\"", digest((position, cell.value)));
        let (start, end, new) = match (cell.get("id"), &cell.container) {
            (Some(old), _) if !taken.insert(old.value) => (old.start, old.start + old.text.len(), id),
            (None, Some(keys)) => (
                cell.start + keys.open.len(),
                cell.start + keys.open.len(),
                format!("\"id\": {id},{}", keys.usual_lead),
            ),
            _ => continue,
        };
        text.extend([&notebook.text[done..start], &new]);
        done = end;
    }
    text + &notebook.text[done..]
}
