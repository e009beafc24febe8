//! Round trips, derived from time: what a longer delay in a relay adds to the work, over the delay that was added.
//! This counts the trips that someone waits for, TCP's handshake among them. Trips that overlap count once.

use std::time::Duration;

use super::attaching::{time_catch_up, time_first};
use super::large::{Depot, MANY_BYTES, MANY_FILES};
use super::saving::{time_cross, time_edit};
use crate::gauges::Pairs;
use crate::plan::Plan;
use crate::report::{Figure, Unit};
use crate::stage::{Route, Stage};

const NEAR: Duration = Duration::from_millis(20);
/// Against no delay at all, Git's waits for delayed TCP acknowledgements would hide some of its trips.
const FAR: Duration = Duration::from_millis(120);
/// With more, the work's own spread would hide a trip.
const MOST_FILES: usize = 1000;
/// One trip, as a measured time has it.
const ONE_TRIP: f64 = 1.5;
const THREE_TRIPS: f64 = 3.5;

fn figures(what: &str, peer: &str, [near, far]: [&Pairs; 2]) -> [Figure; 2] {
    let trips = |near: f64, far: f64| (far - near) / (FAR - NEAR).as_secs_f64();
    let counts = near.iter().zip(far).map(|(near, far)| (trips(near.0, far.0), trips(near.1, far.1))).collect();
    [
        Figure::beside(format!("round trips: {what}"), Unit::Count, peer, &counts),
        Figure::faster(format!("at {NEAR:?}: {what}"), peer, near),
    ]
}

pub fn of_text(plan: &Plan) -> Vec<Figure> {
    let (files, runs) = (plan.fewest_files().min(MOST_FILES), plan.runs(5));
    let mut stage = Stage::new(files, Route::relayed);
    let mut compare = |what: &str, time: fn(&mut Stage, usize) -> Pairs| {
        let times = [NEAR, FAR].map(|delay| {
            stage.servers.route.set_round_trip(delay);
            time(&mut stage, runs)
        });
        figures(&format!("{what}, {files} files"), "Git", times.each_ref())
    };
    let under = |bound, [trips, time]: [Figure; 2]| [trips.under(bound), time];
    let attach = under(THREE_TRIPS, compare("first attach", |stage, runs| time_first(&stage.servers, runs)));
    let edit = under(ONE_TRIP, compare("edit and sync", time_edit));
    let cross = compare("the edit in another folder", time_cross);
    [attach, edit, cross, under(THREE_TRIPS, compare("attach 10 behind", time_catch_up))]
        .into_iter()
        .flatten()
        .collect()
}

pub fn of_many(plan: &Plan) -> Vec<Figure> {
    let (mut depot, files, runs) = (Depot::new(Route::relayed), plan.shrunk(MANY_FILES), plan.runs(3));
    let [near, far] = [NEAR, FAR].map(|delay| {
        depot.route.set_round_trip(delay);
        depot.transfer(runs, files, MANY_BYTES)
    });
    for (up, down) in depot.route.relays.iter().map(|relay| relay.bytes()) {
        assert!(up.min(down) as usize >= 2 * runs * files * MANY_BYTES, "content went around the relay");
    }
    let ways = [("up", [&near.up, &far.up]), ("down", [&near.down, &far.down])];
    ways.into_iter().flat_map(|(way, times)| figures(&format!("{files} files {way}"), "git-lfs", times)).collect()
}
