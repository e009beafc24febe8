//! What a sidecar waits for at its end, and what it tells then.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ws_tests::harness::*;

#[test]
fn the_patience_bounds_a_submit_or_an_upload_that_hangs() {
    for (name, content) in [("a.md", b"text".to_vec()), ("a.bin", noise(1, 2 << 20))] {
        let world = World::start();
        let relay = Relay::to(world.address);
        let ana = world
            .member("ana")
            .with("WS_SERVER", &relay.url)
            .with("WS_SETTLE", "1h")
            .with("WS_EXIT_PATIENCE", "1s")
            .attached();
        relay.faults.drops_answers.store(true, SeqCst);
        ana.write(name, content);
        assert_eq!(ana.terminate(), 3);
        // Had it waited until the connection gave up, it would blame that.
        let log = std::fs::read_to_string(ana.path("../sidecar.log")).unwrap();
        assert!(log.contains("no progress for 1s") && log.contains(name), "{log}");
    }
}

#[test]
fn work_that_gets_on_is_waited_for_beyond_the_patience() {
    let world = World::start();
    let relay = Relay::to(world.address);
    let ana = world.member("ana").with("WS_SERVER", &relay.url).with("WS_EXIT_PATIENCE", "4s").attached();
    relay.set_down(true);
    for number in 0..20 {
        ana.append("a.log", &format!("{number}\n"));
        ana.ctl(&["sync", "--timeout", "0s"]).fails(3, &["a.log"]);
    }
    relay.set_round_trip(Duration::from_millis(300));
    relay.set_down(false);
    assert_eq!(ana.terminate(), 0);
    assert_eq!(world.join("ben").read("a.log").lines().count(), 20);
}

#[test]
fn the_end_of_a_command_names_its_results_that_a_rule_kept_back() {
    let world = World::start();
    let (_, ben) = world.pair(&[(".gitignore", b"*.csv\nout/\nnode_modules\n.env\n")]);
    ben.shell("mkdir out; echo old | tee old.csv out/old.txt");
    let script = |name: &str| {
        let results = format!("{name}.md {name}.csv out/{name}.txt .env node_modules/a.js out/__pycache__/a.pyc");
        format!("cd {}; mkdir -p node_modules out/__pycache__; touch {results}", ben.root.display())
    };
    let check = |ran: Ran, name: &str| {
        let named: Vec<_> = ran.err.lines().skip(1).map(str::trim).collect();
        assert_eq!(
            named,
            [format!("{name}.csv: '*.csv' in .gitignore"), format!("out/{name}.txt: 'out/' in .gitignore")]
        );
        assert!(ran.code == 0 && ran.err.contains("ignored and so not saved"), "{ran:?}");
    };
    let wait_until_old = |path: &str| {
        wait_until("it is old", || {
            ben.path(path).metadata().unwrap().modified().unwrap().elapsed().is_ok_and(|age| age.as_millis() > 100)
        })
    };
    wait_until_old("out/old.txt");
    check(ben.ctl(&["run", "--", "sh", "-c", &script("a")]), "a");
    ben.kill();
    wait_until_old("out/a.txt");
    check(ben.sidecar(&["--", "sh", "-c", &script("b")]).run(), "b");
}
