//! Merging by key, cell and sentence, case by case.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use serde_json::{Value, json};
use ws_shared::merge::{Repeats, file};

fn merge(name: &str, texts: [&str; 3]) -> Option<String> {
    let merged = file::merge(&name.parse().unwrap(), Repeats::Keep, texts.map(str::as_bytes));
    merged.map(|bytes| String::from_utf8(bytes).unwrap())
}

const CONFLICT: &str = "conflict";

/// Each case is the base, the head's, ours and the result. It holds however the file is saved and named.
#[track_caller]
fn check(name: &str, cases: &[[&str; 4]]) {
    let forms: [fn(&str) -> String; 3] =
        [|text| text.into(), |text| text.replace('\n', "\r\n"), |text| format!("\u{feff}{text}")];
    let mut wrong = Vec::new();
    for (case, form) in cases.iter().flat_map(|case| forms.map(|form| (case, form))) {
        let [base, head, ours, expected] = case.map(form);
        for name in [name.to_owned(), name.to_uppercase()] {
            let merged = merge(&name, [&base, &head, &ours]).unwrap_or(form(CONFLICT));
            wrong.extend((merged != expected).then(|| format!("{case:?}\n  gives {merged:?}")));
        }
    }
    wrong.dedup();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn json_merges_by_key() {
    check(
        "a.json",
        &[
            [r#"{"a":1}"#, r#"{"a":1,"b":2}"#, r#"{"a":1,"c":3}"#, r#"{"a":1,"b":2,"c":3}"#],
            ["{}", r#"{"b": 2}"#, r#"{"c": 3}"#, r#"{"b": 2, "c": 3}"#],
            ["{}\n", "{\n  \"b\": 2\n}\n", "{\n  \"c\": 3\n}\n", "{\n  \"b\": 2,\n  \"c\": 3\n}\n"],
            [r#"{"a": 1, "b": 2}"#, r#"{"b": 2}"#, r#"{"a": 1}"#, "{}"],
            [
                r#"{"a": 1, "b": {"c": 1}}"#,
                r#"{"b": {"c": 1.0}}"#,
                r#"{"a": 1, "b": {"é": 0, "c": 1}}"#,
                r#"{"b": {"é": 0, "c": 1.0}}"#,
            ],
            [
                "{\n\t\"a\": 1, // one\n\t\"b\": 2,\n}\n",
                "{\n\t\"a\": 5, // one\n\t\"b\": 2,\n}\n",
                "{\n\t\"a\": 1, // first\n\t/* two */\n\t\"b\": 6,\n}\n",
                "{\n\t\"a\": 5, // first\n\t/* two */\n\t\"b\": 6,\n}\n",
            ],
            [r#"{"a":1,"b":1}"#, "{\n  \"a\": 1,\n  \"b\": 1\n}", r#"{"a":2,"b":1}"#, "{\n  \"a\": 2,\n  \"b\": 1\n}"],
            [
                r#"{"a":0,"m":0,"z":0}"#,
                r#"{"a":0,"c":0,"m":0,"z":0}"#,
                r#"{"a":0,"b":0,"m":0,"z":0}"#,
                r#"{"a":0,"b":0,"c":0,"m":0,"z":0}"#,
            ],
            [
                r#"[{"id":1}]"#,
                r#"[{"id":1},{"id":2}]"#,
                r#"[{"id":1,"x":1},{"id":3}]"#,
                r#"[{"id":1,"x":1},{"id":2},{"id":3}]"#,
            ],
            ["[1, 2, 3]", "[0, 1, 2, 3]", "[1, 2, 4]", "[0, 1, 2, 4]"],
            [r#"[{"id":1}]"#, r#"[{"id":1},{"id":2,"x":1}]"#, r#"[{"id":1},{"id":2,"x":2}]"#, CONFLICT],
            ["[1]", "[1, 2]", "[1, 3]", CONFLICT],
            [r#"{"a":1}"#, r#"{"a":2}"#, r#"{"a":"2"}"#, CONFLICT],
            [r#"{"a":{"b":1},"z":0}"#, r#"{"z":0}"#, r#"{"a":{"b":2},"z":0}"#, CONFLICT],
            [r#"{"a":1}"#, r#"{"b":1}"#, r#"{"c":1}"#, CONFLICT],
        ],
    );
}

#[test]
fn a_key_that_both_add_is_there_once_or_is_a_conflict() {
    let json = |keys: &str| {
        format!(
            "{{\n{}\n}}\n",
            keys.split(' ').map(|key| format!("\"{}\": {}", &key[..1], &key[1..])).collect::<Vec<_>>().join(",\n")
        )
    };
    let yaml = |keys: &str| keys.split(' ').map(|key| format!("{}: {}\n", &key[..1], &key[1..])).collect::<String>();
    let toml = |keys: &str| yaml(keys).replace(':', " =");
    let front_matter = |keys: &str| format!("---\n{}---\nText.\n", yaml(keys));
    let items =
        |keys: &str| keys.split(' ').map(|key| format!("- name: {}\n  is: {}\n", &key[..1], &key[1..])).collect();
    type Writer<'a> = &'a dyn Fn(&str) -> String;
    let writers: [(_, Writer); 5] =
        [("a.json", &json), ("a.yml", &yaml), ("a.toml", &toml), ("a.md", &front_matter), ("a.yml", &items)];
    for (name, write) in writers {
        let [base, head, same, other] =
            ["d0 c0 b0 a0", "x1 d0 c0 b0 a0", "d0 c0 b0 x1 a0", "d0 c0 b0 x2 a0"].map(write);
        check(name, &[[&base, &head, &same, &head], [&base, &head, &other, CONFLICT]]);
    }
}

#[test]
fn yaml_merges_by_key() {
    check(
        "a.yaml",
        &[
            [
                "# top\né: 1\n",
                "# top\né: 1\nb: 2 # two\n",
                "# top\né: 1\n# three\nc: 3\n",
                "# top\né: 1\nb: 2 # two\n# three\nc: 3\n",
            ],
            [
                "s:\n  a: 1\n  b: 'x'\nz: 0\n",
                "s:\n  a: 2\n  b: 'x'\nz: 0\n",
                "s:\n  a: 1\n  b: \"y\"\nz: 0\n",
                "s:\n  a: 2\n  b: \"y\"\nz: 0\n",
            ],
            ["s:\n  a: 1\n  b: 1\n", "s:\n  b: 1\n", "s:\n  z: 1\n  a: 1\n  b: 1\n", "s:\n  z: 1\n  b: 1\n"],
            ["s:\nz: 0\n", "s:\n  a: 1\nz: 0\n", "s:\n  b: 1\nz: 0\n", "s:\n  a: 1\n  b: 1\nz: 0\n"],
            ["", "a: 1\n", "b: 1\n", "a: 1\nb: 1\n"],
            [
                "s:\n- name: a\n  x: 1\n",
                "s:\n- name: a\n  x: 2\n- name: b\n",
                "s:\n- name: a\n  x: 1\n  y: 1\n",
                "s:\n- name: a\n  x: 2\n  y: 1\n- name: b\n",
            ],
            ["a: |\n  one\nb: 1\n", "a: |\n  one\n  two\nb: 1\n", "a: |\n  one\nb: 2\n", "a: |\n  one\n  two\nb: 2\n"],
            ["a: {x: 1}\n", "a: {x: 1, y: [1]}\n", "a: {w: 1, x: 1}\n", "a: {w: 1, x: 1, y: [1]}\n"],
            [
                "a: &m\n  x: 1\nb: *m\n",
                "a: &m\n  x: 2\nb: *m\n",
                "a: &m\n  x: 1\n  y: !T 1\nb: *m\n",
                "a: &m\n  x: 2\n  y: !T 1\nb: *m\n",
            ],
            [
                "k: a\n---\nk: b\nl: b\nx: 1\ny: 1\n",
                "k: a\n---\nk: b\nl: b\nx: 2\ny: 1\n",
                "k: a\n---\nk: b\nl: b\nx: 1\ny: 2\n",
                "k: a\n---\nk: b\nl: b\nx: 2\ny: 2\n",
            ],
            [
                "s:\n  a: 1\n  b: 1\n",
                "s:\n    a: 1\n    b: 1\n",
                "s:\n  a: 1\n  b: 1\n  c: 1\n",
                "s:\n    a: 1\n    b: 1\n    c: 1\n",
            ],
            ["a: &m 1\nb: 1\nc: 1\n", "b: 1\nc: 1\n", "a: &m 1\nb: 1\nc: *m\n", CONFLICT],
            ["- a\n", "- a\n- b\n", "- a\n- c\n", CONFLICT],
            ["a: 1 # x\n", "a: 1 # y\n", "a: 1 # z\n", CONFLICT],
        ],
    );
}

#[test]
fn toml_merges_by_key() {
    check(
        "a.toml",
        &[
            [
                "[d]\na = 1\n",
                "[d]\na = 1\nb = 'x' # why\n",
                "[d]\na = 1\nc.d = 3\n",
                "[d]\na = 1\nb = 'x' # why\nc.d = 3\n",
            ],
            ["[d]\n", "[d]\na = 1\n", "[d]\nb = 1\n", "[d]\na = 1\nb = 1\n"],
            ["a = 1\n", "a = 1\n\n[t]\nx = 1\n", "a = 1\nb = 1\n", "a = 1\nb = 1\n\n[t]\nx = 1\n"],
            ["a = { x = 1 }\n", "a = { x = 2 }\n", "a = { x = 1, y = [1] }\n", "a = { x = 2, y = [1] }\n"],
            [
                "[[p]]\nname = 'a'\n[p.s]\nx = 1\n",
                "[[p]]\nname = 'a'\n[p.s]\nx = 2\n\n[[p]]\nname = 'b'\n",
                "[[p]]\nname = 'a'\n[p.s]\nx = 1\n\n[[p]]\nname = 'c'\n",
                "[[p]]\nname = 'a'\n[p.s]\nx = 2\n\n[[p]]\nname = 'b'\n\n[[p]]\nname = 'c'\n",
            ],
            ["a = 1\n", "a = 1\nt = 1\n", "a = 1\n[t]\nx = 1\n", CONFLICT],
        ],
    );
}

#[test]
fn what_does_not_parse_or_is_too_deep_merges_by_lines() {
    let broken = ["{ a\n1\n2\n3\n", "{ b\n1\n2\n3\n", "{ a\n1\n2\n4\n", "{ b\n1\n2\n4\n"];
    ["a.json", "a.yaml", "a.toml", "a.ipynb"].into_iter().for_each(|name| check(name, &[broken]));
    for (depth, is_merged) in [(60, true), (70, false), (100_000, false)] {
        let texts = [r#""a":1"#, r#""a":2"#, r#""a":1,"b":1"#]
            .map(|keys| format!("{}{{{keys}}}{}", r#"{"k":"#.repeat(depth), "}".repeat(depth)));
        for name in ["a.json", "a.yaml"] {
            assert_eq!(merge(name, texts.each_ref().map(String::as_str)).is_some(), is_merged, "{name} {depth}");
        }
    }
}

#[test]
fn tables_merge_by_cell() {
    let cases = [
        ["k,a,b\n1,x,y\n", "k,a,b\n1,X,y\n", "k,a,b\n1,x,Y\n", "k,a,b\n1,X,Y\n"],
        [
            "k,a,b\n1,\"x,\n\"\"\",y\n",
            "k,a,b\n1,\"x,\n\"\"\",\n",
            "k,a,b\n\"2\",\"x,\n\"\"\",y\n",
            "k,a,b\n\"2\",\"x,\n\"\"\",\n",
        ],
        [
            "k,a,b\n1,x,y\n2,u,v",
            "k,a,b\n0,p,q\n1,X,y\n2,U,v",
            "k,a,b\n1,x,y\n2,u,V\n3,r,s",
            "k,a,b\n0,p,q\n1,X,y\n2,U,V\n3,r,s",
        ],
        ["k,a\n1,x\n2,y\n", "k,a,n\n1,x,p\n2,y,q\n", "k,a\n1,X\n2,y\n3,z\n", "k,a,n\n1,X,p\n2,y,q\n3,z,\n"],
        ["k,a\n1,x\n", "a,k\nx,1\n", "k,a\n1,x\n2,y\n", "a,k\nx,1\ny,2\n"],
        ["k,a\n1,x\n", "k,a,m\n1,x,p\n", "k,a,n\n1,x,q\n", "k,a,m,n\n1,x,p,q\n"],
        ["k,a\n1,x\n2,y\n", "k,a\n2,y\n1,x\n", "k,a\n1,X\n2,Y\n", "k,a\n2,Y\n1,X\n"],
        ["k,a\n1,x\n", "\"k\",\"a\"\n\"1\",\"x\"\n", "k,a\n1,X\n", "\"k\",\"a\"\n\"1\",X\n"],
        ["k,a,b\n1,x,y\n", "k,a,b\n1,X,y\n", "k,a,b\n1,Z,y\n", CONFLICT],
        ["k,a,b\n1,x,y\n", "k,a,b\n", "k,a,b\n1,X,y\n", CONFLICT],
        ["k,a,b\n1,x,y\n", "k,a,b\n2,p,y\n", "k,a,b\n1,x,Y\n", CONFLICT],
        ["k,a,b\n1,x,y\n", "k,a\n1,x\n", "k,a,b\n1,x,Y\n", CONFLICT],
        // One column went and another came, so the width stayed.
        ["k,a,b\n1,n,n\n2,y,n\n", "k,b,c\n1,n,n\n2,n,n\n", "k,a,b\n1,n,y\n2,y,n\n", "k,b,c\n1,y,n\n2,n,n\n"],
        ["k,a,b\n1,x,y\n", "k,b,c\n1,y,z\n", "k,a,b\n1,x,y\n2,u,v\n", CONFLICT],
        // With numbers in it, the first row may or may not be a header.
        ["k,23,24\nx,1,2\n", "k,24,23\nx,2,1\n", "k,23,24\nx,1,2\ny,3,4\n", CONFLICT],
        ["k,1,2\nx,3,4\n", "k,2,1\nx,3,4\n", "k,1,2\nx,3,4\ny,5,6\n", "k,2,1\nx,3,4\ny,5,6\n"],
        ["a,b\nb,c\n", "b,a\na,b\nb,c\n", "a,b\nb,c\nc,d\n", "b,a\na,b\nb,c\nc,d\n"],
        // Another record took the row's place.
        ["k,a,b,c\n1,p,x,n\n2,q,x,n\n", "k,a,b,c\n1,p,x,n\n3,r,x,n\n", "k,a,b,c\n1,p,x,n\n2,q,x,y\n", CONFLICT],
        ["k,a\n1,n\n2,n\n", "k,a\n1,n\n3,n\n", "k,a\n1,n\n2,y\n", CONFLICT],
        // Values may pass from row to row.
        [
            "k,a,b,c\n1,p,u,n\n2,q,v,n\n",
            "k,a,b,c\n1,p,v,n\n2,q,w,n\n",
            "k,a,b,c\n1,p,u,y\n2,q,v,n\n",
            "k,a,b,c\n1,p,v,y\n2,q,w,n\n",
        ],
        // Renumbered, with a column calculated anew.
        [",a,b,c,d\n0,p,x,n,1\n1,q,x,n,2\n", ",a,b,c,d\n0,q,x,n,20\n", ",a,b,c,d\n0,p,x,y,1\n1,q,x,n,2\n", CONFLICT],
        // The first row went, and the other was renumbered.
        ["k,a,b\n1,no,p\n2,no,q\n", "k,a,b\n1,no,q\n", "k,a,b\n1,yes,p\n2,no,q\n", CONFLICT],
    ];
    for (name, separator) in [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")] {
        let cases = cases.map(|case| case.map(|text| text.replace(',', separator)));
        check(name, &cases.each_ref().map(|case| case.each_ref().map(String::as_str)));
    }
    check("a.csv", &[["k,a\n1,x\n", "k;a\n1;x\n", "k,a\n1,x\n2,y\n", CONFLICT]]);
    let latin =
        file::merge(&"a.csv".parse().unwrap(), Repeats::Keep, [b"k;a\n\xe9;1\n", b"k;a\n\xe8;1\n", b"k;a\n\xe9;2\n"]);
    assert_eq!(latin.unwrap(), b"k;a\n\xe8;2\n");
}

#[test]
fn a_paragraph_merges_by_sentence() {
    check(
        "a.md",
        &[
            [
                "# T\n\nOne. Two? Three.\n",
                "# T\n\nUno. Two? Three.\n",
                "# T\n\nOne. Dos! Three.\n",
                "# T\n\nUno. Dos! Three.\n",
            ],
            ["One. Two.  \n", "One. Two. Three.  \n", "Uno. Two.  \nNew.\n", "Uno. Two. Three.  \nNew.\n"],
            [
                "---\na: 1\n---\nOne. Two.",
                "---\na: 2\n---\nUno. Two.",
                "---\na: 1\nb: 1\n---\nOne. Dos.",
                "---\na: 2\nb: 1\n---\nUno. Dos.",
            ],
            ["One.", "One. Two.", "One. Three.", "One. Two. Three."],
            ["一。二。\n", "壱。二。\n", "一。弐。\n", "壱。弐。\n"],
            ["We ship on Friday. Yes.\n", "They ship on Friday. Yes.\n", "We ship on Monday. Yes.\n", CONFLICT],
            ["One. Two.\n", "One.\n", "One. Dos.\n", CONFLICT],
            ["One. Two.\nEnd.\n", "End.\n", "One. Two. Three.\nEnd.\n", CONFLICT],
        ],
    );
    assert_eq!(merge("a.py", ["One. Two.\n", "Uno. Two.\n", "One. Dos.\n"]), None);
}

#[test]
fn edits_that_touch_only_by_a_diffs_choice_merge_as_in_git() {
    // The new function may be taken to start with the old one's last line.
    check("a.rb", &[["a\nb\nend\nend\n", "x\ny\nend\nend\n", "a\nb\nend\nc\nend\nend\n", "x\ny\nend\nc\nend\nend\n"]]);
}

#[test]
fn an_alphabetical_list_stays_in_order() {
    check(
        "a.md",
        &[
            ["- a\n- b\n- z\n", "- a\n- b\n- Y\n- z\n", "- a\n- b\n- x\n- z\n", "- a\n- b\n- x\n- Y\n- z\n"],
            ["- b\n- a\n- z\n", "- b\n- a\n- Y\n- z\n", "- b\n- a\n- x\n- z\n", "- b\n- a\n- Y\n- x\n- z\n"],
        ],
    );
}

#[test]
fn a_side_that_only_changed_the_line_ends_changed_no_line() {
    assert_eq!(merge("a.py", ["a\nb\n", "a\r\nb\r\n", "a\nc\n"]).unwrap(), "a\r\nc\r\n");
}

/// Each cell is `ID=SOURCE`, and was run as the number `run` if that is not 0. An id of `-` is none.
fn notebook(cells: &str, run: u32) -> String {
    let cell = |cell: &str| {
        let (id, source) = cell.split_once('=').unwrap();
        let outputs = Vec::from_iter(
            (run > 0).then(|| json!({"output_type": "stream", "name": "stdout", "text": [format!("{source} {run}")]})),
        );
        let mut cell = json!({"cell_type": "code", "execution_count": (run > 0).then_some(run), "metadata": {"ran": run},
            "outputs": outputs, "source": source.replace('/', "\n").split_inclusive('\n').collect::<Vec<_>>()});
        (id != "-").then(|| cell["id"] = id.into());
        cell
    };
    let minor = if cells.starts_with('-') { 4 } else { 5 };
    let cells: Vec<_> = cells.split(' ').map(cell).collect();
    serde_json::to_string_pretty(
        &json!({"cells": cells, "metadata": {"version": run}, "nbformat": 4, "nbformat_minor": minor}),
    )
    .unwrap()
}

#[test]
fn a_notebook_merges_by_cell_and_its_outputs_stay_with_their_source() {
    for (base, head, ours, expected) in [
        ("a=1 b=2", "a=1 b=2", "a=1 b=2", "1:1 1,2:2 1"),
        ("a=1 b=2", "a=x b=2", "a=1 b=y", "x:x 1,y:y 2"),
        ("-=1 -=2", "-=x -=2", "-=1 -=y", "x:x 1,y:y 2"),
        ("a=1", "a=1 b=x", "a=1 c=y", "1:1 1,x:x 1,y:y 2"),
        ("a=1", "a=1 b=x", "a=1 b=y", "1:1 1,x:x 1,y:y 2"),
        ("-=1", "a=1", "-=1 -=y", "1:1 1,y:y 2"),
        ("a=1 b=2", "c=1 d=2", "e=1 f=2 g=y", "1:1 1,2:2 1,y:y 2"),
        ("a=1 b=2", "b=2", "a=1 b=y", "y:y 2"),
        ("a=1 b=2", "b=2 a=1", "a=y b=2", "2:2 1,y:y 2"),
        ("a=1/2/3", "a=x/2/3", "a=1/2/y", "x\n2\ny:x/2/3 1"),
        ("a=1", "a=x", "a=y", CONFLICT),
        ("-=1", "-=x", "-=y", CONFLICT),
        ("a=1 b=2", "b=2", "a=y b=2", CONFLICT),
    ] {
        let merged = merge("a.IPYNB", [&notebook(base, 0), &notebook(head, 1), &notebook(ours, 2)]);
        let summary = merged.map(|text| {
            let whole: Value = serde_json::from_str(&text).unwrap();
            let cells = whole["cells"].as_array().unwrap();
            let ids: std::collections::HashSet<_> = cells.iter().filter_map(|cell| cell["id"].as_str()).collect();
            assert_eq!(ids.len(), if whole["nbformat_minor"] == 5 { cells.len() } else { 0 }, "{text}");
            let text =
                |lines: &Value| lines.as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect::<String>();
            cells
                .iter()
                .map(|cell| format!("{}:{}", text(&cell["source"]), text(&cell["outputs"][0]["text"])))
                .collect::<Vec<_>>()
                .join(",")
        });
        assert_eq!(summary.as_deref().unwrap_or(CONFLICT), expected, "{base}, {head}, {ours}");
    }
}
