//! Reading scanned pages with `pdftoppm` and `tesseract`. Each inherits the child's limits.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use ws_shared::problem::Problem;

/// The longer side, in pixels: about 300 to the inch on common paper, and bounded on any.
const PICTURE_SIZE: &str = "3400";

pub fn check(languages: &str) -> Result<(), Problem> {
    let run = |program: &str, argument: &str| {
        Command::new(program).arg(argument).output().map_err(|error| {
            Problem::failed(
                format!("--ocr cannot run {program}: {error}"),
                "install poppler-utils and tesseract-ocr, or leave out --ocr",
            )
        })
    };
    run("pdftoppm", "-v")?;
    let installed = String::from_utf8_lossy(&run("tesseract", "--list-langs")?.stdout).into_owned();
    match languages.split('+').find(|wanted| installed.lines().all(|language| language != *wanted)) {
        Some(missing) => Err(Problem::failed(
            format!("tesseract lacks the language '{missing}'"),
            "install it, or change --ocr-languages",
        )),
        None => Ok(()),
    }
}

/// None if one of the programs failed on it.
pub fn page(source: &Path, number: usize, languages: &str) -> io::Result<Option<String>> {
    let number = number.to_string();
    let mut drawing = Command::new("pdftoppm")
        .args(["-gray", "-scale-to", PICTURE_SIZE, "-f", &number, "-l", &number])
        .arg(source)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let reading = Command::new("tesseract")
        .args(["stdin", "stdout", "-l", languages])
        .env("OMP_THREAD_LIMIT", "1")
        .stdin(drawing.stdout.take().map_or_else(Stdio::null, Stdio::from))
        .output();
    let (drawn, read) = (drawing.wait()?, reading?);
    Ok((drawn.success() && read.status.success()).then(|| String::from_utf8_lossy(&read.stdout).into_owned()))
}
