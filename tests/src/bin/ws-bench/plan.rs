//! What to measure, and how much of it.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::RangedU64ValueParser;

#[derive(clap::Args, serde::Serialize)]
pub struct Plan {
    /// Only these rows
    #[arg(long, value_name = "ROWS", value_delimiter = ',')]
    only: Vec<Row>,
    /// Also the slow rows, which need about 20 GB of disk
    #[arg(long, conflicts_with = "only")]
    all: bool,
    /// The trees' sizes. Rows with many folders or a long history take the smallest
    #[arg(long, value_name = "N", value_delimiter = ',', default_values_t = [10_000, 100_000], value_parser = at_least(20))]
    pub files: Vec<usize>,
    /// How often each side is measured [default: 3 for slow work, up to 21 for quick work]
    #[arg(long, value_name = "N", value_parser = at_least(1))]
    runs: Option<usize>,
    /// How long a load or an idle spell lasts [default: 5 to 120, by the row]
    #[arg(long, value_name = "N", value_parser = at_least(1))]
    seconds: Option<usize>,
    /// Divide every other size by this, for a trial: large files, projects, changes and limits
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = at_least(1))]
    shrink: usize,
    /// Also write the figures here, with every sample
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub json: Option<PathBuf>,
}

fn at_least(least: u64) -> RangedU64ValueParser<usize> {
    (least..).into()
}

/// In the order that they run.
#[derive(Clone, Copy, PartialEq, PartialOrd, ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Row {
    /// A first attach, as `ws-sidecar P=DIR -- true`, against `git clone --depth 1` and unpacking a tar
    Attach,
    /// A one-line edit and `wsctl sync`, against add, commit and push
    Edit,
    /// That edit until another folder has it, against the same and a pull
    Cross,
    /// Reading and grepping, against a plain folder
    Read,
    /// Searching, listing and starting Python with the preloaded library, against without
    Preload,
    /// An idle sidecar's processor time and memory
    Idle,
    /// Attaching a known folder that is 10 changes behind, against status and pull
    CatchUp,
    /// Importing the tree, against add, commit and push
    Import,
    /// 8 folders that save nonstop, against a loop of push and `pull --rebase`
    Nonstop,
    /// 16 folders that each save every 10 s on average
    Random,
    /// 16 folders that save nonstop, 80 ms from the server
    Far,
    /// A unit of 32 MiB on a link of 1 MiB/s, beside a folder that saves every 5 s
    SlowUnit,
    /// A new tree and an edit reaching another folder with no command, against Syncthing
    Syncthing,
    /// A file of 256 MiB up and down, against git-lfs and Gitea
    Large,
    /// 200 files of 200 KB up and down, against git-lfs and Gitea
    Many,
    /// Small edits of 60 MB until a second folder has them, against git-lfs and Syncthing
    LargeEdits,
    /// 200 MB whose upload and download are cut at 80%, against the same
    LargeCut,
    /// A large log that grows, on a link of 4 MiB/s: against the same, and with two writers
    LargeLog,
    /// The first byte of a 5 MB pointer that a program opens, against `wsctl hydrate`
    Open,
    /// The round trips of attach, edit, cross and catch-up, from their times through a relay of 20 and of 120 ms
    Trips,
    /// The same for the 200 files
    ManyTrips,
    /// 1,000 projects with a watching client each, and then 8, 64 and 256 writers
    Capacity,
    /// The server's processor time for a submit, and its disk for a project and a change
    Costs,
    /// Slow: 10,000 projects at rest, with a watching client each
    Watchers,
    /// Slow: a first attach after 50,000 changes
    AttachOld,
    /// Slow: a first attach of 1,000 files of 100,000, against a project of only those
    AttachPart,
    /// Slow: what a log of 200 MB stores after 500 appends
    Appends,
    /// Slow: peak memory with a file of 5 GB, against one of 256 MiB
    Huge,
    /// Slow: 500,000 files, against a tenth
    LimitFiles,
    /// Slow: 50,000 files in one folder, against a tenth
    LimitFolder,
    /// Slow: a unit of 100,000 paths, against a tenth
    LimitUnit,
}

impl Row {
    pub fn name(self) -> String {
        self.to_possible_value().unwrap().get_name().to_owned()
    }
}

impl Plan {
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let is_chosen = |row: &Row| match self.only.as_slice() {
            [] => self.all || *row < Row::Watchers,
            only => only.contains(row),
        };
        Row::value_variants().iter().copied().filter(is_chosen)
    }

    pub fn fewest_files(&self) -> usize {
        *self.files.iter().min().unwrap()
    }

    pub fn runs(&self, usual: usize) -> usize {
        self.runs.unwrap_or(usual)
    }

    pub fn spell(&self, usual_seconds: usize) -> Duration {
        Duration::from_secs(self.seconds.unwrap_or(usual_seconds) as u64)
    }

    pub fn shrunk(&self, size: usize) -> usize {
        (size / self.shrink).max(2)
    }
}
