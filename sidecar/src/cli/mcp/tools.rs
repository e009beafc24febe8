//! The MCP tools, each as the `wsctl` command that it stands for.

use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Number,
    Switch,
    Texts,
    /// A number or a tag.
    Change,
    Changes,
}

/// Its name, its flag or none for a place, its kind, and what it means.
struct Parameter(&'static str, Option<&'static str>, Kind, &'static str);

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub only_reads: bool,
    required: &'static [&'static str],
    parameters: &'static [Parameter],
}

const PATH: Parameter = Parameter("path", None, Kind::Text, "Only this file or folder");
const LIMIT: Parameter = Parameter("limit", Some("-n"), Kind::Number, "At most this many");
const SINCE: Parameter =
    Parameter("since", Some("--since"), Kind::Change, "Only after this change, by its number or a tag");
const CLAIM: Parameter = Parameter("name", None, Kind::Text, "The claim's name, such as a task's path");
const MESSAGE: Parameter = Parameter("message", Some("--message"), Kind::Text, "The change's message");

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "status",
        description: "The shared folder's state: pending and held files, and conflicts. For a path: whether it is a pointer, and its real size.",
        only_reads: true,
        required: &[],
        parameters: &[PATH],
    },
    Tool {
        name: "sync",
        description: "Save everything written so far as one change, and bring in others' work. Saving also happens by itself.",
        only_reads: false,
        required: &[],
        parameters: &[
            MESSAGE,
            Parameter("text", Some("--text"), Kind::Switch, "Also wait for the text of documents"),
            Parameter("strict", Some("--strict"), Kind::Switch, "Fail if this work made a conflict copy"),
        ],
    },
    Tool {
        name: "hydrate",
        description: "Replace the pointers of large files with their real content. A document's text is in _workspace/text without this.",
        only_reads: false,
        required: &["paths"],
        parameters: &[Parameter("paths", None, Kind::Texts, "Files, folders or globs")],
    },
    Tool {
        name: "search",
        description: "Rank the project's documents and text files for a question in plain words, with line, page and snippet.",
        only_reads: true,
        required: &["query"],
        parameters: &[
            Parameter("query", None, Kind::Text, "A question or some words"),
            LIMIT,
            Parameter("path", Some("--in"), Kind::Text, PATH.3),
        ],
    },
    Tool {
        name: "log",
        description: "Who changed what, newest first; the last 20 changes unless a limit is given.",
        only_reads: true,
        required: &[],
        parameters: &[
            PATH,
            LIMIT,
            SINCE,
            Parameter("user", Some("--user"), Kind::Text, "Only by this user"),
            Parameter("agent", Some("--agent"), Kind::Text, "Only by this agent"),
            Parameter("session", Some("--session"), Kind::Text, "Only in this session"),
        ],
    },
    Tool {
        name: "changes",
        description: "What others changed since you last worked in this project.",
        only_reads: true,
        required: &[],
        parameters: &[],
    },
    Tool {
        name: "diff",
        description: "What changes did to the files, as unified diffs.",
        only_reads: true,
        required: &["change"],
        parameters: &[Parameter("change", None, Kind::Text, "A change's number, or a range such as 3..7"), PATH],
    },
    Tool {
        name: "revert",
        description: "Undo changes, or a whole session, as one new change that keeps all later work. If later work is in the way, nothing changes.",
        only_reads: false,
        required: &[],
        parameters: &[
            Parameter("changes", None, Kind::Changes, "The changes, by their numbers or tags"),
            Parameter("session", Some("--session"), Kind::Text, "Instead, every change of this session"),
            Parameter("agent", Some("--agent"), Kind::Text, "Instead, every change of this agent"),
            SINCE,
            Parameter("dry_run", Some("--dry-run"), Kind::Switch, "Only show the effect"),
            MESSAGE,
        ],
    },
    Tool {
        name: "claim",
        description: "Take a task so that no other agent does, and bring in the newest work. It fails, naming the holder, if another has it.",
        only_reads: false,
        required: &[],
        parameters: &[
            CLAIM,
            Parameter("any", Some("--any"), Kind::Texts, "Instead, the first of these names that is free"),
            Parameter("wait", Some("--wait"), Kind::Text, "How long to wait for it, such as 30s"),
        ],
    },
    Tool {
        name: "release",
        description: "Save, and give up a claim.",
        only_reads: false,
        required: &["name"],
        parameters: &[CLAIM],
    },
    Tool {
        name: "claims",
        description: "The claims, and who has them.",
        only_reads: true,
        required: &[],
        parameters: &[],
    },
    Tool {
        name: "wait",
        description: "Wait until a file is here, with all that was saved together with it; for 50s unless a timeout is given.",
        only_reads: true,
        required: &["path"],
        parameters: &[
            Parameter("path", None, Kind::Text, "A file, a folder or a glob"),
            Parameter("changed", Some("--changed"), Kind::Switch, "Wait until someone else changes it"),
            Parameter("timeout", Some("--timeout"), Kind::Text, "Such as 5m"),
        ],
    },
    Tool {
        name: "who",
        description: "The people and agents who have the project attached now.",
        only_reads: true,
        required: &[],
        parameters: &[],
    },
    Tool {
        name: "tag",
        description: "Save, and name the project's state, so that it can be found and restored; or list the tags.",
        only_reads: false,
        required: &[],
        parameters: &[
            Parameter("name", None, Kind::Text, "Such as v1.2"),
            Parameter("at", Some("--at"), Kind::Change, "An earlier change to name"),
            Parameter("list", Some("--list"), Kind::Switch, "Instead, list the tags"),
        ],
    },
    Tool {
        name: "usage",
        description: "What takes the space, at the head and in history.",
        only_reads: true,
        required: &[],
        parameters: &[PATH],
    },
];

