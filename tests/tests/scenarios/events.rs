//! When file events cannot be trusted.

use rustix::process::Signal;
use ws_tests::harness::*;

const NESTED_WRITES: &str = "for n in $(seq 40); do mkdir -p d$n/a/b/c; echo $n > d$n/a/b/c/f; done";

fn everything_is_saved(world: &World, ana: &Member) {
    let ben = world.member("ben").with("WS_WITHOUT", "events").attached();
    for script in [NESTED_WRITES, "for n in $(seq 40); do echo more >> d$n/a/b/c/f; done", "mv d1 e1; rm -r d2"] {
        ana.shell(script);
        ana.sync();
        ben.sync();
        assert_eq!(ben.tree(), ana.tree());
    }
    ana.write("d40/a/b/c/f", "with no sync");
    ben.wait_for("d40/a/b/c/f", "with no sync");
}

#[test]
fn a_file_written_at_once_into_new_folders_is_saved() {
    let world = World::start();
    everything_is_saved(&world, &world.join("ana"));
}

#[test]
fn without_any_events_the_folder_is_polled() {
    let world = World::start();
    let ana = world.member("ana").with("WS_WITHOUT", "events").attached();
    everything_is_saved(&world, &ana);
    assert!(ana.ctl(&["status"]).ok().contains("polling"));
}

#[test]
fn past_the_limit_on_watches_the_folder_is_polled() {
    if !in_own_namespace() {
        return;
    }
    std::fs::write("/proc/sys/user/max_inotify_watches", "20").unwrap();
    let world = World::start();
    let ana = world.join("ana");
    everything_is_saved(&world, &ana);
    assert!(ana.ctl(&["status"]).ok().contains("max_user_watches"));
}

#[test]
fn more_events_than_the_kernel_queues_lose_nothing() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("last.md", b"old"), ("gone.md", b"old")]);
    let queue: usize =
        std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    signal(ana.sidecar_id(), Signal::STOP);
    (0..queue).for_each(|number| ana.append(&format!("{}.log", number % 2), "x\n"));
    ana.shell("echo new > last.md; rm gone.md; mkdir new; echo new > new/a.md");
    signal(ana.sidecar_id(), Signal::CONT);
    ana.sync();
    ben.sync();
    assert!(ben.tree() == ana.tree() && ben.has("new/a.md"));
}
