//! Workspaces alone, as a project's files and history grow.

use ws_shared::settings::rounded_size;
use ws_tests::harness::{Member, World, disk_use};

use crate::gauges::{median, timed};
use crate::trees::{Shape, path_of};

pub fn edit(files: usize) {
    let world = World::start();
    let (ana, ben) = (world.member("ana"), world.member("ben"));
    Shape::Nested.write(&ana.root, files);
    let import = timed(|| {
        ana.start(&[]);
        ana.ctl(&["sync", "--timeout", "10m"]).ok();
    });
    let sync = median(101, |round| {
        ana.append(&path_of(round * 97 % files), "one more line\n");
        timed(|| ana.sync())
    });
    let attach = timed(|| ben.start(&[]));
    let crossing = median(11, |round| {
        ana.write("note.md", round.to_string());
        timed(|| ben.wait_for("note.md", round.to_string()))
    });
    println!(
        "{files} files: sync {sync:.1?}, crossing with no command {crossing:.0?}, import {import:.1?}, first attach {attach:.1?}"
    );
}

/// Two servers, a young and an old one, are measured in turns, so that the machine's moods hit both alike.
pub fn history(changes: u64, files: usize) {
    let edit = |member: &Member, round: usize| member.append(&path_of(round * 97 % files), "one more line\n");
    let servers = [100, changes].map(|changes| {
        let world = World::start();
        let ana = world.join_manual("ana");
        Shape::Nested.write(&ana.root, files);
        for round in 0..changes as usize {
            edit(&ana, round);
            ana.sync();
        }
        (world, ana)
    });
    let mut times = [(); 2].map(|()| (Vec::new(), Vec::new()));
    for round in 0..11 {
        for ((world, ana), (saves, clones)) in servers.iter().zip(&mut times) {
            saves.extend((0..9).map(|step| {
                edit(ana, round * 9 + step);
                timed(|| ana.sync())
            }));
            let cat = world.git_user("cat");
            clones.push(timed(|| drop(cat.git(&["clone", "--depth=1", "--bare", &cat.url, "."]).ok())));
        }
    }
    for ((world, ana), (saves, clones)) in servers.iter().zip(times) {
        let [save, clone] = [saves, clones].map(|times| median(times.len(), |at| times[at]));
        let log = median(11, |round| timed(|| drop(ana.ctl(&["log", &path_of(round * 97 % files)]).ok())));
        let disk = || {
            format!(
                "{} ({} in Git)",
                rounded_size(disk_use(&world.data())),
                rounded_size(disk_use(&world.repository()))
            )
        };
        let before = disk();
        world.operate(&["gc"]);
        println!(
            "at change {}: sync {save:.1?}, clone --depth 1 {clone:.2?}, a path's log {log:.0?}, disk {before}, after gc {}",
            world.change(),
            disk()
        );
    }
}
