//! Opening a pointer is a request for its content, and nothing else is.

use std::sync::atomic::Ordering::SeqCst;

use ws_shared::lfs::pointer::Pointer;
use ws_tests::harness::*;

/// More than the files' previews, and less than one of them.
pub const CHATTER: u64 = 1_000_000;

/// Text that is large enough to arrive as a pointer.
pub fn rows(prefix: &str) -> String {
    numbered_lines(prefix, 150_000)
}

/// Ana, who has written these files as from `rows`, and Ben, who has their pointers.
pub fn with_pointers(world: &World, paths: &[&str]) -> (Member, Member, Relay) {
    let ana = world.join_manual("ana");
    paths.iter().for_each(|path| ana.write(path, rows(path)));
    ana.sync();
    let (ben, relay) = world.join_by_relay("ben");
    (ana, ben, relay)
}

#[test]
fn each_way_to_start_a_command_gives_it_the_content_and_that_is_no_change() {
    let world = World::start();
    let (_ana, ben, _) = with_pointers(&world, &["a.csv", "b.csv", "c.csv"]);
    assert_eq!(ben.ctl(&["run", "--", "wc", "-l", "a.csv"]).ok(), "150000 a.csv\n");
    assert_eq!(ben.agent("wc -l b.csv").run().ok(), "150000 b.csv\n");
    assert!(!ben.is_pointer("a.csv") && ben.is_pointer("c.csv"));
    ben.terminate();
    assert_eq!(ben.sidecar(&["--", "wc", "-l", "work/c.csv"]).run().ok(), "150000 work/c.csv\n");
    assert_eq!(world.log().len(), 1);
    assert!(ben.read("_workspace/README.md").contains("open like any other**"));
}

#[test]
fn a_pointer_opens_by_every_kind_of_name() {
    let (world, name) = (World::start(), "d/Résumé 'x'.CSV");
    let (_ana, ben, _) = with_pointers(&world, &[name]);
    for script in [
        r#"head -n 1 "$PWD"/d/*"#,
        "cd d; head -n 1 ../d/./R*",
        "cd /; head -n 1 $HOME/work/d/*",
        "ln -sf work/d/ ../link; head -n 1 ../link/R*",
        r#"ln -sf "$PWD"/d/* ../file; head -n 1 ../file"#,
        "head -n 1 < d/R*",
        "head -n 1 /dev/stdin < d/R*",
        r#"read -r line < d/R*; echo "$line""#,
        r#"exec 7< d/R*; head -n 1 <&7"#,
        r#"sh -c 'read -r line < "$1"; echo "$line"' sh d/R*"#,
        "find d -type f -execdir head -n 1 {} +",
        "env -i head -n 1 d/R*",
        "bash -c 'unset LD_PRELOAD; head -n 1 d/R*'",
    ] {
        assert_eq!(ben.agent(script).run().ok(), format!("{name} 0\n"), "{script}");
        ben.ctl(&["dehydrate", "d"]).ok();
    }
}

#[test]
fn a_large_program_runs_however_it_is_started() {
    let world = World::start();
    let (ana, ben, _) = with_pointers(&world, &[]);
    ana.write("bin/tool", format!("#!/usr/bin/env -S head -n 2\n{}", rows("text")));
    ana.shell("chmod +x bin/tool");
    ana.sync();
    ben.sync();
    for script in
        ["bin/tool", "tool", "env tool", "xargs tool < /dev/null", "wsctl run -- tool", "wsctl run -- bin/tool"]
    {
        let printed = ben.agent(&format!("PATH=$PWD/bin:$PATH; {script}")).run().ok();
        assert!(printed.ends_with("\ntext 0\n"), "{script}: {printed}");
        ben.ctl(&["dehydrate", "bin"]).ok();
    }
}

#[test]
fn listing_moving_deleting_and_overwriting_download_nothing() {
    let world = World::start();
    let (ana, ben, relay) = with_pointers(&world, &["d/a.csv", "b.csv", "c.csv", "e.csv", "f.csv"]);
    let sizes =
        "ls -l d/a.csv | cut -d' ' -f5; stat -c%s d/a.csv; find d -type f -printf '%s\\n'; du -b d/a.csv | cut -f1";
    assert_eq!(ben.agent(sizes).run().ok(), format!("{}\n", rows("d/a.csv").len()).repeat(4));
    let changes = "ls -lR; du -a; mv d moved; mv moved/a.csv a.csv; chmod +x a.csv; touch a.csv; rm b.csv
        echo new > c.csv; cp c.csv e.csv; echo other > draft; mv draft f.csv";
    ben.agent(changes).run().ok();
    ben.sync();
    assert!(ben.is_pointer("a.csv") && relay.bytes().1 < CHATTER, "{:?}", relay.bytes());
    ana.sync();
    assert_eq!(ana.names(), ["a.csv", "c.csv", "e.csv", "f.csv"]);
    assert!(ana.read("a.csv") == rows("d/a.csv"));
    assert_eq!(["c.csv", "e.csv", "f.csv"].map(|path| ana.read(path)), ["new\n", "new\n", "other\n"]);
}

#[test]
fn what_leaves_the_folder_takes_its_content_along() {
    let world = World::start();
    let paths = ["copied.csv", "moved.csv", "d/e/deep.csv", "linked.csv", "hidden.csv", "stays.csv"];
    let (_ana, ben, _) = with_pointers(&world, &paths);
    ben.agent("cp copied.csv ..; mv moved.csv d ..; ln linked.csv ..; mkdir .git; mv hidden.csv .git; mv .git/* ..")
        .run()
        .ok();
    paths[..5].iter().for_each(|path| assert!(ben.read(&format!("../{path}")) == rows(path), "{path}"));
    assert!(ben.is_pointer("stays.csv"));
}

