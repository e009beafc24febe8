use std::process::Command;

use serde_json::Value;
use ws_tests::harness::*;

/// Those that need no Gitea, no crowd of folders and no delay.
const ROWS: &str =
    "attach,edit,cross,read,preload,catch-up,import,open,costs,attach-old,attach-part,appends,limit-unit";

#[test]
fn the_quick_rows_of_the_benchmark_pass_their_own_checks_at_a_tiny_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut bench = Command::new(env!("CARGO_BIN_EXE_ws-bench"));
    bench.args(["--only", ROWS, "--files=20", "--runs=1", "--shrink=1000", "--json"]).arg(file.path());
    let table = bench.run().ok();
    let report: Value = serde_json::from_reader(file).unwrap();
    let figures = report["figures"].as_array().unwrap();
    let mut rows: Vec<_> = figures.iter().map(|figure| figure["row"].as_str().unwrap()).collect();
    rows.dedup();
    assert_eq!(rows.join(","), ROWS);
    assert!(figures.iter().all(|figure| table.contains(figure["what"].as_str().unwrap())));

    let attach = &figures[0];
    let [ours, peer, ratio] = ["ours", "peer", "ratio"].map(|side| attach[side]["median"].as_f64().unwrap());
    assert!((ratio - peer / ours).abs() < 1e-9 && attach["met"] == (ratio >= 1.5), "{attach}");
}

#[test]
fn replayed_merges_are_counted_for_us_and_for_git() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"git init -qb main; git config user.name Test; git config user.email test@example.com
        merge() {
            echo "$2" > $1; git add .; git commit -qm base; git checkout -qB side
            echo "$4" > $1; git commit -qam side; git checkout -q main
            echo "$3" > $1; git commit -qam main; git merge -q --no-commit side || true
            echo "$5" > $1; git commit -qam merged
        }
        merge a.json '{"a": 1}' '{"a": 2}' '{"a": 1, "b": 1}' '{"a": 2, "b": 1}'
        merge b.json '{"a": 1}' '{"a": 2}' '{"a": 3}' '{"a": 4}'
        merge c.json '{"a": 1}' '{"a": 2}' '{"a": 1, "b": 1}' '{}'"#;
    Command::new("sh").current_dir(&folder).env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-ec", script]).run().ok();
    let printed = Command::new(env!("CARGO_BIN_EXE_ws-bench")).arg("merges").arg(folder.path()).run().ok();
    let words = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("c.json same") && words.contains("Workspaces 1 1 1 git merge 0 3 0"), "{printed}");
}
