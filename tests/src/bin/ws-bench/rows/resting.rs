//! What a folder costs while nobody writes.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;

use ws_tests::harness::Run;

use super::NOISE;
use crate::gauges::{Meter, in_turn, resident_memory, seconds};
use crate::plan::Plan;
use crate::report::{Figure, Unit};
use crate::stage::Stage;
use crate::trees::{path_of, title_of};

/// Each search reads every file to its end, and finds one line.
pub fn read(plan: &Plan, stage: &mut Stage) -> Vec<Figure> {
    stage.bring_readers();
    let (readers, plain, files) = (stage.readers.as_ref().unwrap(), tempfile::tempdir().unwrap(), stage.files);
    git_export(&readers.peer, plain.path());
    let compare = |what: &str, options: &[&str]| {
        let grep = |root: &Path| {
            let mut grep = Command::new("grep");
            grep.current_dir(root).env("LC_ALL", "C").args(options).args(["-rF", &title_of(files / 2)]);
            seconds(|| assert!(grep.run().out.contains(&path_of(files / 2))))
        };
        let measure = |run| in_turn(run, || grep(&readers.ours.member.root), || grep(plain.path()));
        // The first pass also writes access times.
        let times = (0..=plan.runs(9)).map(measure).collect::<Vec<_>>().split_off(1);
        Figure::as_much(format!("{what}, {files} files"), Unit::Seconds, "plain folder", &times)
    };
    vec![
        compare("grep -r without hidden folders", &["--exclude-dir=.?*"]).at_most(NOISE),
        compare("grep -r with .ws", &[]),
    ]
}

fn git_export(user: &ws_tests::harness::GitUser, to: &Path) {
    user.git(&["checkout-index", "--all", &format!("--prefix={}/", to.display())]).ok();
}

/// Both sidecars have run since they first met the tree, so memory that they kept from then counts.
pub fn idle(plan: &Plan, stage: &mut Stage) -> Vec<Figure> {
    stage.bring_readers();
    let (files, spell) = (stage.files, plan.spell(60));
    let folders = [("attach", &stage.readers.as_ref().unwrap().ours), ("import", &stage.writers.ours)];
    sleep(spell / 10);
    let meters = folders.map(|(_, folder)| Meter::start(folder.sidecar_id()));
    sleep(spell);
    let shares = meters.map(|meter| meter.share());
    let mut figures = Vec::new();
    for ((origin, folder), share) in folders.into_iter().zip(shares) {
        let what = |gauge| format!("idle sidecar's {gauge} after an {origin}, {files} files");
        let memory = Figure::of(what("RSS"), Unit::Bytes, resident_memory(folder.sidecar_id()));
        figures.push(Figure::of(what("CPU"), Unit::Share, share).under(0.001));
        figures.push(match files {
            ..=10_000 => memory.at_most(30e6),
            10_001..=100_000 => memory.at_most(100e6),
            _ => memory,
        });
        assert_eq!(folder.member.status()["state"], "synced");
    }
    figures
}
