//! Reading clocks and the kernel's counters.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(10);

/// Ours and the peer's, run by run.
pub type Pairs = Vec<(f64, f64)>;

pub fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// Writes out every dirty page, so that nobody pays for another's writes.
pub fn flush() {
    rustix::fs::syncfs(File::open(std::env::temp_dir()).unwrap()).unwrap();
}

/// The seconds that the work takes, after a flush.
pub fn seconds(work: impl FnOnce()) -> f64 {
    flush();
    timed(work).as_secs_f64()
}

/// Runs both sides. They take turns to go first.
pub fn in_turn<T>(run: usize, ours: impl FnOnce() -> T, peer: impl FnOnce() -> T) -> (T, T) {
    if run.is_multiple_of(2) {
        (ours(), peer())
    } else {
        let theirs = peer();
        (ours(), theirs)
    }
}

pub fn median(rounds: usize, round: impl FnMut(usize) -> Duration) -> Duration {
    let mut times: Vec<_> = (0..rounds).map(round).collect();
    times.sort();
    times[rounds / 2]
}

/// Between the two nearest samples.
pub fn percentile(samples: &[f64], percent: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = (sorted.len() - 1) as f64 * percent / 100.0;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

/// The processor time of a process and of the children that it has waited for.
pub fn processor_time(process: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    TICK * fields.skip(11).take(4).map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
}

/// The share of a core that a process has used since the start.
pub struct Meter {
    process: u32,
    started: Instant,
    total: Duration,
    threads: BTreeMap<String, Duration>,
}

impl Meter {
    pub fn start(process: u32) -> Self {
        let thread = |entry: fs::DirEntry| {
            let nanoseconds =
                fs::read_to_string(entry.path().join("schedstat")).ok()?.split(' ').next()?.parse().ok()?;
            Some((entry.file_name().into_string().ok()?, Duration::from_nanos(nanoseconds)))
        };
        let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten().filter_map(thread).collect();
        Self { process, started: Instant::now(), total: processor_time(process), threads }
    }

    /// The threads' counters are exact, but miss children and threads that ended. The total has those, in whole ticks.
    pub fn share(&self) -> f64 {
        let now = Self::start(self.process);
        let since =
            |(id, time): (&String, &Duration)| time.saturating_sub(self.threads.get(id).copied().unwrap_or_default());
        let of_threads: Duration = now.threads.iter().map(since).sum();
        let of_all = (now.total - self.total).saturating_sub(2 * TICK);
        of_threads.max(of_all).div_duration_f64(self.started.elapsed())
    }
}

/// In bytes.
pub fn resident_memory(process: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}