impl Kind {
    fn schema(self) -> Value {
        match self {
            Self::Text => json!({"type": "string"}),
            Self::Number => json!({"type": "integer", "minimum": 0}),
            Self::Switch => json!({"type": "boolean"}),
            Self::Texts => json!({"type": "array", "items": Self::Text.schema()}),
            Self::Change => json!({"type": ["integer", "string"]}),
            Self::Changes => json!({"type": "array", "items": Self::Change.schema()}),
        }
    }

    /// None for a value of another shape. A number may come as text and the other way round: `wsctl` checks it.
    fn words(self, value: &Value) -> Option<Vec<String>> {
        match (self, value) {
            (Self::Switch, Value::Bool(is_on)) => Some(Vec::from_iter(is_on.then(String::new))),
            (Self::Switch, _) => None,
            (_, Value::String(text)) => Some(vec![text.clone()]),
            (_, Value::Number(number)) => Some(vec![number.to_string()]),
            (Self::Texts | Self::Changes, Value::Array(all)) => {
                all.iter().map(|one| Self::Text.words(one)?.pop()).collect()
            }
            _ => None,
        }
    }
}

impl Tool {
    pub fn schema(&self) -> Map<String, Value> {
        let property = |Parameter(name, _, kind, meaning): &Parameter| {
            let mut schema = kind.schema();
            schema["description"] = json!(meaning);
            (name.to_string(), schema)
        };
        let properties = Map::from_iter(self.parameters.iter().map(property));
        let parts = [("type", json!("object")), ("properties", properties.into()), ("required", json!(self.required))];
        parts.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }

    /// No value can pass for a flag. The error is for the caller.
    pub fn arguments(&self, mut given: Map<String, Value>) -> Result<Vec<String>, String> {
        given.retain(|_, value| !value.is_null() && value != "");
        match self.name {
            "log" => drop(given.entry("limit").or_insert(json!(20))),
            // Clients give a call up after a minute.
            "wait" => drop(given.entry("timeout").or_insert(json!("50s"))),
            _ => {}
        }
        let (mut flags, mut places) = (vec![self.name.to_owned()], vec!["--".to_owned()]);
        for Parameter(name, flag, kind, _) in self.parameters {
            let words = match given.remove(*name) {
                Some(value) => kind.words(&value).ok_or_else(|| format!("'{name}' must be {}", kind.schema()))?,
                None if self.required.contains(name) => return Err(format!("'{name}' is missing")),
                None => continue,
            };
            match flag {
                Some(flag) if *kind == Kind::Switch => flags.extend(words.iter().map(|_| flag.to_string())),
                Some(flag) => flags.extend(words.iter().map(|word| format!("{flag}={word}"))),
                None => places.extend(words),
            }
        }
        given
            .keys()
            .next()
            .map_or(Ok([flags, places].concat()), |unknown| Err(format!("{} has no argument '{unknown}'", self.name)))
    }
}
