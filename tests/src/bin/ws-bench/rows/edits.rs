//! Edits of large files, with a second folder that holds them: ours, git-lfs with Gitea, and Syncthing.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use ws_shared::settings::rounded_size;
use ws_tests::harness::{Relay, Syncthing, World, disk_use, noise, table_of, update_row, wait_until, write_database};

use crate::folders::Folder;
use crate::gauges::seconds;
use crate::plan::Plan;
use crate::report::{Figure, Unit};
use crate::sharers::{Cost, GitLfs, Ours, Sharer};

const FILE_BYTES: usize = 60_000_000;
const CUT_BYTES: usize = 200_000_000;
const SLOW_LINK: u64 = 4 << 20;
const PEERS: [&str; 2] = ["git-lfs", "Syncthing"];

fn all() -> [Box<dyn Sharer>; 3] {
    [Box::new(Ours::start()), Box::new(GitLfs::start()), Box::new(Syncthing::start())]
}

fn append(path: &Path, line: &str) {
    File::options().append(true).open(path).unwrap().write_all(line.as_bytes()).unwrap();
}

/// Each of our samples beside each peer's. Syncthing has no server, so it stores nothing.
fn figures(what: &str, costs: &[Vec<Cost>; 3], most_bytes: Option<f64>) -> Vec<Figure> {
    let measures = [("sent", Unit::Bytes), ("received", Unit::Bytes), ("stored", Unit::Bytes), ("time", Unit::Seconds)];
    let mut figures = Vec::new();
    for (at, (name, unit)) in measures.into_iter().enumerate() {
        let of = |cost: &Cost| [cost.sent, cost.received, cost.stored, cost.seconds][at];
        for (peer, theirs) in PEERS.iter().zip(&costs[1..]).take(if name == "stored" { 1 } else { 2 }) {
            let pairs = costs[0].iter().map(of).zip(theirs.iter().map(of)).collect();
            let figure = Figure::beside(format!("{what}: {name}"), unit, peer, &pairs);
            figures.push(match most_bytes.filter(|_| name != "time") {
                Some(most) => figure.under(most),
                None => figure,
            });
        }
    }
    figures
}

#[derive(Clone, Copy)]
enum Edit {
    Append,
    Insert,
    Update,
    NearCopy,
}

impl Edit {
    /// What it is, the file that it starts from, and the most bytes that it may cost.
    fn about(self) -> (&'static str, &'static str, f64) {
        match self {
            Self::Append => ("a row appended to a CSV", "table.csv", 0.5e6),
            Self::Insert => ("8 bytes inserted", "random.bin", 1e6),
            Self::Update => ("a row updated in SQLite", "rows.sqlite", 1e6),
            Self::NearCopy => ("a near copy", "model.bin", 1e6),
        }
    }

    fn make(self, file: &Path, bytes: usize) {
        match self {
            Self::Append => fs::write(file, table_of(1, bytes)).unwrap(),
            Self::Update => write_database(file, bytes),
            Self::Insert | Self::NearCopy => fs::write(file, noise(self as u64, bytes)).unwrap(),
        }
    }

    /// Returns the path that changed.
    fn apply(self, root: &Path, run: usize) -> String {
        let (_, path, _) = self.about();
        let (file, changed) =
            (root.join(path), if let Self::NearCopy = self { format!("copy{run}.bin") } else { path.into() });
        match self {
            Self::Append => append(&file, &format!("{run},new,row\n")),
            Self::Update => update_row(&file, run),
            Self::Insert | Self::NearCopy => {
                let mut content = fs::read(file).unwrap();
                content.splice(1000..1000, format!("{run:08}").bytes());
                fs::write(root.join(&changed), content).unwrap();
            }
        }
        changed
    }
}

pub fn small_edits(plan: &Plan) -> Vec<Figure> {
    let (bytes, sharers) = (plan.shrunk(FILE_BYTES), all());
    let measure = |edit: Edit| {
        let (what, path, most) = edit.about();
        let costs = sharers.each_ref().map(|sharer| {
            edit.make(&sharer.writer().join(path), bytes);
            sharer.carry(path);
            (0..plan.runs(5)).map(|run| sharer.cost(|| edit.apply(sharer.writer(), run))).collect()
        });
        figures(&format!("{}, {what}", rounded_size(bytes as u64)), &costs, Some(most))
    };
    [Edit::Append, Edit::Insert, Edit::Update, Edit::NearCopy].into_iter().flat_map(measure).collect()
}

