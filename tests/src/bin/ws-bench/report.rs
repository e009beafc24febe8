//! Figures and their targets, as a table and as JSON.

use std::fs;
use std::process::Command;

use serde::Serialize;
use serde_json::{Value, json};
use ws_tests::harness::program;

use crate::gauges::{Pairs, percentile};
use crate::plan::{Plan, Row};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    Seconds,
    Bytes,
    PerSecond,
    Share,
    Count,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Seconds if value < 1.0 => format!("{} ms", digits(value * 1e3)),
            Self::Seconds => format!("{} s", digits(value)),
            Self::Bytes if value.abs() < 1e6 => format!("{} KB", digits(value / 1e3)),
            Self::Bytes => format!("{} MB", digits(value / 1e6)),
            Self::PerSecond => format!("{}/s", digits(value)),
            Self::Share => format!("{}%", digits(value * 100.0)),
            Self::Count => digits(value),
        }
    }
}

/// About three of them.
fn digits(value: f64) -> String {
    let decimals = [100.0, 10.0, 0.1].iter().filter(|step| value.abs() < **step).count();
    format!("{:.decimals$}", value).parse::<f64>().unwrap().to_string()
}

#[derive(Serialize)]
struct Spread {
    median: f64,
    p10: f64,
    p90: f64,
    samples: Vec<f64>,
}

impl Spread {
    fn of(samples: Vec<f64>) -> Self {
        let [p10, median, p90] = [10.0, 50.0, 90.0].map(|percent| percentile(&samples, percent));
        Self { median, p10, p90, samples }
    }
}

#[derive(Serialize)]
struct Peer {
    name: String,
    #[serde(flatten)]
    values: Spread,
}

#[derive(Serialize)]
struct Ratio {
    /// "faster" is the peer's value over ours, and "as much" ours over the peer's.
    sense: &'static str,
    #[serde(flatten)]
    values: Spread,
}

/// A target is for the median ratio where there is one, and else for our median.
#[derive(Serialize)]
pub struct Figure {
    what: String,
    unit: Unit,
    ours: Spread,
    peer: Option<Peer>,
    ratio: Option<Ratio>,
    target: Option<String>,
    met: Option<bool>,
}

impl Figure {
    pub fn of(what: impl ToString, unit: Unit, value: f64) -> Self {
        let ours = Spread::of(vec![value]);
        Self { what: what.to_string(), unit, ours, peer: None, ratio: None, target: None, met: None }
    }

    /// With no ratio.
    pub fn beside(what: impl ToString, unit: Unit, peer: impl ToString, pairs: &Pairs) -> Self {
        let (ours, theirs) = pairs.iter().copied().unzip();
        let peer = Some(Peer { name: peer.to_string(), values: Spread::of(theirs) });
        Self { ours: Spread::of(ours), peer, ..Self::of(what, unit, 0.0) }
    }

    pub fn faster(what: impl ToString, peer: impl ToString, times: &Pairs) -> Self {
        let values = Spread::of(times.iter().map(|(ours, theirs)| theirs / ours).collect());
        Self { ratio: Some(Ratio { sense: "faster", values }), ..Self::beside(what, Unit::Seconds, peer, times) }
    }

    pub fn as_much(what: impl ToString, unit: Unit, peer: impl ToString, pairs: &Pairs) -> Self {
        let values = Spread::of(pairs.iter().map(|(ours, theirs)| ours / theirs).collect());
        Self { ratio: Some(Ratio { sense: "as much", values }), ..Self::beside(what, unit, peer, pairs) }
    }

    pub fn at_least(self, bound: f64) -> Self {
        self.aiming("≥", bound, |value| value >= bound)
    }

    pub fn at_most(self, bound: f64) -> Self {
        self.aiming("≤", bound, |value| value <= bound)
    }

    pub fn under(self, bound: f64) -> Self {
        self.aiming("<", bound, |value| value < bound)
    }

