//! A project's limits and options: its kind's defaults, and what an admin set.

use std::collections::BTreeMap;

use bytesize::{GB, GIB, KIB, MIB, TIB};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::content::{is_binary, is_document};
use crate::path::WsPath;
use crate::path_rules::RootGlobs;
use crate::problem::Problem;
use crate::proto::Project;

pub const PROJECT: &str = "project";
pub const KNOWLEDGE: &str = "knowledge";

const HYDRATE_UNDER: &str = "hydrate-under";
const DEFAULT: &str = "default";
/// What a new project stores unless it is told otherwise. Older projects, which lack it, keep their behaviour.
pub const STARTS_WITH: [(&str, &str); 1] = [(HYDRATE_UNDER, DEFAULT)];

/// Inline files are held in memory whole, on both sides.
pub const MAX_INLINE_SIZE: u64 = 64 * MIB;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub text_only: bool,
    pub inline_size: u64,
    pub file_size: u64,
    pub files: u64,
    pub inline_total: u64,
    pub lfs_total: u64,
    pub stored_total: u64,
    pub hydrate: Vec<String>,
    pub hydrate_under: u64,
    /// Nobody chose `hydrate_under`, so each folder spends only its budget on it.
    pub is_hydrate_under_default: bool,
    pub compact_after: u64,
    pub compact_keep: u64,
    /// Globs of the paths that only an admin may change.
    pub protect: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            text_only: false,
            inline_size: MIB,
            file_size: 5 * GB,
            files: 500_000,
            inline_total: 2 * GIB,
            lfs_total: 200 * GIB,
            stored_total: TIB,
            hydrate: Vec::new(),
            hydrate_under: 0,
            is_hydrate_under_default: false,
            compact_after: 20_000,
            compact_keep: 10_000,
            protect: Vec::new(),
        }
    }
}

impl Settings {
    /// Passes over keys and kinds that a newer server knows: the server enforces those.
    pub fn of(project: &Project) -> Self {
        let mut settings = Self::default();
        if project.kind == KNOWLEDGE {
            settings = Self {
                text_only: true,
                file_size: MIB,
                files: 100_000,
                inline_total: 512 * MIB,
                lfs_total: 0,
                stored_total: 10 * GIB,
                compact_after: 5_000,
                compact_keep: 2_000,
                ..settings
            };
        }
        for (key, value) in &project.settings {
            settings.set(key, value).ok();
        }
        settings
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Problem> {
        let wrong = |hint: String| Problem::invalid(format!("'{value}' is not a value for {key}"), hint);
        let size = || parse_size(value).map_err(wrong);
        let number = || value.replace([',', '_'], "").parse().map_err(|_| wrong("give a whole number".into()));
        match key {
            "inline-size" if size()? > MAX_INLINE_SIZE => return Err(wrong("give at most 64MiB".into())),
            "inline-size" => self.inline_size = size()?,
            "file-size" => self.file_size = size()?,
            "files" => self.files = number()?,
            "inline-total" => self.inline_total = size()?,
            "lfs-total" => self.lfs_total = size()?,
            "stored-total" => self.stored_total = size()?,
            "hydrate" => {
                let globs = split_globs(value);
                Globs::new(&globs).map_err(|problem| wrong(problem.message))?;
                self.hydrate = globs;
            }
            HYDRATE_UNDER if value == DEFAULT => {
                (self.hydrate_under, self.is_hydrate_under_default) = (256 * KIB, true)
            }
            HYDRATE_UNDER => {
                (self.hydrate_under, self.is_hydrate_under_default) = (parse_size_or_none(value).map_err(wrong)?, false)
            }
            "compact-after" => self.compact_after = number()?,
            "compact-keep" => self.compact_keep = number()?,
            "protect" => {
                let globs = split_globs(value);
                RootGlobs::new(&globs)?;
                self.protect = globs;
            }
            _ => {
                let keys = self.shown().into_keys().collect::<Vec<_>>().join(", ");
                return Err(Problem::invalid(format!("there is no setting '{key}'"), format!("use one of {keys}")));
            }
        }
        Ok(())
    }

    /// Every key, with a value that `set` reads back.
    pub fn shown(&self) -> BTreeMap<&'static str, String> {
        let or_none = |value: String| if matches!(value.as_str(), "" | "0B") { "none".to_owned() } else { value };
        BTreeMap::from([
            ("inline-size", exact_size(self.inline_size)),
            ("file-size", exact_size(self.file_size)),
            ("files", self.files.to_string()),
            ("inline-total", exact_size(self.inline_total)),
            ("lfs-total", exact_size(self.lfs_total)),
            ("stored-total", exact_size(self.stored_total)),
            ("hydrate", or_none(self.hydrate.join(","))),
            (HYDRATE_UNDER, or_none(exact_size(self.hydrate_under))),
            ("compact-after", self.compact_after.to_string()),
            ("compact-keep", self.compact_keep.to_string()),
            ("protect", or_none(self.protect.join(","))),
        ])
    }

    /// Whether a file of `size` bytes that opens with `start` is stored as a pointer.
    pub fn wants_lfs(&self, path: &WsPath, size: u64, start: &[u8]) -> bool {
        size > 0 && (size > self.inline_size || is_binary(start) || is_document(path))
    }
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    text.parse::<bytesize::ByteSize>().map(|size| size.0).map_err(|_| "give a size such as 500KB or 1MiB".to_owned())
}

/// None is 0.
pub fn parse_size_or_none(text: &str) -> Result<u64, String> {
    if matches!(text, "" | "none") { Ok(0) } else { parse_size(text) }
}

/// In the largest unit that divides it.
pub fn exact_size(bytes: u64) -> String {
    let units = [
        (TIB, "TiB"),
        (bytesize::TB, "TB"),
        (GIB, "GiB"),
        (GB, "GB"),
        (MIB, "MiB"),
        (bytesize::MB, "MB"),
        (1024, "KiB"),
        (1000, "KB"),
    ];
    let (unit, name) = units.into_iter().find(|(unit, _)| bytes > 0 && bytes.is_multiple_of(*unit)).unwrap_or((1, "B"));
    format!("{}{name}", bytes / unit)
}

pub fn rounded_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// Splits at commas, except those of `{a,b}`.
fn split_globs(list: &str) -> Vec<String> {
    let mut depth = 0;
    let is_separator = |c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim).filter(|glob| !matches!(*glob, "" | "none")).map(str::to_owned).collect()
}

/// Patterns as in `.gitignore`, in any case: one without a slash matches at any depth, and a folder covers its files.
#[derive(Clone, Debug, Default)]
pub struct Globs(GlobSet);

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Self, Problem> {
        let invalid =
            |error: globset::Error| Problem::invalid(error.to_string(), "write a pattern such as '*.pdf' or 'data/**'");
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let pattern = pattern.trim_end_matches('/');
            let anchored = match pattern.contains('/') {
                true => pattern.trim_start_matches("./").trim_start_matches('/').to_owned(),
                false => format!("**/{pattern}"),
            };
            set.add(
                GlobBuilder::new(&anchored).literal_separator(true).case_insensitive(true).build().map_err(invalid)?,
            );
        }
        set.build().map(Self).map_err(invalid)
    }

    pub fn covers(&self, path: &WsPath) -> bool {
        !self.0.is_empty() && path.ancestors().chain([path.as_str()]).any(|part| self.0.is_match(part))
    }
}
