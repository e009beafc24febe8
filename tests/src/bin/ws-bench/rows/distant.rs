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

pub fn nonstop(plan: &Plan, files: usize) -> Vec<Figure> {
    let world = World::start();
    let relay = Relay::to(world.address);
    let crowd = gather(&world, &relay.url, WRITERS, files);
    relay.set_round_trip(ROUND_TRIP);
    let spell = Spell::of(WRITERS, plan.spell(15), |writer| {
        crowd[writer].member.append(&path_of(own_file(writer, files)), LINE);
        crowd[writer].sync();
    });
    for folder in &crowd {
        folder.sync();
        assert_holds(&folder.member, files, &Vec::from_iter(spell.saves.iter().map(Vec::len)));
    }
    let what = format!("{WRITERS} folders at {ROUND_TRIP:?}, {files} files: changes a round trip");
    vec![
        Figure::of(what, Unit::Count, spell.rate() * ROUND_TRIP.as_secs_f64()).at_least(8.0),
        Figure::of("accepted", Unit::PerSecond, spell.rate()),
        Figure::of("stale submits", Unit::Count, world.submits("stale") as f64),
        Figure::of("the slowest writer's part of an even share", Unit::Share, spell.least_share()).at_least(0.5),
        Figure::of("the longest save", Unit::Seconds, spell.longest_save()),
    ]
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
