//! Merging three versions of a document, piece by piece.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashSet;

use super::layout::{Container, Entry, Node, value_of};
use super::notebook;
use super::outline::Shape;
use crate::content::TextKind;
use crate::merge::pairs::{Pairs, shared_parts, sorted};
use crate::merge::sequence::{self, BASE, HEAD, Nature, OURS, Origin};
use crate::merge::{changed_side, digest, merge, uncontested};

/// The items of a list are known by one of these keys, if each has another value for it.
const NAMING_KEYS: [&str; 2] = ["id", "name"];
/// So many neighbours show whether keys are kept in order. Fewer may be by chance.
const NEIGHBOURS: usize = 3;

/// What a value is to its document. All but the first are parts of a notebook.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    Plain,
    Notebook,
    Cells,
    Cell,
    Source(TextKind),
    /// Where the sides conflict, the head's stands.
    Lenient,
    /// This side's stands.
    Taken(usize),
}

pub struct Merged<'a> {
    pub text: Cow<'a, str>,
    pub value: u64,
}

impl<'a> From<&Node<'a>> for Merged<'a> {
    fn from(node: &Node<'a>) -> Self {
        Self { text: node.text.into(), value: node.value }
    }
}

pub fn nodes<'a>(policy: Policy, nodes: [&Node<'a>; 3]) -> Option<Merged<'a>> {
    if let Policy::Taken(side) = policy {
        return Some(nodes[side].into());
    } else if let Some((text, value)) = uncontested(nodes.map(|node| (node.text, node.value))) {
        return Some(Merged { text: text.into(), value });
    }
    let merged = match policy {
        Policy::Source(kind) => notebook::merge_source(kind, nodes),
        _ if nodes[HEAD].container.is_some() || nodes[OURS].container.is_some() => containers(policy, nodes),
        // One side may only have changed its quotes.
        _ => uncontested(nodes.map(|node| node.value))
            .map(|value| nodes[if value == nodes[HEAD].value { HEAD } else { OURS }].into()),
    };
    merged.or_else(|| (policy == Policy::Lenient).then(|| nodes[HEAD].into()))
}

