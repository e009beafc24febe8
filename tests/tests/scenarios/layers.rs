//! The folders of a crate are layers, and imports go only down.

use std::fs;
use std::path::Path;

use ws_tests::harness::tree;

struct Layers {
    /// From the repository's root. It is a crate's `src`, or a folder inside that.
    folder: &'static str,
    /// Every module in the folder, from the top down. Those on one line, with spaces between, may import each other.
    /// What the folder's own `lib.rs` or `mod.rs` defines is `self`.
    order: &'static [&'static str],
}

const DAEMON: Layers = Layers {
    folder: "daemon/src",
    order: &["main", "self", "app", "doors", "workers", "project", "access", "storage", "support"],
};

const ENGINE: Layers = Layers {
    folder: "sidecar/src/sync",
    order: &[
        "self",
        "engine",
        "commands",
        "path_state",
        "incoming",
        "outgoing",
        "detect",
        "link transfers tidy",
        "context",
        "decide",
        "host status timer",
    ],
};

const ALL: &[Layers] = &[DAEMON, ENGINE];

impl Layers {
    /// None for a path that leads out of the folder.
    fn layer_of<'a>(&self, path: &[&'a str]) -> Option<&'a str> {
        let own = module_of(self.folder.split_once("/src").unwrap().1);
        let name = path.strip_prefix(own.as_slice())?.first().copied();
        Some(name.filter(|name| self.rank(name).is_some()).unwrap_or("self"))
    }

    fn rank(&self, layer: &str) -> Option<usize> {
        self.order.iter().position(|line| line.split(' ').any(|name| name == layer))
    }

    /// `file` is from the folder.
    fn faults(&self, file: &str, source: &str) -> Vec<String> {
        let layer = module_of(file).first().copied().unwrap_or("self");
        let Some(rank) = self.rank(layer) else { return vec![format!("{file} is in no layer")] };
        let module = [module_of(self.folder.split_once("/src").unwrap().1), module_of(file)].concat();
        let goes_up = |path: &Vec<&str>| self.layer_of(path).is_some_and(|other| self.rank(other) < Some(rank));
        let upward = paths_in(module, &tokens(source)).into_iter().filter(goes_up);
        upward.map(|path| format!("{file} imports crate::{}", path.join("::"))).collect()
    }
}

fn module_of(file: &str) -> Vec<&str> {
    file.trim_end_matches(".rs").split('/').filter(|name| !["", "mod", "lib"].contains(name)).collect()
}

/// Words, `::` and single marks, without comments and literals.
fn tokens(mut rest: &str) -> Vec<&str> {
    let (mut tokens, is_word) = (Vec::new(), |c: char| c.is_alphanumeric() || c == '_');
    while let Some(first) = rest.chars().next() {
        let skipped = comment_or_literal(rest);
        let word = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
        let length = skipped.unwrap_or(if rest.starts_with("::") { 2 } else { word.max(first.len_utf8()) });
        if skipped.is_none() && !first.is_whitespace() {
            tokens.push(&rest[..length]);
        }
        rest = &rest[length..];
    }
    tokens
}

/// The length of the one that the text starts with.
fn comment_or_literal(text: &str) -> Option<usize> {
    let through = |from: usize, end: &str| Some(text[from..].find(end).map_or(text.len(), |at| from + at + end.len()));
    if let Some(raw) = text.strip_prefix('b').unwrap_or(text).strip_prefix('r')
        && let Some(inside) = raw.trim_start_matches('#').strip_prefix('"')
    {
        return through(text.len() - inside.len(), &format!("\"{}", "#".repeat(raw.len() - inside.len() - 1)));
    }
    match text.as_bytes() {
        [b'/', b'/', ..] => through(2, "\n"),
        [b'/', b'*', ..] => through(2, "*/"),
        [b'\'', b'\\', ..] => through(3, "'"),
        [b'\'', _, b'\'', ..] => Some(3),
        [b'"', inside @ ..] => {
            let mut at = 0;
            while inside[at] != b'"' {
                at += if inside[at] == b'\\' { 2 } else { 1 };
            }
            Some(at + 2)
        }
        _ => None,
    }
}

