//! The wait before an agent can start.

use std::path::Path;
use std::process::Command;

use ws_tests::harness::{Relay, Run, World, peak_memory};

use crate::folders::{Folder, commit, git};
use crate::gauges::{Pairs, flush, in_turn, seconds, timed};
use crate::plan::Plan;
use crate::raw::{self, Admin, Writer};
use crate::report::{Figure, Unit};
use crate::stage::{Route, Servers, Stage, Twins};
use crate::trees::{Shape, digest, path_of, text_of};

const CHANGES_BEHIND: usize = 10;

/// Ours is the sidecar's whole life around a command that does nothing.
pub fn first(plan: &Plan, stage: &mut Stage) -> Vec<Figure> {
    let (servers, files, archive) = (&stage.servers, stage.files, stage.servers.world.path("tree.tar"));
    let tar = |folder: &Path, how| {
        Command::new("tar")
            .args([how, "--exclude=.git", "--file"])
            .arg(&archive)
            .arg("-C")
            .arg(folder)
            .arg(".")
            .run()
            .ok()
    };
    tar(&stage.writers.peer.folder.root, "--create");
    let measure = |run| {
        let (ours, peer, floor) = (servers.member("cat"), servers.git_user(), servers.member("floor"));
        let attach = || seconds(|| drop(ours.sidecar(&["--", "true"]).run().ok()));
        let clone = || seconds(|| drop(peer.git(&["clone", "--quiet", "--depth=1", &peer.url, "."]).ok()));
        let (attached, cloned) = in_turn(run, attach, clone);
        let unpacked = seconds(|| drop(tar(&floor.root, "--extract")));
        let flushed = unpacked + timed(flush).as_secs_f64();
        assert!(
            [&peer.folder.root, &floor.root].iter().all(|other| digest(other) == digest(&ours.root)),
            "the trees differ"
        );
        [attached, cloned, unpacked, flushed]
    };
    let runs: Vec<_> = (0..plan.runs(3)).map(measure).collect();
    let against_clone = |what: &str, at: usize| {
        Figure::faster(
            format!("{what}, {files} files"),
            "shallow clone",
            &runs.iter().map(|run| (run[at], run[1])).collect(),
        )
    };
    vec![
        against_clone("first attach", 0).at_least(1.5),
        against_clone("the floor: unpacking a tar", 2),
        against_clone("the same, and a flush", 3),
    ]
}

/// Until its command starts.
pub fn time_first(servers: &Servers, runs: usize) -> Pairs {
    let measure = |run| {
        let (mut ours, peer) = (Folder::new(servers.member("cat")), servers.git_user());
        let attach = || {
            let time = seconds(|| ours.attach());
            // At once, so that files which came late would be missed.
            let held = digest(&ours.member.root);
            ours.detach();
            (time, held)
        };
        let clone = || {
            let time = seconds(|| drop(peer.git(&["clone", "--quiet", "--depth=1", &peer.url, "."]).ok()));
            (time, digest(&peer.folder.root))
        };
        let (attached, cloned) = in_turn(run, attach, clone);
        assert_eq!(attached.1, cloned.1, "the folder and the clone differ");
        (attached.0, cloned.0)
    };
    (0..runs).map(measure).collect()
}

/// Our server is left as its own upkeep has it.
pub fn after_many_changes(plan: &Plan, files: usize) -> Vec<Figure> {
    let (servers, changes) = (Servers::empty(Route::direct), plan.shrunk(50_000));
    let fill = async {
        let mut writer = Writer::import(Admin::of(&servers.world)?.session("demo").await?, files).await?;
        for _ in 0..changes {
            writer.edit().await?;
        }
        anyhow::Ok(())
    };
    raw::runtime().block_on(fill).unwrap();
    servers.fill_git(files, changes);
    servers.assert_same_tree();
    let what = format!("first attach after {changes} changes, {files} files");
    vec![Figure::faster(what, "shallow clone", &time_first(&servers, plan.runs(5))).at_least(1.0)]
}

pub fn part(plan: &Plan) -> Vec<Figure> {
    let files = plan.shrunk(1000);
    let [whole, alone] = [99 * files, 0].map(|others| {
        let world = World::start();
        let mut writer = Folder::new(world.member("ana"));
        (0..files)
            .for_each(|number| writer.member.write(&format!("part/{}", path_of(number)), text_of(others + number)));
        Shape::Nested.write(&writer.member.root, others);
        writer.attach();
        writer.sync();
        writer.detach();
        world
    });
    let attach = |world: &World, options: &[&str]| {
        let relay = Relay::to(world.address);
        let mut folder = Folder::new(world.member("ben").with("WS_SERVER", &relay.url));
        let time = seconds(|| folder.attach_with(options));
        let (sent, received) = relay.bytes();
        let costs = [time, (sent + received) as f64, peak_memory(folder.sidecar_id()) as f64];
        assert_eq!(folder.member.names().len(), files);
        folder.detach();
        costs
    };
    let measure = |run| in_turn(run, || attach(&whole, &["--only", "part"]), || attach(&alone, &[]));
    let runs: Vec<_> = (0..plan.runs(9)).map(measure).collect();
    let figure = |(at, (what, unit)): (usize, _)| {
        let pairs = runs.iter().map(|(ours, theirs)| (ours[at], theirs[at])).collect();
        Figure::as_much(format!("{what}, {files} files of {}", 100 * files), unit, "those alone", &pairs).at_most(1.5)
    };
    let costs = [("first attach", Unit::Seconds), ("bytes moved", Unit::Bytes), ("peak memory", Unit::Bytes)];
    costs.into_iter().enumerate().map(figure).collect()
}

pub fn catch_up(plan: &Plan, stage: &mut Stage) -> Vec<Figure> {
    let what = format!("attach {CHANGES_BEHIND} changes behind, {} files", stage.files);
    vec![Figure::faster(what, "status, pull", &time_catch_up(stage, plan.runs(7))).at_least(1.0)]
}

/// A known folder waits for the head unless the server is away, so the edits must be there when the command starts.
pub fn time_catch_up(stage: &mut Stage, runs: usize) -> Pairs {
    stage.bring_readers();
    let Twins { mut ours, peer } = stage.readers.take().unwrap();
    let measure = |run| {
        ours.detach();
        let edits: Vec<_> = (0..CHANGES_BEHIND).map(|_| stage.next_edit()).collect();
        let writers = &stage.writers;
        for (path, line) in &edits {
            writers.ours.member.append(path, line);
            writers.ours.sync();
            writers.peer.folder.append(path, line);
            commit(&writers.peer);
        }
        git(&writers.peer, "push --quiet");
        let attach = || {
            ours.attach();
            assert!(edits.iter().all(|(path, line)| ours.member.read(path).contains(line)), "it attached behind");
        };
        let pull = || {
            git(&peer, "status");
            git(&peer, "pull --quiet");
        };
        let times = in_turn(run, || seconds(attach), || seconds(pull));
        for (path, line) in &edits {
            assert!(ours.member.read(path).contains(line) && peer.folder.read(path).contains(line));
        }
        times
    };
    let times = (0..runs).map(measure).collect();
    assert_eq!(digest(&ours.member.root), digest(&peer.folder.root), "the folder and the clone differ");
    stage.readers = Some(Twins { ours, peer });
    times
}
