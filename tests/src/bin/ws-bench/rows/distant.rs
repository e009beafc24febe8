//! Writers that are far from the server, or on a thin link.

use std::thread;
use std::time::{Duration, Instant};

use ws_tests::harness::{Relay, World, noise};

use super::crowds::{LINE, Spell, assert_holds, gather, own_file};
use crate::folders::Folder;
use crate::gauges::{percentile, timed};
use crate::plan::Plan;
use crate::report::{Figure, Unit};
use crate::trees::{digest, path_of};

const WRITERS: usize = 16;
const ROUND_TRIP: Duration = Duration::from_millis(80);
const RATE: u64 = 1 << 20;
/// Of text that packs to three quarters, which makes 32 MiB.
const SLOW_FILES: usize = 84;
const FILE_BYTES: usize = 512 << 10;
const OTHERS_PAUSE: Duration = Duration::from_secs(5);

/// Whole folders each land all the others' saves, on the same cores. Folders that have only their own file stand for
/// sandboxes that have cores of their own.
pub fn nonstop(plan: &Plan, files: usize) -> Vec<Figure> {
    let world = World::start();
    let relay = Relay::to(world.address);
    let mut crowd = gather(&world, &relay.url, WRITERS, files);
    relay.set_round_trip(ROUND_TRIP);
    let path = |writer| path_of(own_file(writer, files));
    let spell = |crowd: &[Folder]| {
        Spell::of(WRITERS, plan.spell(15), |writer| {
            crowd[writer].member.append(&path(writer), LINE);
            crowd[writer].sync();
        })
    };
    let whole = spell(&crowd);
    crowd.iter_mut().for_each(Folder::detach);
    let part = |writer| {
        let mut folder = Folder::new(world.member(&format!("user{writer}")).with("WS_SERVER", &relay.url));
        folder.attach_with(&["--only", &path(writer)]);
        folder
    };
    let parts = spell(&Vec::from_iter((0..WRITERS).map(part)));
    crowd[0].attach();
    let saves = whole.saves.iter().zip(&parts.saves).map(|(first, second)| first.len() + second.len());
    assert_holds(&crowd[0].member, files, &Vec::from_iter(saves));
    let figures = |(what, spell): (&str, Spell)| {
        let what = format!("{WRITERS} {what} at {ROUND_TRIP:?}, {files} files: changes a round trip");
        [
            Figure::of(what, Unit::Count, spell.rate() * ROUND_TRIP.as_secs_f64()).at_least(8.0),
            Figure::of("the slowest writer's part of an even share", Unit::Share, spell.least_share()).at_least(0.5),
            Figure::of("the longest save", Unit::Seconds, spell.longest_save()),
        ]
    };
    let stale = Figure::of("stale submits", Unit::Count, world.submits("stale") as f64);
    [("whole folders", whole), ("parts", parts)].into_iter().flat_map(figures).chain([stale]).collect()
}

pub fn slow_unit(plan: &Plan) -> Vec<Figure> {
    let world = World::start();
    let relay = Relay::to(world.address);
    let slow = Folder::attached(world.member("ana").with("WS_SERVER", &relay.url).with("WS_SETTLE", "1h"));
    let other = Folder::attached(world.member("ben"));
    for number in 0..plan.shrunk(SLOW_FILES) {
        let letters = noise(number as u64, FILE_BYTES).into_iter().map(|byte| b'0' + byte % 64);
        slow.member.write(&format!("results/{number}.txt"), Vec::from_iter(letters));
    }
    relay.set_rate(RATE);
    let (time, others) = thread::scope(|scope| {
        let (saving, started, mut others) = (scope.spawn(|| timed(|| slow.sync())), Instant::now(), Vec::new());
        while !saving.is_finished() {
            // Without a pause near the end, so that a save meets the server's work on the large one.
            let is_arriving =
                relay.bytes().0 as usize > plan.shrunk(SLOW_FILES) * FILE_BYTES * 3 / 4 - RATE as usize / 2;
            if is_arriving || started.elapsed() > OTHERS_PAUSE * others.len() as u32 {
                other.member.append("log.md", LINE);
                others.push(timed(|| other.sync()).as_secs_f64());
            }
            thread::sleep(Duration::from_millis(20));
        }
        (saving.join().unwrap().as_secs_f64(), others)
    });
    let ((sent, received), stored) = (relay.bytes(), world.show()["usage"]["stored-total"].as_f64().unwrap());
    [&slow, &other].iter().for_each(|folder| folder.sync());
    assert_eq!(digest(&slow.member.root), digest(&other.member.root), "the folders differ");
    vec![
        Figure::of("a unit of 32 MiB at 1 MiB/s is saved in", Unit::Seconds, time).at_most(36.0),
        Figure::as_much("sent", Unit::Bytes, "stored", &vec![(sent as f64, stored)]).under(1.1),
        Figure::of("received", Unit::Bytes, received as f64),
        Figure::of(
            format!("the longest of the other folder's {} saves", others.len()),
            Unit::Seconds,
            percentile(&others, 100.0),
        )
        .under(1.0),
    ]
}
