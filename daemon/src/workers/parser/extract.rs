//! `wsd extract`: the child process that reads one document, in its working folder and under limits.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setpriority_process, setrlimit};
use serde::{Deserialize, Serialize};
use ws_extract::Extracted;
use ws_shared::document::{Markup, status};
use ws_shared::proto::Description;
use ws_shared::settings::{parse_size, rounded_size};

pub const SOURCE_FILE: &str = "source";
pub const TEXT_FILE: &str = "text";
pub const FINDING_FILE: &str = "finding";
const NICENESS: i32 = 10;

#[derive(clap::Args)]
pub struct Limits {
    /// Processor time for one document
    #[arg(long, env = "WSD_PARSE_TIME", value_name = "TIME", default_value = "2m", value_parser = humantime::parse_duration)]
    parse_time: Duration,
    /// Memory for one document
    #[arg(long, env = "WSD_PARSE_MEMORY", value_name = "SIZE", default_value = "2GiB", value_parser = parse_size)]
    pub parse_memory: u64,
    /// Text of one document; the rest is cut
    #[arg(long, env = "WSD_PARSE_OUTPUT", value_name = "SIZE", default_value = "32MiB", value_parser = parse_size)]
    pub parse_output: u64,
    /// Read scanned pages, with pdftoppm and tesseract
    #[arg(long, env = "WSD_OCR", value_parser = clap::builder::FalseyValueParser::new())]
    pub ocr: bool,
    /// Tesseract's languages, such as eng+deu
    #[arg(long, env = "WSD_OCR_LANGUAGES", value_name = "LIST", default_value = "eng")]
    ocr_languages: String,
}

/// What the child is told of its one file.
#[derive(clap::Args)]
pub struct Task {
    #[command(flatten)]
    limits: Limits,
    /// The extension of a name that says what its text is
    #[arg(long)]
    markup: Option<String>,
    /// Only the two ends of the file were fetched
    #[arg(long)]
    only_ends: bool,
}

impl Limits {
    pub fn seconds(&self) -> u64 {
        self.parse_time.as_secs().clamp(1, u32::MAX.into())
    }

    /// None if scans are not read.
    pub fn ocr_languages(&self) -> Option<&str> {
        self.ocr.then_some(&self.ocr_languages)
    }

    pub fn arguments(&self) -> impl Iterator<Item = String> {
        let valued = [
            format!("--parse-time={}s", self.seconds()),
            format!("--parse-memory={}", self.parse_memory),
            format!("--parse-output={}", self.parse_output),
            format!("--ocr-languages={}", self.ocr_languages),
        ];
        valued.into_iter().chain(self.ocr.then(|| "--ocr".into()))
    }

    pub fn out_of_time(&self) -> Finding {
        Finding::past_limit(format!("reading it takes longer than {}s (--parse-time)", self.seconds()))
    }

    pub fn out_of_memory(&self) -> Finding {
        Finding::past_limit(format!(
            "reading it takes more than {} of memory (--parse-memory)",
            rounded_size(self.parse_memory)
        ))
    }

    fn impose(&self) -> io::Result<()> {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // These fail only where the process is held to less already.
        setpriority_process(None, NICENESS).ok();
        for (resource, limit) in
            [(Resource::Cpu, self.seconds()), (Resource::Data, self.parse_memory), (Resource::Core, 0)]
        {
            let maximum = rustix::process::getrlimit(resource).maximum;
            setrlimit(resource, Rlimit { current: Some(limit), maximum }).ok();
        }
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Finding {
    pub description: Description,
    pub has_unread_scans: bool,
    pub met_limit: bool,
}

impl Finding {
    /// Also writes the text into the folder, if there is any.
    pub fn keep(extracted: Extracted, folder: &Path) -> io::Result<Self> {
        let Extracted { description, text, has_unread_scans, is_cut } = extracted;
        text.map(|text| fs::write(folder.join(TEXT_FILE), text)).transpose()?;
        Ok(Self { description, has_unread_scans, met_limit: is_cut })
    }

    fn past_limit(reason: String) -> Self {
        Self { met_limit: true, ..Description::new(status::FAILED, reason).into() }
    }
}

impl From<Description> for Finding {
    fn from(description: Description) -> Self {
        Self { description, ..Self::default() }
    }
}

pub fn run(Task { limits, markup, only_ends }: &Task) -> Result<()> {
    limits.impose()?;
    let options = ws_extract::Options {
        max_text_bytes: limits.parse_output,
        calculation_time: Duration::from_secs(limits.seconds()) / 2,
        ocr_languages: limits.ocr_languages(),
        markup: markup.as_deref().and_then(Markup::by_extension),
        has_only_ends: *only_ends,
    };
    let finding = match ws_extract::extract(Path::new(SOURCE_FILE), &options)? {
        Some(extracted) => Finding::keep(extracted, Path::new("."))?,
        None => limits.out_of_memory(),
    };
    Ok(fs::write(FINDING_FILE, serde_json::to_vec(&finding)?)?)
}