#[test]
fn what_is_made_from_a_pointer_is_saved_as_made_from_its_content() {
    let world = World::start();
    let (ana, ben, _) = with_pointers(&world, &["a.csv", "b.csv", "c.csv"]);
    ben.agent("head -n 100 a.csv > sample.csv; sed -i 1d b.csv; echo more >> c.csv").run().ok();
    ben.sync();
    ana.sync();
    assert_eq!(
        ben.agent("wsctl dehydrate a.csv >&2; ln a.csv twin.csv; echo x >> twin.csv; tail -n1 a.csv").run().ok(),
        "x\n"
    );
    assert_eq!(ana.read("sample.csv"), numbered_lines("a.csv", 100));
    assert!(ana.read("b.csv") == rows("b.csv").split_once('\n').unwrap().1);
    assert!(ana.read("c.csv") == rows("c.csv") + "more\n");
}

#[test]
fn a_pointer_opens_right_after_a_program_without_the_library_moved_copied_or_appended_to_it() {
    let world = World::start();
    let (_ana, ben, _) = with_pointers(&world, &["a.csv", "b.csv", "c.csv"]);
    ben.save(".gitignore", "scratch/\n");
    ben.shell("mkdir scratch; cp a.csv scratch/ignored.csv; cp a.csv copy.csv; mv b.csv moved.csv; echo x >> c.csv");
    for (path, lines) in [("scratch/ignored.csv", 150_000), ("copy.csv", 150_000), ("moved.csv", 150_000)] {
        assert_eq!(ben.agent(&format!("wc -l < {path}")).run().ok(), format!("{lines}\n"), "{path}");
    }
    assert_eq!(ben.agent("tail -n 2 c.csv").run().ok(), "c.csv 149999\nx\n");
}

#[test]
fn a_pointer_that_is_not_the_projects_is_left_as_it_is() {
    let world = World::start();
    let (_ana, ben, relay) = with_pointers(&world, &["a.csv"]);
    let (foreign, ours) = (String::from_utf8(Pointer::of_bytes(b"foreign").encode()).unwrap(), ben.read("a.csv"));
    ben.save(".gitignore", "vendor/\n");
    ben.write("vendor/model.bin", &foreign);
    ben.write("../outside.csv", &ours);
    assert_eq!(ben.agent("cat vendor/model.bin ../outside.csv").run().ok(), foreign + &ours);
    assert_eq!(ben.agent("stat -c%s ../outside.csv").run().ok(), format!("{}\n", ours.len()));
    assert!(relay.bytes().1 < CHATTER);
}

#[test]
fn ten_programs_that_open_one_file_cause_one_download() {
    let (world, content) = (World::start(), noise(1, 8 << 20));
    world.pair(&[("a.bin", &content)]);
    let (cat, relay) = world.join_by_relay("cat");
    cat.write("../expected", &content);
    relay.faults.stalls_after.store(1 << 20, SeqCst);
    let start = |number| Daemon::start(&mut cat.agent("exec cmp a.bin ../expected"), &world.path(&format!("{number}")));
    let readers: Vec<_> = (0..10).map(start).collect();
    wait_until("all of them wait", || readers.iter().all(waits_for_the_sidecar));
    relay.faults.stalls_after.store(0, SeqCst);
    readers.into_iter().for_each(|reader| assert_eq!(reader.exit_code(), 0));
    assert!(relay.bytes().1 < content.len() as u64 + CHATTER);
}

/// For a program that makes no socket of its own.
pub fn waits_for_the_sidecar(program: &Daemon) -> bool {
    let open = std::fs::read_dir(format!("/proc/{}/fd", program.id())).into_iter().flatten().flatten();
    open.filter_map(|file| file.path().read_link().ok()).any(|target| target.to_string_lossy().starts_with("socket:"))
}

#[test]
fn with_it_turned_off_programs_see_pointers_and_the_guide_says_so() {
    let world = World::start();
    let (_ana, ben, _) = with_pointers(&world, &["a.csv"]);
    assert!(ben.read("_workspace/README.md").contains("wsctl env"));
    let (pointer, script) = (ben.read("a.csv"), "cat a.csv; printf %s \"$LD_PRELOAD\"");
    assert_eq!(ben.agent(script).env("WS_ON_OPEN", "off").run().ok(), pointer);
    assert_eq!(ben.agent("WS_ON_OPEN=off cat a.csv").run().ok(), pointer);
    assert_eq!(ben.wsctl(&["run", "--", "sh", "-c", script]).env("WS_ON_OPEN", "off").run().ok(), pointer);
    ben.wsctl(&["run", "--", "true"]).env("WS_ON_OPEN", "no").run().fails(2, &["on, all, off"]);

    ben.terminate();
    let mut wrapped = ben.sidecar(&["--", "sh", "-c", &format!("cd work; {script}")]);
    assert_eq!(wrapped.env("WS_ON_OPEN", "off").run().ok(), pointer);
    let guide = ben.read("_workspace/README.md");
    assert!(guide.contains("files are pointers") && !guide.contains("wsctl env"), "{guide}");
    assert_eq!(ben.agent("cat a.csv").run().ok(), pointer, "the folder's choice holds for a shell with the library");
}
