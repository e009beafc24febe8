//! What holds for any merge by key or by cell. Each document is written from a model, in which every entry has its own
//! spacing and comment. So the right result is known byte for byte, apart from the order of new keys.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ws_shared::merge::{Repeats, file};

const GROUPS: usize = 3;
const KEYS: usize = 5;

/// The value at each key of each group, if it is there. A group also has a first and a last key that nobody touches.
type Model = Vec<Option<u8>>;

#[derive(Clone, Copy, Debug)]
enum Syntax {
    Json,
    JsonOnOneLine,
    Yaml,
    Toml,
}

impl Syntax {
    fn name(self) -> &'static str {
        ["a.json", "a.json", "a.yaml", "a.toml"][self as usize]
    }

    fn entry(self, key: &str, value: u8, number: usize) -> String {
        let (space, text) = (" ".repeat(1 + number % 3), format!("\"é{value}\""));
        let comment = |sign| if number.is_multiple_of(2) { format!(" {sign} on {key}") } else { String::new() };
        match self {
            Self::Json => format!("    \"{key}\":{space}{text},{}\n", comment("//")),
            Self::JsonOnOneLine => format!("\"{key}\":{space}{text}, "),
            Self::Yaml => format!("  {key}:{space}{text}{}\n", comment("#")),
            Self::Toml => format!("{key} ={space}{text}{}\n", comment("#")),
        }
    }

    /// The keys are in order, so that new ones have one right place.
    fn write(self, model: &Model) -> String {
        let group = |(group, values): (usize, &[Option<u8>])| {
            let own = values
                .iter()
                .enumerate()
                .filter_map(|(key, value)| Some(self.entry(&format!("k{key}"), (*value)?, group + key)));
            let entries: String = ["a", "b"].map(|key| self.entry(key, 0, 1)).into_iter().chain(own).collect();
            match self {
                Self::Json => format!("  \"g{group}\": {{\n{entries}    \"z\": 0\n  }},\n"),
                Self::JsonOnOneLine => format!("\"g{group}\": {{{entries}\"z\": 0}}, "),
                Self::Yaml => format!("# group\ng{group}:\n{entries}  z: 0\n\n"),
                Self::Toml => format!("# group\n[g{group}]\n{entries}z = 0\n\n"),
            }
        };
        let groups: String = model.chunks(KEYS).enumerate().map(group).collect();
        if let Self::Json | Self::JsonOnOneLine = self { format!("{{ {groups}\"z\": 0 }}") } else { groups }
    }
}

fn any_syntax() -> impl Strategy<Value = Syntax> {
    prop::sample::select(&[Syntax::Json, Syntax::JsonOnOneLine, Syntax::Yaml, Syntax::Toml][..])
}

/// The base, the head's and ours.
fn any_models() -> impl Strategy<Value = [Model; 3]> {
    let value = || prop::option::of(0..3u8);
    let edit = || prop::option::weighted(0.2, value());
    vec((value(), edit(), edit()), GROUPS * KEYS).prop_map(|all| {
        [0, 1, 2].map(|side| all.iter().map(|(base, head, ours)| [None, *head, *ours][side].unwrap_or(*base)).collect())
    })
}

/// None if both changed one place, differently.
fn meant<T: Copy + PartialEq>([base, head, ours]: [&[T]; 3]) -> Option<Vec<T>> {
    let place = |at: usize| match (head[at] == base[at], ours[at] == base[at]) {
        (true, _) => Some(ours[at]),
        (_, true) => Some(head[at]),
        _ => (head[at] == ours[at]).then_some(head[at]),
    };
    (0..base.len()).map(place).collect()
}

fn merge(name: &str, texts: [String; 3]) -> Option<String> {
    let merged = file::merge(&name.parse().unwrap(), Repeats::Keep, texts.each_ref().map(String::as_bytes));
    merged.map(|bytes| String::from_utf8(bytes).unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// The expected text parses, has every change of both sides, and has all other bytes as they were.
    #[test]
    fn keys_merge_to_the_very_text_that_has_both_sides_changes(syntax in any_syntax(), models in any_models()) {
        let merged = merge(syntax.name(), models.each_ref().map(|model| syntax.write(model)));
        let [base, head, ours] = &models;
        // A key that both removed may have been renamed, to what one of them added.
        let may_be_renamed = (0..base.len()).any(|at| base[at].is_some() && head[at].or(ours[at]).is_none());
        match (meant([base, head, ours]), merged) {
            (Some(model), Some(text)) => prop_assert_eq!(text, syntax.write(&model)),
            (Some(_), None) => prop_assert!(may_be_renamed, "a needless conflict"),
            (None, merged) => prop_assert_eq!(merged, None),
        }
    }

    #[test]
    fn a_side_that_changed_nothing_but_its_line_ends_gives_the_other(syntax in any_syntax(), [base, side, _] in any_models()) {
        let [base, side] = [base, side].map(|model| syntax.write(&model) + "\n");
        prop_assert_eq!(merge(syntax.name(), [base.clone(), base.clone(), side.clone()]), Some(side.clone()));
        prop_assert_eq!(merge(syntax.name(), [base.clone(), side.clone(), base.clone()]), Some(side.clone()));
        prop_assert_eq!(merge(syntax.name(), [base.clone(), base.replace('\n', "\r\n"), side.clone()]), Some(side.replace('\n', "\r\n")));
    }

    #[test]
    fn damaged_documents_never_panic_and_valid_json_merges_to_valid_json(
        syntax in any_syntax(),
        models in any_models(),
        damage in vec((0..3usize, any::<prop::sample::Index>(), "[-\\[\\]{}:,#&*!|>'\"\n é]"), 0..3),
    ) {
        let mut texts = models.map(|model| syntax.write(&model));
        for (side, at, sign) in damage {
            let at = texts[side].floor_char_boundary(at.index(texts[side].len()));
            texts[side].insert_str(at, &sign);
        }
        let is_json = |text: &String| serde_json::from_str::<serde_json::Value>(text).is_ok();
        let were_json = texts[1..].iter().all(is_json);
        prop_assert!(merge(syntax.name(), texts).is_none_or(|merged| !were_json || is_json(&merged)));
    }

    #[test]
    fn cells_merge_to_the_very_table_that_has_both_sides_changes(models in any_models()) {
        let write = |model: &Model| -> String {
            let cell = |value: &Option<u8>| value.map_or(String::new(), |value| ["x", "\"y;\n\"\"\"", " z"][usize::from(value)].into());
            let row = |(row, values): (usize, &[Option<u8>])| format!("{row};{row};{row};{row};{row};{}\n", values.iter().map(cell).collect::<Vec<_>>().join(";"));
            model.chunks(KEYS).enumerate().map(row).collect()
        };
        let expected = meant(models.each_ref().map(Vec::as_slice)).map(|model| write(&model));
        let merged = merge("a.csv", models.each_ref().map(write));
        prop_assert_eq!(merged, expected);
    }
}
