//! A Jupyter notebook's cells, with their outputs. An output's HTML is never shown as such.

use maud::{Markup, html};
use serde_json::Value;

use super::code::Highlighter;
use super::markdown::{self, Links};

/// A text may be one string, or a list of its lines.
fn joined(value: &Value, joint: &str) -> String {
    let parts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    Vec::from_iter(parts.iter().filter_map(Value::as_str)).join(joint)
}

fn without_colours(text: &str) -> String {
    let mut parts = text.split("\u{1b}[");
    String::from_iter(
        parts
            .next()
            .into_iter()
            .chain(parts.map(|part| part.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, rest)| rest))),
    )
}

/// As a URL. A browser runs no script in a picture.
fn picture(data: &Value) -> Option<String> {
    let packed = ["image/png", "image/jpeg", "image/gif"]
        .into_iter()
        .find_map(|kind| Some(format!("data:{kind};base64,{}", joined(data.get(kind)?, ""))));
    packed.or_else(|| {
        Some(format!(
            "data:image/svg+xml,{}",
            crate::doors::web::page_request::encoded(&joined(data.get("image/svg+xml")?, ""))
        ))
    })
}

fn output(links: &Links, output: &Value) -> Markup {
    let data = &output["data"];
    let words = output
        .get("text")
        .or(data.get("text/plain"))
        .map_or_else(|| joined(&output["traceback"], "\n"), |text| joined(text, ""));
    html! { div .output {
     @if let Some(url) = picture(data) { img src=(url) alt=(words); }
     @else if let Some(text) = data.get("text/markdown") { (markdown::with_links(links, &joined(text, ""))) }
     @else if words.is_empty() { p .quiet { "This output needs Jupyter to show." } }
     @else { pre .failed[output.get("ename").is_some()] tabindex="0" { (without_colours(&words)) } }
    } }
}

pub fn render(links: &Links, json: &str) -> Option<Markup> {
    let (notebook, until) = (serde_json::from_str::<Value>(json).ok()?, Highlighter::deadline());
    let language = notebook["metadata"]["language_info"]["name"].as_str().unwrap_or("python");
    let with_attachments = |cell: &Value| {
        let attached = cell["attachments"].as_object().into_iter().flatten();
        // The first use only, or a small file could grow without bound.
        attached.fold(joined(&cell["source"], ""), |text, (name, data)| {
            text.replacen(&format!("attachment:{name}"), &picture(data).unwrap_or_default().replace('\n', ""), 1)
        })
    };
    Some(html! { article .panel.prose.notebook { @for cell in notebook["cells"].as_array()? {
     @if cell["cell_type"] == "markdown" { (markdown::with_links(links, &with_attachments(cell))) } @else {
      (Highlighter::new(language, until).block(&joined(&cell["source"], "")))
      @for one in cell["outputs"].as_array().into_iter().flatten() { (output(links, one)) }
     }
    } } })
}