/// Every path that starts with `crate`, `super` or `self::`, from the crate's root.
fn paths_in<'a>(module: Vec<&'a str>, mut tokens: &[&'a str]) -> Vec<Vec<&'a str>> {
    // For each brace that is open, the module inside it.
    let (mut modules, mut paths) = (vec![module], Vec::new());
    while let Some(module) = modules.last().cloned().filter(|_| !tokens.is_empty()) {
        tokens = match tokens {
            ["pub", "(", "crate" | "super", ")", rest @ ..] => rest,
            ["mod", name, "{", rest @ ..] => {
                modules.push([module, vec![name]].concat());
                rest
            }
            ["crate" | "super", ..] | ["self", "::", ..] => read_path(module, tokens, &mut paths),
            [token, rest @ ..] => {
                match *token {
                    "{" => modules.push(module),
                    "}" => drop(modules.pop()),
                    _ => {}
                }
                rest
            }
            [] => tokens,
        };
    }
    assert!(tokens.is_empty() && modules.len() == 1, "the braces do not match, so imports may have been missed");
    paths
}

/// Reads one path or a group of them, and returns what follows.
fn read_path<'a, 'b>(mut path: Vec<&'a str>, tokens: &'b [&'a str], paths: &mut Vec<Vec<&'a str>>) -> &'b [&'a str] {
    let mut rest = &tokens[1..];
    match tokens[0] {
        "{" => loop {
            rest = match rest {
                ["}", rest @ ..] => return rest,
                [",", rest @ ..] | ["as", _, rest @ ..] => rest,
                _ => read_path(path.clone(), rest, paths),
            };
        },
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" => {}
        name => path.push(name),
    }
    if let ["::", rest @ ..] = rest {
        return read_path(path, rest, paths);
    }
    paths.push(path);
    rest
}

#[test]
fn no_import_goes_up() {
    for layers in ALL {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(layers.folder);
        let files: Vec<_> = tree(&folder).into_keys().filter(|file| file.ends_with(".rs")).collect();
        let faults_of = |file: &String| layers.faults(file, &fs::read_to_string(folder.join(file)).unwrap());
        let faults: Vec<_> = files.iter().flat_map(faults_of).collect();
        assert!(!files.is_empty() && faults.is_empty(), "in {}: {faults:#?}", layers.folder);
    }
}

#[test]
fn an_import_that_goes_up_is_found_however_it_is_written() {
    for (source, path) in [
        ("use crate::doors::web;", "doors::web"),
        ("use crate::{storage::{self as below, git}, app::{serve as other}};", "app::serve"),
        ("use {std::io, crate::workers};", "workers"),
        ("use super::super::super::doors::route::Route;", "doors::route::Route"),
        ("fn f() { let quote = '\"'; crate::workers::parser::run(\"\\\"\"); }", "workers::parser::run"),
        ("mod tests { use super::super::super::super::app; }", "app"),
        ("mod tests { fn f() {} } use super::super::super::app;", "app"),
        ("use crate::*;", "*"),
        ("use crate as root;", ""),
    ] {
        let fault = format!("project/edit/undo.rs imports crate::{path}");
        assert_eq!(DAEMON.faults("project/edit/undo.rs", source), [fault], "{source}");
    }
    assert_eq!(DAEMON.faults("storage/mod.rs", "use super::access;").len(), 1);
    assert_eq!(DAEMON.faults("loose.rs", ""), ["loose.rs is in no layer"]);
    let inner = Layers { folder: "any/src/sync", order: &["engine", "incoming outgoing"] };
    let source = "use crate::{engine, sync::outgoing}; use super::engine;";
    assert_eq!(inner.faults("incoming.rs", source), ["incoming.rs imports crate::sync::engine"]);
}

#[test]
fn imports_that_go_down_or_sideways_pass_and_so_does_mere_text() {
    let source = r##"
        // use crate::app;
        use crate::{storage::Storage, support::*};
        use super::super::accept;
        pub(crate) fn f<'a>(_: &'a str) -> [&str; 2] { ["crate::app {", r#"" crate::app"#] }
        mod tests { use super::super::super::read; }
    "##;
    assert_eq!(DAEMON.faults("project/edit/undo.rs", source), [""; 0]);
}
