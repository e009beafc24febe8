use std::process::Command;

use serde_json::Value;
use ws_tests::harness::*;

/// Those that need no Gitea, no crowd of folders and no delay.
const ROWS: &str = "attach,edit,cross,read,preload,catch-up,import,open,costs,attach-old,limit-unit";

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
    assert!((ratio - peer / ours).abs() < 1e-9 && attach["met"] == (ratio >= 1.0), "{attach}");
}