fn containers<'a>(policy: Policy, nodes: [&Node<'a>; 3]) -> Option<Merged<'a>> {
    let (head, ours) = (nodes[HEAD].container.as_deref()?, nodes[OURS].container.as_deref()?);
    // In YAML a key with nothing after it stands for a map without keys.
    let empty = Container { open: "", entries: Vec::new(), close: "", usual_lead: String::new(), ..*head };
    let all = [nodes[BASE].container.as_deref().or(nodes[BASE].text.is_empty().then_some(&empty))?, head, ours];
    if all.iter().any(|one| (one.shape, one.has_commas) != (head.shape, head.has_commas)) {
        return None;
    }
    let order = order(policy, all)?;
    // A side without entries does not know how they would be laid out.
    let frame = |part: fn(&Container<'a>) -> &'a str| {
        let has_no_say =
            |one: &Container<'a>| one.entries.is_empty() && is_same_but_for_space(part(one), part(all[BASE]));
        piece(all.map(|one| part(if has_no_say(one) && !order.is_empty() { all[BASE] } else { one })))
    };
    let has_last_comma = changed_side(all[BASE].has_last_comma, head.has_last_comma, ours.has_last_comma);
    let (open, close) = (frame(|one| one.open)?, frame(|one| one.close)?);
    let (mut text, mut values) = (String::from(if order.is_empty() { open.trim_end() } else { &open }), Vec::new());
    for (position, origin) in order.iter().enumerate() {
        let entries = [BASE, HEAD, OURS].map(|side| origin[side].map(|at| &all[side].entries[at]));
        let (first, lead) = (entries[HEAD].or(entries[OURS])?, lead(all, entries)?);
        let part = |part: fn(&Entry<'a>) -> &'a str| of_entries(entries.map(|entry| entry.map(part)));
        let policy = notebook::policy_inside(policy, &first.key, nodes);
        let (label, merged) = match entries {
            [Some(base), Some(head), Some(ours)] => {
                (part(|one| one.label)?, self::nodes(policy, [&base.node, &head.node, &ours.node])?)
            }
            [_, Some(head), Some(ours)] if policy == Policy::Plain && head.node.value != ours.node.value => {
                return None;
            }
            _ => (first.label.into(), (&first.node).into()),
        };
        text.extend([if position == 0 { lead.trim_start() } else { &lead }, &label, &merged.text]);
        if head.has_commas && (position + 1 < order.len() || has_last_comma) {
            text.extend([&part(|one| one.before_comma)?, ","]);
        }
        text += &part(|one| one.tail)?;
        values.push((&*first.key, merged.value));
    }
    Some(Merged { text: (text + &close).into(), value: value_of(head.shape, values.into_iter()) })
}

fn lead<'a>(all: [&'a Container; 3], entries: [Option<&'a Entry>; 3]) -> Option<Cow<'a, str>> {
    let leads = [BASE, HEAD, OURS].map(|side| entries[side].map(|entry| entry.lead.unwrap_or(&all[side].usual_lead)));
    let (lead, side) = (of_entries(leads)?, if entries[HEAD].is_some() { HEAD } else { OURS });
    // A new entry follows what the other side did to the indentation.
    let usual =
        uncontested(all.map(|one| one.usual_lead.as_str())).filter(|_| all.iter().all(|one| one.entries.len() > 1));
    Some(usual.filter(|_| entries[BASE].is_none() && lead == all[side].usual_lead).map_or(lead, Cow::from))
}

/// One piece of an entry that some versions may lack.
fn of_entries(pieces: [Option<&str>; 3]) -> Option<Cow<'_, str>> {
    match pieces {
        [base, Some(head), Some(ours)] if base.is_some() || !ours.trim().is_empty() => {
            piece([base.unwrap_or_default(), head, ours])
        }
        [_, head, ours] => head.or(ours).map(Cow::from),
    }
}

/// Space never conflicts. Comments merge by lines.
fn piece(pieces @ [base, head, ours]: [&str; 3]) -> Option<Cow<'_, str>> {
    match uncontested(pieces) {
        Some(piece) => Some(piece.into()),
        None if is_same_but_for_space(ours, base) || is_same_but_for_space(ours, head) => Some(head.into()),
        None if is_same_but_for_space(head, base) => Some(ours.into()),
        None if !base.contains('\n') => None,
        None => String::from_utf8(merge(TextKind::Prose, base.as_bytes(), head.as_bytes(), ours.as_bytes())?)
            .ok()
            .map(Cow::from),
    }
}

fn is_same_but_for_space(left: &str, right: &str) -> bool {
    left.split_whitespace().flat_map(str::chars).eq(right.split_whitespace().flat_map(str::chars))
}

/// Whether the other side may remove it.
fn is_unchanged(base: &Entry, side: &Entry) -> bool {
    let text = |one: &Entry| [one.lead.unwrap_or_default(), one.label, one.node.text, one.tail].concat();
    base.node.value == side.node.value && is_same_but_for_space(&text(base), &text(side))
}

/// Which entries the merged container has.
fn order(policy: Policy, all: [&Container; 3]) -> Option<Vec<Origin>> {
    let entries = all.map(|one| one.entries.as_slice());
    if policy == Policy::Cells {
        return notebook::order_cells(entries);
    }
    let is_unchanged = |side: usize, base: usize, at: usize| {
        let entry = &entries[side][at];
        notebook::is_incidental(policy, &entry.key) || is_unchanged(&entries[BASE][base], entry)
    };
    let Some(names) = names(all) else {
        let (sides, identity) = (
            [&by_likeness(entries[BASE], entries[HEAD])?, &by_likeness(entries[BASE], entries[OURS])?],
            |side: usize, at: usize| entries[side][at].node.value,
        );
        return sequence::merge(Nature::Steps, entries[BASE].len(), sides, identity, is_unchanged);
    };
    let pairs = [HEAD, OURS].map(|side| {
        Pairs::none(names[BASE].len(), names[side].len()).by_key(|at| names[BASE].get(at), |at| names[side].get(at))
    });
    let identity = |side: usize, at: usize| digest(names[side][at]);
    let mut order = sequence::merge(Nature::Named, names[BASE].len(), pairs.each_ref(), identity, is_unchanged)?;
    let place = |origin: &Origin| [HEAD, OURS].into_iter().find_map(|side| Some((side, origin[side]?)));
    keep_sorted(&mut order, |origin| place(origin).map(|(side, at)| names[side][at].to_lowercase()));
    order.sort_by_key(|origin| place(origin).map(|(side, at)| entries[side][at].is_section));
    Some(order)
}

