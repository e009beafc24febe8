//! One writer's wait.

use std::thread;
use std::time::{Duration, Instant};

use crate::folders::{Folder, commit_and_push, git, initialized};
use crate::gauges::{Pairs, flush, in_turn, seconds};
use crate::plan::Plan;
use crate::report::Figure;
use crate::stage::{Route, Servers, Stage, Twins};
use crate::trees::Shape;

const POLL: Duration = Duration::from_micros(200);
const PATIENCE: Duration = Duration::from_secs(60);

/// Git's time grows with the tree, and so does the target.
fn against_git(what: &str, peer: &str, files: usize, times: &Pairs, [small, large]: [f64; 2]) -> Vec<Figure> {
    let figure = Figure::faster(format!("{what}, {files} files"), peer, times);
    vec![match files {
        100_000.. => figure.at_least(large),
        10_000.. => figure.at_least(small),
        _ => figure,
    }]
}

pub fn edit(plan: &Plan, stage: &mut Stage) -> Vec<Figure> {
    against_git("edit a line and sync", "commit, push", stage.files, &time_edit(stage, plan.runs(21)), [20.0, 80.0])
}

/// The clock starts before the write, as a sidecar begins its work then.
pub fn time_edit(stage: &mut Stage, runs: usize) -> Pairs {
    stage.warm_up();
    let measure = |run| {
        let ((path, line), Twins { ours, peer }) = (stage.next_edit(), &stage.writers);
        let sync = || {
            let before = stage.servers.world.submits("accepted");
            let time = seconds(|| {
                ours.member.append(&path, &line);
                ours.sync();
            });
            assert_eq!(stage.servers.world.submits("accepted"), before + 1, "the edit was not saved in time");
            time
        };
        let push = || {
            peer.folder.append(&path, &line);
            commit_and_push(peer);
        };
        in_turn(run, sync, || seconds(push))
    };
    let times = (0..runs).map(measure).collect();
    stage.servers.assert_same_tree();
    times
}

pub fn cross(plan: &Plan, stage: &mut Stage) -> Vec<Figure> {
    against_git(
        "the edit in another folder",
        "push, pull",
        stage.files,
        &time_cross(stage, plan.runs(21)),
        [10.0, 50.0],
    )
}

pub fn time_cross(stage: &mut Stage, runs: usize) -> Pairs {
    stage.warm_up();
    stage.bring_readers();
    let measure = |run| {
        let ((path, line), writers, readers) = (stage.next_edit(), &stage.writers, stage.readers.as_ref().unwrap());
        let expected = writers.ours.member.read(&path) + &line;
        let sync = || {
            flush();
            let started = Instant::now();
            writers.ours.member.append(&path, &line);
            thread::scope(|scope| {
                scope.spawn(|| writers.ours.sync());
                while readers.ours.member.read(&path) != expected {
                    assert!(started.elapsed() < PATIENCE, "the edit did not arrive");
                    thread::sleep(POLL);
                }
                started.elapsed().as_secs_f64()
            })
        };
        let push_and_pull = || {
            writers.peer.folder.append(&path, &line);
            commit_and_push(&writers.peer);
            git(&readers.peer, "pull --quiet");
        };
        let times = in_turn(run, sync, || seconds(push_and_pull));
        assert_eq!(readers.peer.folder.read(&path), expected);
        times
    };
    (0..runs).map(measure).collect()
}

pub fn import(plan: &Plan, files: usize) -> Vec<Figure> {
    // Nothing is deleted between runs, as a file system is slow to make files after that.
    let mut used = Vec::new();
    let measure = |run| {
        let servers = Servers::empty(Route::direct);
        let (mut ours, peer) = (Folder::new(servers.member("ana")), initialized(servers.git_user()));
        [&ours.member, &peer.folder].iter().for_each(|folder| Shape::Nested.write(&folder.root, files));
        let attach = || {
            let time = seconds(|| {
                ours.attach();
                ours.sync();
            });
            ours.detach();
            time
        };
        let times = in_turn(run, attach, || seconds(|| commit_and_push(&peer)));
        servers.assert_same_tree();
        servers.world.kill_server();
        used.push(servers);
        times
    };
    let times = (0..plan.runs(3)).map(measure).collect();
    vec![Figure::faster(format!("import, {files} files"), "commit, push", &times).at_least(1.0)]
}
