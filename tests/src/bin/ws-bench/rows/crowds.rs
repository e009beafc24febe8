//! Many folders that save to one project, each to a file of its own.

use std::thread;
use std::time::{Duration, Instant};

use ws_tests::harness::{GitUser, Member, World};

use crate::folders::{Folder, commit, git};
use crate::gauges::{Pairs, flush, in_turn, percentile, timed};
use crate::plan::Plan;
use crate::report::{Figure, Unit};
use crate::stage::{Stage, Twins};
use crate::trees::{Shape, edit_of, path_of, text_of};

const NONSTOP_WRITERS: usize = 8;
const RANDOM_WRITERS: usize = 16;
const MEAN_PAUSE: Duration = Duration::from_secs(10);
pub const LINE: &str = "One more line.\n";
const GIT_PATIENCE: Duration = Duration::from_secs(300);

/// The seconds of each save, by writer.
type Saves = Vec<Vec<f64>>;

fn all_at_once(writers: usize, write: impl Fn(usize) -> Vec<f64> + Sync) -> Saves {
    thread::scope(|scope| {
        let write = &write;
        let threads: Vec<_> = (0..writers).map(|writer| scope.spawn(move || write(writer))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn own_file(writer: usize, files: usize) -> usize {
    edit_of(writer, files).0
}

#[track_caller]
pub fn assert_holds(folder: &Member, files: usize, saves: &[usize]) {
    for (writer, count) in saves.iter().enumerate() {
        let number = own_file(writer, files);
        assert!(folder.read(&path_of(number)) == text_of(number) + &LINE.repeat(*count), "a save was lost or repeated");
    }
}

pub struct Spell {
    pub saves: Saves,
    seconds: f64,
}

impl Spell {
    /// A save that has begun is finished, and counts, as does its time.
    pub fn of(writers: usize, length: Duration, save: impl Fn(usize) + Sync) -> Self {
        flush();
        let started = Instant::now();
        let saves = all_at_once(writers, |writer| {
            let mut times = Vec::new();
            while times.is_empty() || started.elapsed() < length {
                times.push(timed(|| save(writer)).as_secs_f64());
            }
            times
        });
        Self { saves, seconds: started.elapsed().as_secs_f64() }
    }

    pub fn rate(&self) -> f64 {
        self.saves.concat().len() as f64 / self.seconds
    }

    /// Of an even share.
    pub fn least_share(&self) -> f64 {
        (self.saves.iter().map(Vec::len).min().unwrap() * self.saves.len()) as f64 / self.saves.concat().len() as f64
    }

    pub fn longest_save(&self) -> f64 {
        percentile(&self.saves.concat(), 100.0)
    }
}

/// It pushes first, which spares the last winner a pull.
fn push_until_accepted(user: &GitUser) {
    let started = Instant::now();
    while user.git(&["push", "--quiet"]).code != 0 {
        assert!(started.elapsed() < GIT_PATIENCE, "Git's push keeps failing");
        git(user, "pull --quiet --rebase");
    }
}

pub fn nonstop(plan: &Plan, stage: &mut Stage) -> Vec<Figure> {
    let (files, length) = (stage.files, plan.spell(5));
    let others: Vec<_> =
        (1..NONSTOP_WRITERS).map(|writer| Twins::join(&stage.servers, &format!("user{writer}"))).collect();
    let crowd: Vec<_> = others.iter().chain([&stage.writers]).collect();
    let path = |writer| path_of(own_file(writer, files));
    let sync = |writer: usize| {
        crowd[writer].ours.member.append(&path(writer), LINE);
        crowd[writer].ours.sync();
    };
    let push = |writer: usize| {
        crowd[writer].peer.folder.append(&path(writer), LINE);
        commit(&crowd[writer].peer);
        push_until_accepted(&crowd[writer].peer);
    };
    let catch_up = |spell| {
        crowd.iter().for_each(|twins| twins.catch_up());
        spell
    };
    let measure = |run| {
        in_turn(
            run,
            || catch_up(Spell::of(NONSTOP_WRITERS, length, sync)),
            || catch_up(Spell::of(NONSTOP_WRITERS, length, push)),
        )
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..plan.runs(3)).map(measure).unzip();

    let counts = |spells: &[Spell]| -> Vec<usize> {
        (0..NONSTOP_WRITERS).map(|writer| spells.iter().map(|spell| spell.saves[writer].len()).sum()).collect()
    };
    for twins in &crowd {
        assert_holds(&twins.ours.member, files, &counts(&ours));
        assert_holds(&twins.peer.folder, files, &counts(&theirs));
    }
    assert_eq!(stage.servers.world.change() as usize, 1 + counts(&ours).iter().sum::<usize>());
    let pairs = |gauge: fn(&Spell) -> f64| -> Pairs { ours.iter().map(gauge).zip(theirs.iter().map(gauge)).collect() };
    let (what, peer) = (format!("{NONSTOP_WRITERS} folders: accepted changes, {files} files"), "rebase loop");
    vec![
        Figure::as_much(what, Unit::PerSecond, peer, &pairs(Spell::rate)).at_least(10.0),
        Figure::beside("the slowest writer's part of an even share", Unit::Share, peer, &pairs(Spell::least_share))
            .at_least(0.5),
        Figure::beside("the longest save", Unit::Seconds, peer, &pairs(Spell::longest_save)),
    ]
}

/// The first brings the tree.
pub fn gather(world: &World, url: &str, writers: usize, files: usize) -> Vec<Folder> {
    let join = |writer| {
        let member = world.member(&format!("user{writer}")).with("WS_SERVER", url);
        Shape::Nested.write(&member.root, if writer == 0 { files } else { 0 });
        let folder = Folder::attached(member);
        folder.sync();
        folder
    };
    (0..writers).map(join).collect()
}

/// The saves fall at independent, seeded moments. A time is that of the whole `wsctl sync`.
pub fn random(plan: &Plan, files: usize) -> Vec<Figure> {
    let (world, length) = (World::start(), plan.spell(120));
    let crowd = gather(&world, &world.url(), RANDOM_WRITERS, files);
    let (mut rng, count) =
        (fastrand::Rng::with_seed(1), (length * RANDOM_WRITERS as u32).div_duration_f64(MEAN_PAUSE).ceil());
    let mut schedule: Vec<_> =
        (0..count as usize).map(|_| (length.mul_f64(rng.f64()), rng.usize(..RANDOM_WRITERS))).collect();
    schedule.sort();

    flush();
    let (started, before) = (Instant::now(), ["accepted", "stale"].map(|outcome| world.submits(outcome)));
    let saves = all_at_once(RANDOM_WRITERS, |writer| {
        let save = |(due, _): &(Duration, usize)| {
            thread::sleep(due.saturating_sub(started.elapsed()));
            crowd[writer].member.append(&path_of(own_file(writer, files)), LINE);
            timed(|| crowd[writer].sync()).as_secs_f64()
        };
        schedule.iter().filter(|(_, whose)| *whose == writer).map(save).collect()
    });
    let (accepted, stale) =
        ((world.submits("accepted") - before[0]) as f64, (world.submits("stale") - before[1]) as f64);
    assert_eq!(accepted, count);
    for folder in &crowd {
        folder.sync();
        assert_holds(&folder.member, files, &saves.iter().map(Vec::len).collect::<Vec<_>>());
    }
    let what = format!("{RANDOM_WRITERS} folders: stale submits in {count} saves, {files} files");
    vec![
        Figure::of(what, Unit::Share, stale / (accepted + stale)).under(0.001),
        Figure::of("sync, p50", Unit::Seconds, percentile(&saves.concat(), 50.0)),
        Figure::of("sync, p99", Unit::Seconds, percentile(&saves.concat(), 99.0)).under(0.1),
    ]
}
