//! Merging JSON, YAML, TOML and notebooks by key.
//!
//! A parser gives an `outline` of each version. `layout` cuts the text along it, so that every byte belongs to one
//! piece, and `combine` merges piece by piece. The result counts only if it parses to the values that were meant.

mod combine;
mod json;
mod layout;
mod notebook;
mod outline;
mod toml;
mod yaml;

use super::Versions;
use crate::path::WsPath;
use combine::{Policy, repeated_names};
use layout::Node;

/// Of commas and lines together, which stands in for the number of values.
const MAX_VALUES: usize = 250_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Notebook,
    Toml,
    Yaml,
}

impl Format {
    pub fn of(path: &WsPath) -> Option<Self> {
        let all: [(&[&str], _); 4] = [
            (&["json", "jsonc", "geojson"], Self::Json),
            (&["ipynb"], Self::Notebook),
            (&["toml"], Self::Toml),
            (&["yaml", "yml"], Self::Yaml),
        ];
        all.into_iter().find(|(extensions, _)| path.has_extension_among(extensions)).map(|(_, format)| format)
    }

    /// None also if it has a key twice, or more than `max_values`.
    fn parse(self, text: &[u8], max_values: usize) -> Option<Node<'_>> {
        let is_small = text.iter().filter(|byte| b",\n".contains(byte)).count() <= max_values;
        let text = str::from_utf8(text).ok().filter(|_| is_small)?;
        let outline = match self {
            Self::Json | Self::Notebook => json::outline(text),
            Self::Toml => toml::outline(text),
            Self::Yaml => yaml::outline(text),
        };
        Node::of_document(text, outline?).filter(|node| self != Self::Notebook || notebook::is_valid(node))
    }

    fn parse_merged(self, text: &[u8]) -> Option<Node<'_>> {
        self.parse(text, 2 * MAX_VALUES)
    }

    fn combine(self, versions: [&Node; 3]) -> Option<(Vec<u8>, u64)> {
        let merged = combine::nodes(if self == Self::Notebook { Policy::Notebook } else { Policy::Plain }, versions)?;
        let node = self.parse_merged(merged.text.as_bytes()).filter(|node| node.value == merged.value)?;
        let text = if self == Self::Notebook { notebook::with_sound_ids(&node) } else { node.text.to_owned() };
        Some((text.into(), merged.value))
    }
}

pub fn merge(format: Format, texts: Versions, by_lines: Option<Vec<u8>>) -> Option<Vec<u8>> {
    let [base, Some(head), Some(ours)] = texts.map(|text| format.parse(text, MAX_VALUES)) else { return by_lines };
    let by_keys = base.and_then(|base| format.combine([&base, &head, &ours]));
    // Lines that merge cleanly can still put a key into the wrong table, or outputs under the wrong cell.
    let stands = |text: &Vec<u8>| {
        format.parse_merged(text).is_some_and(|node| {
            let has_no_new_twins = || repeated_names(&node) <= repeated_names(&head).max(repeated_names(&ours));
            by_keys.as_ref().map_or_else(has_no_new_twins, |(_, value)| node.value == *value)
                && (format != Format::Notebook || notebook::with_sound_ids(&node) == node.text)
        })
    };
    by_lines.filter(stands).or(by_keys.map(|(text, _)| text))
}
