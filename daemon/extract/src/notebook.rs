//! A Jupyter notebook: each cell, and what it printed.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use ws_shared::text::count;

use crate::text::Text;
use crate::{Refusal, html};

/// A terminal's colours, and the bytes of a picture that is written into Markdown.
static NOISE: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[A-Za-z]|;base64,[A-Za-z0-9+/=]+"));

/// A text may be one string, or a list of its lines.
fn joined(value: &Value, joint: &str) -> String {
    let parts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let whole = Vec::from_iter(parts.iter().filter_map(Value::as_str)).join(joint);
    NOISE.as_ref().map_or(whole.clone(), |noise| noise.replace_all(&whole, "").into_owned())
}

pub fn read(json: &str, text: &mut Text) -> Result<(), Refusal> {
    let notebook: Value = serde_json::from_str(json).map_err(Refusal::damaged)?;
    let cells = notebook["cells"].as_array().or(notebook["worksheets"][0]["cells"].as_array());
    let mut pictures = 0;
    for (number, cell) in (1..).zip(cells.ok_or_else(|| Refusal::damaged("it has no list of cells"))?) {
        let (kind, source) =
            (cell["cell_type"].as_str().unwrap_or_default(), cell.get("source").unwrap_or(&cell["input"]));
        let source = joined(source, "");
        if kind == "markdown" && text.title.is_empty() {
            text.title = source.lines().find_map(|line| line.strip_prefix("# ")).unwrap_or_default().into();
        }
        text.gap();
        text.mark(&format!("cell {number}: {kind}"));
        text.verbatim(&source);
        for output in cell["outputs"].as_array().into_iter().flatten() {
            text.mark("output");
            pictures += usize::from(write_output(output, text));
        }
    }
    if pictures > 0 {
        text.lacks(format!("left out: {} among its outputs", count(pictures, "picture")));
    }
    Ok(())
}

/// Returns whether it is a picture.
fn write_output(output: &Value, text: &mut Text) -> bool {
    let data = &output["data"];
    let is_picture = data.as_object().is_some_and(|kinds| kinds.keys().any(|kind| kind.starts_with("image/")));
    if is_picture {
        text.mark("a picture, which is not read");
    } else if let Some(words) = output.get("text").or(data.get("text/markdown")) {
        text.verbatim(&joined(words, ""));
    } else if let Some(page) = data.get("text/html") {
        html::write(&joined(page, ""), text);
    } else if output.get("ename").is_some() {
        text.verbatim(&joined(&output["traceback"], "\n"));
        text.verbatim(&format!("{}: {}", joined(&output["ename"], ""), joined(&output["evalue"], "")));
    } else {
        text.verbatim(&joined(&data["text/plain"], ""));
    }
    is_picture
}
