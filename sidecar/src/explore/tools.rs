//! What the model may call, and reading its calls.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::search::Look;

const RESULTS: usize = 5;

pub enum Call {
    Look(Look),
    Finish(Vec<Finding>),
}

#[derive(Deserialize)]
pub struct Finding {
    pub path: String,
    pub quote: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Typed {
    Search { query: String, path: Option<String> },
    List { path: Option<String> },
    Manifest { path: Option<String> },
    Grep { pattern: String, path: Option<String> },
    Read { path: String, line: Option<usize>, page: Option<u32> },
    Finish { findings: Vec<Finding> },
}

pub fn offered() -> Value {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let path = json!({"type": "string", "description": "A folder or file; leave it out for the whole project"});
    let object = |properties: Value, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
    let findings = json!({"type": "array", "items": object(json!({"path": text, "quote": text}), &["path", "quote"])});
    let tools = [
        (
            "search",
            "Rank files for some words, with matching lines",
            object(json!({"query": text, "path": path}), &["query"]),
        ),
        ("list", "List a folder", object(json!({"path": path}), &[])),
        ("manifest", "List documents, with their titles and pages", object(json!({"path": path}), &[])),
        (
            "grep",
            "Find lines by a regular expression, in any case",
            object(json!({"pattern": text, "path": path}), &["pattern"]),
        ),
        (
            "read",
            "Read a file or document from a line or a page on",
            object(json!({"path": text, "line": number, "page": number}), &["path"]),
        ),
        (
            "finish",
            "Hand in the passages that answer the question, best first, copied exactly",
            object(json!({"findings": findings}), &["findings"]),
        ),
    ];
    let tool = |(name, description, parameters)| json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}});
    tools.into_iter().map(tool).collect()
}

pub fn search(query: &str, within: String) -> Look {
    Look::Search { query: query.to_owned(), limit: RESULTS, within }
}

/// Models write the root in many ways.
pub fn from_root(path: &str) -> String {
    Vec::from_iter(path.split('/').filter(|part| !["", "."].contains(part))).join("/")
}

/// The error is for the model.
pub fn parse(function: &Value, grep_time: Duration) -> Result<Call, String> {
    let arguments = match &function["arguments"] {
        Value::String(text) if !text.trim().is_empty() => {
            serde_json::from_str(text).map_err(|error| format!("the arguments are not JSON: {error}"))?
        }
        given @ Value::Object(_) => given.clone(),
        _ => json!({}),
    };
    let typed = serde_json::from_value(json!({function["name"].as_str().unwrap_or_default(): arguments}));
    let within = |path: Option<String>| from_root(&path.unwrap_or_default());
    Ok(Call::Look(match typed.map_err(|error| error.to_string())? {
        Typed::Search { query, path } => search(&query, within(path)),
        Typed::List { path } => Look::List { folder: within(path) },
        Typed::Manifest { path } => Look::Manifest { within: within(path) },
        Typed::Grep { pattern, path } => Look::Grep { pattern, within: within(path), time: Some(grep_time) },
        Typed::Read { path, line, page } => Look::Read { path: from_root(&path), line, page },
        Typed::Finish { findings } => return Ok(Call::Finish(findings)),
    }))
}
