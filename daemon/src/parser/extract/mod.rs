//! `wsd extract`: the child process that reads one document, in its working folder and under limits.

mod office;
mod pdf;
mod slides;
mod text;

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use anydoc::Format;
use anyhow::Result;
use encoding_rs::{Encoding, UTF_8};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setpriority_process, setrlimit};
use serde::{Deserialize, Serialize};
use ws_shared::content::is_binary;
use ws_shared::document::{PLAIN_TEXT, status};
use ws_shared::proto::Description;
use ws_shared::settings::{parse_size, rounded_size};

pub use pdf::ocr::check as check_ocr;
use text::Text;

pub const SOURCE_FILE: &str = "source";
pub const TEXT_FILE: &str = "text";
pub const FINDING_FILE: &str = "finding";
pub const PREVIEW_BYTES: u64 = 64 * 1024;
const OLE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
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

impl Limits {
    pub fn seconds(&self) -> u64 {
        self.parse_time.as_secs().clamp(1, u32::MAX.into())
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
    fn past_limit(reason: String) -> Self {
        Self { met_limit: true, ..Description::new(status::FAILED, reason).into() }
    }
}

impl From<Description> for Finding {
    fn from(description: Description) -> Self {
        Self { description, ..Self::default() }
    }
}

/// Why a document gives no text at all.
enum Refusal {
    Encrypted,
    Unknown,
    Inflating,
    Damaged(String),
    /// Not the document's fault.
    Machine(io::Error),
}

impl Refusal {
    fn damaged(error: impl std::fmt::Display) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub fn seems_document(start: &[u8]) -> bool {
    // Readers accept junk before a PDF's header, but a text file may well mention one.
    let is_pdf = |at: usize| start[at..].starts_with(b"%PDF-") && (at < 8 || is_binary(start));
    [OLE, b"PK\x03\x04"].iter().any(|magic| start.starts_with(magic))
        || without_bom(start).starts_with(b"{\\rtf")
        || (0..start.len().min(1024)).any(is_pdf)
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(ws_shared::lfs::pointer::BOM).unwrap_or(bytes)
}

/// For a file that is no document, from its first bytes.
pub fn preview(start: &[u8], size: u64, folder: &Path) -> io::Result<Finding> {
    if is_binary(start) && Encoding::for_bom(start).is_none() {
        return Ok(Description::unsupported().into());
    }
    let (content, is_cut) = (UTF_8.decode(start).0, size > start.len() as u64);
    let part = format!("the first {} of {}", rounded_size(PREVIEW_BYTES), rounded_size(size));
    let mut text = Text::new(u64::MAX);
    if is_cut {
        text.mark(&format!("preview: {part}; hydrate the file for the rest"));
    }
    text.verbatim(
        content
            .rfind('\n')
            .filter(|last| is_cut && *last > content.len() / 2)
            .map_or(&content, |last| &content[..=last]),
    );
    text.reason = if is_cut { format!("a preview: {part}") } else { String::new() };
    text.finish(PLAIN_TEXT, folder)
}

pub fn run(limits: &Limits) -> Result<()> {
    limits.impose()?;
    let (bytes, mut text) = (fs::read(SOURCE_FILE)?, Text::new(limits.parse_output));
    let format = Format::from_bytes(without_bom(&bytes));
    let name = format.map_or("", |format| name_of(format, &bytes));
    let read = match format {
        Some(Format::Pdf) => {
            drop(bytes);
            pdf::read(limits, &mut text)
        }
        Some(format @ (Format::Pptx | Format::Ppt | Format::Odp)) => slides::read(format, bytes, &mut text),
        Some(format) => office::read(format, without_bom(&bytes), &mut text),
        None => Err(office::why_unknown(&bytes)),
    };
    let refused =
        |status, reason: &str| Finding::from(Description { format: name.into(), ..Description::new(status, reason) });
    let finding = match read {
        Ok(()) => text.finish(name, Path::new("."))?,
        Err(Refusal::Encrypted) => refused(status::ENCRYPTED, "it needs a password; add a copy without one"),
        Err(Refusal::Unknown) => Description::unsupported().into(),
        Err(Refusal::Inflating) => refused(status::FAILED, "it inflates or nests beyond what the parser reads"),
        Err(Refusal::Damaged(cause)) if cause.contains("out of memory") => limits.out_of_memory(),
        Err(Refusal::Damaged(cause)) => refused(status::FAILED, &format!("it is damaged: {}", text::brief(&cause))),
        Err(Refusal::Machine(error)) => return Err(error.into()),
    };
    Ok(fs::write(FINDING_FILE, serde_json::to_vec(&finding)?)?)
}

fn name_of(format: Format, bytes: &[u8]) -> &'static str {
    match format {
        Format::Pdf => "pdf",
        Format::Doc => "doc",
        Format::Docx => "docx",
        Format::Excel if bytes.starts_with(OLE) => "xls",
        Format::Excel => "xlsx",
        Format::Ppt => "ppt",
        Format::Pptx => "pptx",
        Format::Odt => "odt",
        Format::Ods => "ods",
        Format::Odp => "odp",
        Format::Rtf => "rtf",
        Format::Epub => "epub",
        Format::Csv => PLAIN_TEXT,
    }
}
