//! What kind of file something is, by its name and its first bytes.

use crate::path::WsPath;

/// How much of a file decides whether it is binary, as in Git.
pub const SNIFF_BYTES: usize = 8000;

const DOCUMENTS: &[&str] = &[
    "pdf", "doc", "docx", "docm", "xls", "xlsx", "xlsm", "xlsb", "ppt", "pptx", "pptm", "odt", "ods", "odp", "odg",
    "rtf", "epub",
];

const BINARY_TYPES: &[&str] = &[
    "png",
    "jpg",
    "jpeg",
    "gif",
    "webp",
    "bmp",
    "ico",
    "tif",
    "tiff",
    "heic",
    "avif",
    "psd",
    "mp3",
    "wav",
    "flac",
    "ogg",
    "m4a",
    "mp4",
    "mov",
    "mkv",
    "webm",
    "avi",
    "zip",
    "gz",
    "tgz",
    "bz2",
    "xz",
    "zst",
    "7z",
    "tar",
    "jar",
    "whl",
    "iso",
    "exe",
    "dll",
    "so",
    "wasm",
    "ttf",
    "otf",
    "woff",
    "woff2",
    "sqlite",
    "sqlite3",
    "parquet",
    "npy",
    "npz",
    "h5",
    "onnx",
    "safetensors",
    "gguf",
];

/// Names of files that usually hold a secret, as rules of a `.gitignore` with spaces between them.
pub const SECRETS: &str = ".env .env.* !.env.example id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk *.pem *.key *.p12 *.pfx *.ppk";

/// By `SECRETS`, in any case.
pub fn seems_secret(path: &WsPath) -> bool {
    let name = path.name().to_lowercase();
    let matches = |rule: &str| match rule.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == rule,
    };
    SECRETS.split(' ').rfind(|rule| matches(rule.trim_start_matches('!'))).is_some_and(|rule| !rule.starts_with('!'))
}

pub fn is_binary(start: &[u8]) -> bool {
    start[..start.len().min(SNIFF_BYTES)].contains(&0)
}

pub fn is_document(path: &WsPath) -> bool {
    path.has_extension_among(DOCUMENTS)
}

/// Whether nearly every file with this extension goes to LFS.
pub fn is_lfs_type(path: &WsPath) -> bool {
    is_document(path) || path.has_extension_among(BINARY_TYPES)
}

/// How a text's lines relate to their neighbours, which decides what merges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextKind {
    /// Each line is an event or a row: two equal lines are two facts.
    Records,
    Prose,
    Code,
}

impl TextKind {
    pub fn of(path: &WsPath) -> Self {
        if path.has_extension_among(&["csv", "tsv", "jsonl", "ndjson", "log"]) {
            Self::Records
        } else if path.has_extension_among(&["md", "txt", "rst"]) {
            Self::Prose
        } else {
            Self::Code
        }
    }
}