    /// Two ways to meet one target.
    pub fn either(one: Self, other: Self) -> [Self; 2] {
        let met = one.met.max(other.met);
        let with = |figure: Self, words| Self { met, target: figure.target.map(|own| own + words), ..figure };
        [with(one, " or next"), with(other, " or last")]
    }

    fn aiming(self, sign: &str, bound: f64, holds: impl Fn(f64) -> bool) -> Self {
        let (value, bound) = match &self.ratio {
            Some(ratio) => (ratio.values.median, format!("{bound}×")),
            None => (self.ours.median, self.unit.show(bound)),
        };
        Self { target: Some(format!("{sign} {bound}")), met: Some(holds(value)), ..self }
    }

    fn cells(&self, row: Row) -> [String; 8] {
        let (spread, unit) = self.ratio.as_ref().map_or((&self.ours, self.unit), |ratio| (&ratio.values, Unit::Count));
        let range =
            (spread.samples.len() > 1).then(|| format!("{} to {}", unit.show(spread.p10), unit.show(spread.p90)));
        [
            Some(row.name()),
            Some(self.what.clone()),
            Some(self.unit.show(self.ours.median)),
            self.peer.as_ref().map(|peer| format!("{} {}", self.unit.show(peer.values.median), peer.name)),
            self.ratio.as_ref().map(|ratio| format!("{}× {}", digits(ratio.values.median), ratio.sense)),
            range,
            self.target.clone(),
            self.met.map(|met| if met { "met" } else { "MISSED" }.into()),
        ]
        .map(Option::unwrap_or_default)
    }
}

fn print_line([row, what, ours, peer, ratio, spread, target, met]: [String; 8]) {
    let line = format!("{row:<12} {what:<52} {ours:>9}  {peer:<24} {ratio:<14} {spread:<15} {target:<15} {met}");
    println!("{}", line.trim_end());
}

/// Both forms grow row by row, so that an interrupted run loses nothing.
pub struct Report<'a> {
    plan: &'a Plan,
    setting: Value,
    figures: Vec<Value>,
    pub failed: Vec<Row>,
}

impl<'a> Report<'a> {
    pub fn start(plan: &'a Plan) -> Self {
        let version = |program: &std::path::Path, arguments: &[&str]| {
            let output = Command::new(program).args(arguments).output().ok()?;
            Some(String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned())
        };
        let setting = json!({
            "wsd": version(&program("wsd"), &["--version"]),
            "git": version("git".as_ref(), &["--version"]),
            "git_lfs": version("git-lfs".as_ref(), &["--version"]),
            "gitea": version("gitea".as_ref(), &["--version"]),
            "syncthing": version("syncthing".as_ref(), &["version"]),
            "cores": std::thread::available_parallelism().ok(),
            "load_before": fs::read_to_string("/proc/loadavg").unwrap().split(' ').next(),
            "plan": plan,
        });
        let report = Self { plan, setting, figures: Vec::new(), failed: Vec::new() };
        report.store();
        print_line(["row", "what", "ours", "peer", "median ratio", "p10 to p90", "target", ""].map(String::from));
        report
    }

    /// None if the row failed.
    pub fn add(&mut self, row: Row, figures: Option<Vec<Figure>>) {
        if figures.is_none() {
            println!("{:<12} FAILED", row.name());
            self.failed.push(row);
        }
        for figure in figures.into_iter().flatten() {
            print_line(figure.cells(row));
            let mut value = json!(figure);
            value["row"] = json!(row);
            self.figures.push(value);
        }
        self.store();
    }

    fn store(&self) {
        let Some(file) = &self.plan.json else { return };
        let all = json!({"version": 1, "setting": self.setting, "figures": self.figures, "failed": self.failed});
        fs::write(file, format!("{all:#}\n"))
            .unwrap_or_else(|error| panic!("cannot write {}: {error}", file.display()));
    }
}
