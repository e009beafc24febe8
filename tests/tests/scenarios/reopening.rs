//! An engine that panics, hangs or loses power.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tokio::runtime::Runtime;
use ws_sidecar::folder::Abilities;
use ws_sidecar::remote::Server;
use ws_sidecar::remote::credentials::Credentials;
use ws_sidecar::runner::{Attachment, Config, Message, attach};
use ws_sidecar::sync::{Options, Point};
use ws_tests::harness::*;

use crate::faults::with_a_lost_answer;

/// No input is known to make the program panic, so its runner is started here, with a bug put in.
fn attach_with_a_bug(world: &World, member: &Member, at_point: fn(Point)) -> (Runtime, Attachment) {
    let runtime = Runtime::new().unwrap();
    let mut attachment = runtime.block_on(async {
        let credentials =
            Credentials::find(Some(world.url())).unwrap().with_token(member.variables["WS_TOKEN"].clone());
        let options = Options {
            only: Default::default(),
            project: "demo".into(),
            session: "test".into(),
            settle: Duration::from_millis(50),
            checkpoint: Duration::from_secs(60),
            hydrate: Default::default(),
            hydrate_under: 0,
            hydrate_budget: 0,
            abilities: Abilities::ALL,
        };
        let config = Config {
            ticket: None,
            root: member.root.clone(),
            options,
            server: Server::new(credentials).unwrap(),
            patience: Duration::from_secs(60),
            text_budget: 0,
            pulse: Default::default(),
            on_open: ws_sidecar::runner::OnOpen::Offered,
            at_point,
        };
        attach(config).unwrap()
    });
    runtime.block_on(&mut attachment.ready).unwrap().unwrap();
    (runtime, attachment)
}

#[test]
fn a_panic_opens_the_engine_again_and_loses_nothing() {
    static IS_ARMED: AtomicBool = AtomicBool::new(false);
    let world = World::start();
    let (ana, ben) = (world.join("ana"), world.member("ben"));
    ana.save("a.log", "one\n");
    let (runtime, attachment) = attach_with_a_bug(&world, &ben, |point| {
        assert!(!(matches!(point, Point::AfterSwap(_)) && IS_ARMED.swap(false, SeqCst)), "a bug")
    });

    IS_ARMED.store(true, SeqCst);
    ana.append("a.log", "two\n");
    wait_until("it has panicked", || !IS_ARMED.load(SeqCst));
    ben.write("b.md", "written while it is down");
    ana.wait_for("b.md", "written while it is down");
    converge(&[&ana, &ben]);
    assert_eq!((ben.read("a.log"), world.change()), ("one\ntwo\n".into(), 3));
    attachment.inbox.send(Message::Stop).unwrap();
    assert!(runtime.block_on(attachment.ended).unwrap().is_saved);
}

#[test]
fn a_failure_in_a_folder_that_has_just_gone_is_put_down_to_that() {
    static TO_MOVE: Mutex<Option<PathBuf>> = Mutex::new(None);
    let world = World::start();
    world.join("ben").save("a.bin", b"\0large");
    let ana = world.member("ana");
    let (runtime, attachment) = attach_with_a_bug(&world, &ana, |point| {
        let gone = TO_MOVE.lock().unwrap().take_if(|_| matches!(point, Point::BeforeSwap(_)));
        if let Some(root) = gone {
            fs::rename(&root, root.with_file_name("away")).unwrap();
            fs::create_dir(root).unwrap();
            panic!("a failure that follows from it");
        }
    });

    *TO_MOVE.lock().unwrap() = Some(ana.root.clone());
    ana.ctl(&["hydrate", "a.bin"]).fails(1, &["replaced", "nothing was deleted"]);
    ana.ctl(&["sync"]).fails(3, &["replaced", "nothing was deleted"]);
    ana.shell("cd ..; rmdir work; mv away work");
    ana.wait_for_state("synced");
    attachment.inbox.send(Message::Stop).unwrap();
    assert!(runtime.block_on(attachment.ended).unwrap().is_saved);
}

#[test]
fn healthz_fails_while_the_engine_is_stuck() {
    if !can_stall() {
        return;
    }
    let (world, health) = (World::start(), free_address());
    let ana = world.member("ana").with("WS_HEALTH_LISTEN", &health.to_string()).with("WS_STUCK_AFTER", "1s").attached();
    let is_healthy = || http_get(health, "/healthz").contains("200 OK");
    wait_until("it is healthy", is_healthy);
    let stall = Stall::of(&ana, "getdents64", Some(&ana.path("hangs")));
    ana.write("hangs/a.md", "text");
    stall.wait_until_reached();
    wait_until("it is not", || !is_healthy());
    let answer = http_get(health, "/healthz");
    assert!(answer.contains("503") && answer.contains(&format!("{} is stuck", ana.root.display())), "{answer}");
    drop(stall);
    wait_until("it is healthy again", is_healthy);
    ana.sync();
}

#[test]
fn a_swap_that_a_power_cut_undoes_is_not_taken_for_a_revert() {
    if !can_stall() {
        return;
    }
    for (change, expected) in [("echo new > d/a.md", Some("new\n")), ("rm d/a.md", None)] {
        let world = World::start();
        let (ana, ben) = world.pair(&[("d/a.md", b"old\n"), ("d/stays.md", b"")]);
        let stall = Stall::of(&ben, "fsync", Some(&ben.path("d")));
        ana.shell(change);
        ana.sync();
        stall.wait_until_reached();
        signal(ben.sidecar_id(), rustix::process::Signal::KILL);
        drop(stall);
        ben.kill();
        // The state has reached the disk, and the rename has not.
        let slot = fs::read_dir(ben.path(".ws/swap")).unwrap().next().unwrap().unwrap().path();
        let how = if expected.is_some() { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
        renameat_with(CWD, slot, CWD, ben.path("d/a.md"), how).unwrap();
        assert_eq!(ben.read("d/a.md"), "old\n");

        ben.start(&[]);
        converge(&[&ben, &ana]);
        assert_eq!((fs::read_to_string(ana.path("d/a.md")).ok().as_deref(), world.change()), (expected, 2));
    }
}

#[test]
fn a_discard_that_dies_half_way_saves_no_line_twice() {
    if !can_stall() {
        return;
    }
    let world = World::start();
    let (ana, ben, relay) = with_a_lost_answer(&world, "top\n", "sent\n");
    let stall = Stall::of(&ana, "fsync", None);
    std::thread::scope(|scope| {
        scope.spawn(|| ana.ctl(&["discard", "a.log"]).fails(1, &["stopped before it answered"]));
        stall.wait_until_reached();
        signal(ana.sidecar_id(), rustix::process::Signal::KILL);
        drop(stall);
    });
    ana.kill();
    relay.faults.drops_answers.store(false, SeqCst);
    ana.start(&[]);
    converge(&[&ana, &ben]);
    assert_eq!(ben.read("a.log"), "top\nsent\n");
}
