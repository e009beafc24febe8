//! Volumes that are mounted inside a folder.

use ws_tests::harness::*;

fn with_a_volume(world: &World) -> (Member, Member) {
    let (ana, ben) = world.pair(&[("a.md", b"text")]);
    mount_tmpfs(&ana.path("my data"), "4m");
    ana.shell("cd 'my data'; echo 1 > one; echo 2 > two");
    converge(&[&ana, &ben]);
    assert_eq!(ben.names().len(), 3);
    (ana, ben)
}

#[test]
fn files_that_go_with_a_volume_are_not_deleted_for_others() {
    if !in_own_namespace() {
        return;
    }
    let unmount = "mkdir ../aside; mount --bind 'my data' ../aside; umount 'my data'";
    let replace = format!("{unmount}; mount -t tmpfs tmpfs 'my data'");
    for (change, is_running) in [(unmount, true), (unmount, false), (&replace, false)] {
        let world = World::start();
        let (ana, ben) = with_a_volume(&world);
        if !is_running {
            ana.kill();
        }
        ana.shell(change);
        if !is_running {
            ana.start(&[]);
        }
        ana.write("b.md", "the rest goes on");
        ana.ctl(&["sync"]).fails(3, &["my data/one", "volume at my data", "--confirm-deletes"]);
        ben.sync();
        assert_eq!(ben.names(), ["a.md", "b.md", "my data/one", "my data/two"]);

        ana.shell("mount --bind ../aside 'my data'");
        ana.sync();
        ana.shell("rm 'my data/one'");
        converge(&[&ana, &ben]);
        assert_eq!(ben.names(), ["a.md", "b.md", "my data/two"]);
        ana.kill();
        ana.shell("umount --lazy ../aside; while umount --lazy 'my data'; do :; done");
    }
}

#[test]
fn they_can_be_deleted_or_brought_back_on_purpose() {
    if !in_own_namespace() {
        return;
    }
    for (command, left) in [(["sync", "--confirm-deletes"], 1), (["discard", "."], 3)] {
        let world = World::start();
        let (ana, ben) = with_a_volume(&world);
        ana.shell("umount 'my data'");
        ana.ctl(&["sync"]).fails(3, &["volume"]);
        ana.ctl(&command).ok();
        converge(&[&ana, &ben]);
        assert_eq!(ben.names().len(), left);
        ana.shell("rm -rf 'my data'");
        ana.sync();
    }
}

#[test]
fn a_volume_that_covers_files_or_a_mounted_file_that_goes_changes_nothing_for_others() {
    if !in_own_namespace() {
        return;
    }
    let world = World::start();
    let (ana, ben) = world.pair(&[("d/a.md", b"text")]);
    ana.shell("echo real > ../real; touch config; mount --bind ../real config");
    ana.sync();
    ana.shell("umount config; mount -t tmpfs tmpfs d");
    ana.ctl(&["sync"]).fails(3, &["d/a.md", "volume at d", "volume at config"]);
    ben.sync();
    assert_eq!([ben.read("d/a.md"), ben.read("config")], ["text", "real\n"]);
}

#[test]
fn what_a_volume_uncovers_replaces_nothing_for_others() {
    if !in_own_namespace() {
        return;
    }
    let world = World::start();
    let (ana, ben) = world.pair(&[("d/a.md", b"old\n")]);
    ana.shell("mount -t tmpfs tmpfs d; echo new > d/a.md");
    ana.ctl(&["sync"]).fails(3, &["d/a.md", "volume at d"]);
    ana.ctl(&["sync", "--confirm-deletes"]).ok();
    ana.save("d/a.md", "newer\n");
    ben.sync();
    ben.save("d/b.md", "theirs\n");
    ana.ctl(&["sync"]).fails(1, &["d/b.md cannot land", "unmount"]);
    ana.shell("umount d");
    ana.ctl(&["sync"]).fails(3, &["d/a.md", "volume at d"]);
    ana.ctl(&["discard", "d"]).ok();
    converge(&[&ana, &ben]);
    assert_eq!(ana.read("d/a.md"), "newer\n");
}
