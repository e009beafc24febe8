//! What the library that hydrates on open costs.

use std::process::Command;

use ws_shared::settings::rounded_size;
use ws_tests::harness::{Member, Run, World, noise};

use super::NOISE;
use crate::folders::Folder;
use crate::gauges::{in_turn, seconds};
use crate::plan::Plan;
use crate::report::{Figure, Unit};
use crate::stage::Stage;
use crate::trees::{path_of, title_of};

const FILE_BYTES: usize = 5_000_000;

fn library(member: &Member) -> String {
    member.ctl(&["env", "--json"]).json()["LD_PRELOAD"].as_str().unwrap().to_owned()
}

fn command(member: &Member, line: &[&str], library: &str) -> Command {
    let mut command = member.command(line[0]);
    command.args(&line[1..]).current_dir(&member.root).env("LD_PRELOAD", library);
    command
}

pub fn overhead(plan: &Plan, stage: &mut Stage) -> Vec<Figure> {
    stage.bring_readers();
    let (member, files) = (&stage.readers.as_ref().unwrap().ours.member, stage.files);
    let (library, title, path) = (library(member), title_of(files / 2), path_of(files / 2));
    let compare = |what: String, runs, line: &[&str], printed: &str| {
        let time = |library| seconds(|| assert!(command(member, line, library).run().ok().contains(printed)));
        // The first pass also writes access times.
        let times: Vec<_> = (0..=plan.runs(runs)).map(|run| in_turn(run, || time(&library), || time(""))).collect();
        Figure::as_much(what, Unit::Seconds, "no library", &times[1..].to_vec()).at_most(NOISE)
    };
    // The one on the path may be a script that looks for it.
    let python = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).run().ok();
    vec![
        compare(format!("grep -r, {files} files"), 15, &["grep", "--exclude-dir=.?*", "-rF", &title], &path),
        compare(format!("find, {files} files"), 15, &["find", "-type", "f"], &path),
        compare(format!("find -size, {files} files"), 15, &["find", "-size", "+0"], &path),
        compare("starting Python".into(), 101, &[python.trim(), "-c", "print(6 * 7)"], "42"),
    ]
}

pub fn first_byte(plan: &Plan) -> Vec<Figure> {
    let (world, bytes) = (World::start(), plan.shrunk(FILE_BYTES));
    let [ana, ben] = ["ana", "ben"].map(|user| Folder::attached(world.member(user)));
    let library = library(&ben.member);
    let measure = |run: usize| {
        let [opened, asked] = [0, 1].map(|side| format!("{run}-{side}.bin"));
        let contents = [0, 1].map(|side| noise(2 * run as u64 + side, bytes));
        ana.member.write(&opened, &contents[0]);
        ana.member.write(&asked, &contents[1]);
        ana.sync();
        ben.member.manifest();
        let open = || assert_eq!(command(&ben.member, &["head", "-c1", &opened], &library).run().ok(), "\0");
        let times = in_turn(run, || seconds(open), || seconds(|| drop(ben.member.ctl(&["hydrate", &asked]).ok())));
        assert!([ben.member.bytes(&opened), ben.member.bytes(&asked)] == contents, "other content arrived");
        times
    };
    let what = format!("the first byte of {}", rounded_size(bytes as u64));
    vec![Figure::as_much(what, Unit::Seconds, "wsctl hydrate", &(0..plan.runs(21)).map(measure).collect()).at_most(1.2)]
}