/// Sorts what both sides added at one place, if each side put its own where an alphabetical order has them.
fn keep_sorted(order: &mut [Origin], name: impl Fn(&Origin) -> Option<String>) {
    let mut start = 0;
    while start < order.len() {
        let end = start + order[start..].iter().take_while(|origin| origin[BASE].is_none()).count();
        let around = &order[start.saturating_sub(NEIGHBOURS)..order.len().min(end + NEIGHBOURS)];
        let is_sorted = |side: usize| around.iter().filter(|origin| origin[side].is_some()).map(&name).is_sorted();
        if end > start + 1 && around.len() >= end - start + NEIGHBOURS && is_sorted(HEAD) && is_sorted(OURS) {
            order[start..end].sort_by_cached_key(&name);
        }
        start = end + 1;
    }
}

/// What each entry is known by, if they have names.
fn names<'a>(all: [&'a Container; 3]) -> Option<[Vec<&'a str>; 3]> {
    if all[HEAD].shape == Shape::Map {
        return Some(all.map(|one| one.entries.iter().map(|entry| &*entry.key).collect()));
    }
    let by = |key: &str, one: &'a Container| {
        let names: Vec<_> = one.entries.iter().map(|entry| name(entry, key)).collect::<Option<_>>()?;
        (names.iter().collect::<HashSet<_>>().len() == names.len()).then_some(names)
    };
    NAMING_KEYS.into_iter().find_map(|key| Some([by(key, all[BASE])?, by(key, all[HEAD])?, by(key, all[OURS])?]))
}

fn name<'a>(item: &'a Entry, key: &str) -> Option<&'a str> {
    // TOML's keys end in a NUL.
    let node = &item.node.entries().iter().find(|inner| inner.key.trim_end_matches('\0') == key)?.node;
    node.container.is_none().then(|| node.string.as_deref().unwrap_or(node.text))
}

/// How many items of its lists have the name of an earlier one.
pub fn repeated_names(node: &Node) -> usize {
    let items = node.container.iter().filter(|one| one.shape == Shape::List).flat_map(|list| &list.entries);
    let names: Vec<_> = items.filter_map(|item| NAMING_KEYS.into_iter().find_map(|key| name(item, key))).collect();
    let inside: usize = node.entries().iter().map(|entry| repeated_names(&entry.node)).sum();
    inside + names.len() - names.iter().collect::<HashSet<_>>().len()
}

fn by_likeness(base: &[Entry], side: &[Entry]) -> Option<Pairs> {
    let cached = |entries: &[Entry]| vec![OnceCell::new(); entries.len()];
    let (old, new, parts) = (cached(base), cached(side), |entry: &Entry| sorted(leaves(&entry.node).into_iter()));
    let same = Pairs::none(base.len(), side.len()).by_diff(|at| base[at].node.value, |at| side[at].node.value)?;
    Some(same.by_place(|from, at| {
        shared_parts(old[from].get_or_init(|| parts(&base[from])), new[at].get_or_init(|| parts(&side[at])))
    }))
}

/// The scalars inside it, each with its key.
fn leaves(node: &Node) -> Vec<u64> {
    let of_entry = |entry: &Entry| match entry.node.container {
        Some(_) => leaves(&entry.node),
        None => vec![digest((&entry.key, entry.node.value))],
    };
    node.entries().iter().flat_map(of_entry).collect()
}