/// Each link stands still at 80%, and is then cut. Our sidecars are killed too.
pub fn cut(plan: &Plan) -> Vec<Figure> {
    let bytes = plan.shrunk(CUT_BYTES);
    let costs = all().map(|sharer| {
        let links = sharer.links();
        links.iter().for_each(|link| link.stop_after(bytes as u64 * 8 / 10));
        let interrupt = |(side, link): (usize, &Relay)| {
            wait_until("the link stands still", || link.has_stopped());
            sharer.interrupt(side);
        };
        thread::scope(|scope| {
            scope.spawn(|| links.iter().enumerate().for_each(interrupt));
            vec![sharer.cost(|| {
                let made = sharer.writer().with_file_name("made.bin");
                fs::write(&made, noise(4, bytes))
                    .and_then(|()| fs::rename(made, sharer.writer().join("cut.bin")))
                    .unwrap();
                "cut.bin".into()
            })]
        })
    });
    figures(&format!("{} cut at 80%", rounded_size(bytes as u64)), &costs, Some(bytes as f64 * 1.4))
}

/// The time is from the last line until the second folder has it.
pub fn growing_log(plan: &Plan) -> Vec<Figure> {
    let (bytes, lines) = (plan.shrunk(20 << 20), plan.spell(20).as_secs());
    let costs = all().map(|sharer| {
        let log = sharer.writer().join("run.log");
        fs::write(&log, table_of(5, bytes)).unwrap();
        sharer.carry("run.log");
        sharer.links().iter().for_each(|link| link.set_rate(SLOW_LINK));
        let mut last_line = Instant::now();
        let cost = sharer.cost(|| {
            thread::scope(|scope| {
                let writer = scope.spawn(|| {
                    for line in 0..lines {
                        thread::sleep(Duration::from_secs(1));
                        append(&log, &format!("line {line}\n"));
                    }
                    Instant::now()
                });
                while !writer.is_finished() {
                    sharer.keep_up();
                    thread::sleep(Duration::from_millis(10));
                }
                last_line = writer.join().unwrap();
            });
            "run.log".into()
        });
        vec![Cost { seconds: (cost.ended - last_line).as_secs_f64(), ..cost }]
    });
    let what = format!("{} log, {lines} lines at 4 MiB/s", rounded_size(bytes as u64));
    figures(&what, &costs, None).into_iter().chain(shared_log(plan)).collect()
}

/// Neither peer can merge two appends.
fn shared_log(plan: &Plan) -> [Figure; 2] {
    let (bytes, ours, is_over) = (plan.shrunk(12_000_000), Ours::start(), AtomicBool::new(false));
    ours.ana.write("run.log", table_of(6, bytes));
    ours.carry("run.log");
    ours.links().iter().for_each(|link| link.set_rate(SLOW_LINK));
    let before = ours.links[1].bytes().1;
    let times: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                ours.ana.append("run.log", "the other's line\n");
                thread::sleep(Duration::from_millis(1500));
            }
        });
        let save = |run| {
            thread::sleep(Duration::from_millis(700));
            ours.ben.append("run.log", &format!("our line {run}\n"));
            seconds(|| _ = ours.ben.ctl(&["sync", "--timeout", "60s"]))
        };
        let times = (0..plan.runs(9)).map(save).collect();
        is_over.store(true, SeqCst);
        times
    });
    let fetched = (ours.links[1].bytes().1 - before) as f64 / times.len() as f64;
    ours.ana.sync();
    assert_eq!(ours.ana.read("run.log").matches("our line").count(), times.len());
    let what = format!("a line in a {} log of two writers", rounded_size(bytes as u64));
    let slowest = times.into_iter().fold(0.0, f64::max);
    [
        Figure::of(format!("{what}: slowest"), Unit::Seconds, slowest).under(5.0),
        Figure::of(format!("{what}: received"), Unit::Bytes, fetched),
    ]
}

pub fn many_appends(plan: &Plan) -> Vec<Figure> {
    let (world, appends) = (World::start(), plan.shrunk(500));
    let ana = Folder::attached(world.member("ana"));
    ana.member.write("run.log", table_of(7, plan.shrunk(CUT_BYTES)));
    ana.sync();
    let first = disk_use(&world.data()) as f64;
    for serial in 0..appends {
        ana.member.append("run.log", &table_of(8 + serial as u64, 1000));
        ana.sync();
    }
    let (size, stored) = (ana.member.path("run.log").metadata().unwrap().len(), disk_use(&world.data()) as f64);
    world.operate(&["check"]);
    let what = format!("{} log after {appends} appends: stored", rounded_size(size));
    vec![
        Figure::as_much(&what, Unit::Bytes, "its size", &vec![(stored, size as f64)]).under(1.5),
        Figure::as_much(&what, Unit::Bytes, "at first", &vec![(stored, first)]),
    ]
}
