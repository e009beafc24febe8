//! Counts of work, which keep the benchmark's gains without timing anything.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use ws_tests::harness::*;

const CALLS: &str = "trace=openat,openat2,newfstatat,statx,getdents64,fsync,fdatasync,syncfs,execve,renameat2,pwrite64";
const GRPC_CALLS: &str = "ws_requests_total{kind=\"grpc\",status=\"200\"}";

type Counts = BTreeMap<&'static str, usize>;

/// The system calls of one process and its children.
struct Trace(PathBuf);

impl Trace {
    fn around(&self, original: &Command, mut strace: Command) -> Command {
        strace.args(["-D", "-f", "--seccomp-bpf", "-e", CALLS, "-o"]).arg(&self.0);
        strace.arg(original.get_program()).args(original.get_args());
        strace.envs(original.get_envs().filter_map(|(name, value)| Some((name, value?))));
        strace
    }

    fn count(&self, calls: &[&str]) -> usize {
        let text = fs::read_to_string(&self.0).unwrap();
        calls.iter().map(|call| text.matches(&format!(" {call}(")).count()).sum()
    }

    fn looks(&self) -> usize {
        self.count(&["openat", "openat2", "newfstatat", "statx", "getdents64"])
    }

    fn flushes(&self) -> usize {
        self.count(&["fsync", "fdatasync", "syncfs"])
    }
}

fn write_tree(member: &Member, files: usize) {
    (0..files).for_each(|number| member.write(&format!("{}/{}/{number}.md", number / 400, number / 20), "text\n"));
}

fn attach_traced(world: &World, member: &Member, name: &str) -> Trace {
    let trace = Trace(world.path(name));
    member.start_as(&mut trace.around(&member.sidecar(&[]), member.command("strace")));
    trace
}

/// The least of several edits, as timers add work of their own now and then.
fn work_of_an_edit(files: usize) -> Counts {
    let world = World::stopped();
    let server = Trace(world.path("server-calls"));
    world.start_server_as(&mut server.around(&world.wsd(&["serve"]), world.command("strace")));
    world.ctl(&["project", "create", "demo"]).ok();
    let ana = world.member("ana").with("WS_SETTLE", "1h");
    write_tree(&ana, files);
    let sidecar = attach_traced(&world, &ana, "sidecar-calls");
    ana.sync();
    let totals = || {
        Counts::from([
            ("round trips", world.metric(GRPC_CALLS) as usize),
            ("sidecar's looks at files", sidecar.looks()),
            ("sidecar's flushes", sidecar.flushes()),
            ("server's flushes", server.flushes()),
            ("programs started", server.count(&["execve"]) + sidecar.count(&["execve"])),
        ])
    };
    let mut least = Counts::new();
    for _ in 0..12 {
        let before = totals();
        ana.append("0/0/7.md", "more\n");
        ana.sync();
        for (what, total) in totals() {
            let count = total - before[what];
            least.entry(what).and_modify(|least| *least = count.min(*least)).or_insert(count);
        }
    }
    least
}

#[test]
fn an_edit_takes_one_round_trip_and_its_flushes_and_no_more_work_in_a_large_tree() {
    if !has_tool("strace") {
        return;
    }
    for files in [20, 2000] {
        let mut work = work_of_an_edit(files);
        assert!(work.remove("sidecar's looks at files").unwrap() < 100, "{files} files: {work:?}");
        // The unit; and the pack, its index, their folder and the database.
        let rest = [("round trips", 1), ("sidecar's flushes", 1), ("server's flushes", 4), ("programs started", 0)];
        assert_eq!(work, Counts::from(rest), "{files} files");
    }
}

#[test]
fn an_attach_writes_each_file_once_and_a_later_one_opens_none() {
    const FILES: usize = 2000;
    if !has_tool("strace") {
        return;
    }
    let world = World::start();
    let (ana, ben) = (world.member("ana"), world.member("ben"));
    write_tree(&ana, FILES);
    ana.attached().sync();

    let first = attach_traced(&world, &ben, "first");
    assert_eq!(ben.names().len(), FILES);
    assert!((FILES..FILES * 3 / 2).contains(&first.count(&["openat"])), "{}", first.count(&["openat"]));
    assert!(first.count(&["renameat2"]) < 20 && first.count(&["fsync", "fdatasync"]) < 30);
    // The files and the state are both durable before a file shows.
    let calls = fs::read_to_string(&first.0).unwrap();
    let before = &calls[..calls.find("RENAME_NOREPLACE").unwrap()];
    // The pages in `_workspace/` need no flush, and may be written meanwhile. They are created under other names.
    let (flush, created) = (before.rfind(" syncfs("), before.rfind(r#".md", O_WRONLY|O_CREAT"#));
    assert!(created.is_some());
    assert!(flush > before.rfind(" pwrite64(").max(created), "{}", &before[flush.unwrap_or(0)..]);
    ben.terminate();

    let later = attach_traced(&world, &ben, "later");
    assert!(later.count(&["openat", "openat2"]) < FILES / 2, "{}", later.count(&["openat", "openat2"]));
}
