//! What a project may hold. The sidecar checks before it uploads, and the server before it accepts.

use crate::attributes;
use crate::content::is_binary;
use crate::git::diff::{Diff, Difference};
use crate::git::{Kind, Objects, Result, Version};
use crate::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use crate::path::{WsPath, is_alias};
use crate::proto::{Usage, Violation};
use crate::settings::{Settings, exact_size, rounded_size};

/// The rule that a pointer breaks when the project does not have its content.
pub const CONTENT_MISSING: &str = "content-missing";
pub const BAD_PACK: &str = "pack";
pub const USE_LFS: &str = "move it to Git LFS in all your commits, with `git lfs migrate import --include=PATH`";
/// Git's own limit.
const MAX_ATTRIBUTES_LINE: usize = 2047;

#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: Vec<Violation>,
    /// The totals once the change is made.
    pub usage: Usage,
    /// Content that must be stored before the change is accepted.
    pub pointers: Vec<(WsPath, Pointer)>,
}

pub fn check(objects: &dyn Objects, settings: &Settings, before: Usage, diff: &Diff) -> Result<Verdict> {
    let mut verdict = Verdict { violations: diff.refused.clone(), ..Verdict::default() };
    let mut weighed = Vec::with_capacity(diff.files.len());
    for file in &diff.files {
        let old = file.before.map(|version| Stored::of(objects, version)).transpose()?;
        let new = file.after.map(|version| Stored::of(objects, version)).transpose()?;
        if let Some((version, new)) = file.after.zip(new) {
            if let Some(violation) = check_file(objects, settings, &file.path, version, new)? {
                verdict.violations.push(violation);
                continue;
            }
            if let Stored::Lfs(pointer) = new {
                verdict.pointers.push((file.path.clone(), pointer));
            }
        }
        weighed.push((file, weight(old), weight(new)));
    }
    let limits =
        [("files", settings.files), ("inline-total", settings.inline_total), ("lfs-total", settings.lfs_total)];
    let mut totals = [before.files, before.inline_bytes, before.lfs_bytes];
    for (dimension, (rule, limit)) in limits.into_iter().enumerate() {
        let growth =
            weighed.iter().map(|(file, old, new)| (i128::from(new[dimension]) - i128::from(old[dimension]), *file));
        let (total, excess) = fit(totals[dimension], limit, growth.collect());
        totals[dimension] = total;
        verdict.violations.extend(excess.into_iter().map(|file| over_total(&file.path, rule, limit)));
    }
    verdict.usage = Usage { files: totals[0], inline_bytes: totals[1], lfs_bytes: totals[2] };
    Ok(verdict)
}

/// The totals after a change that is made whatever the limits say.
pub fn usage_after(objects: &dyn Objects, before: Usage, diff: &Diff) -> Result<Usage> {
    let mut totals = [before.files, before.inline_bytes, before.lfs_bytes];
    for file in &diff.files {
        let weigh =
            |version: Option<Version>| version.map(|version| Stored::of(objects, version)).transpose().map(weight);
        let (old, new) = (weigh(file.before)?, weigh(file.after)?);
        totals = std::array::from_fn(|dimension| (totals[dimension] + new[dimension]).saturating_sub(old[dimension]));
    }
    Ok(Usage { files: totals[0], inline_bytes: totals[1], lfs_bytes: totals[2] })
}

#[derive(Clone, Copy)]
enum Stored {
    Inline(u64),
    Lfs(Pointer),
}

impl Stored {
    fn of(objects: &dyn Objects, version: Version) -> Result<Self> {
        let size = objects.blob_size(version.id)?;
        let pointer = if size > MAX_POINTER_BYTES as u64 { None } else { objects.pointer(version)? };
        Ok(pointer.map_or(Self::Inline(size), Self::Lfs))
    }
}

fn weight(stored: Option<Stored>) -> [u64; 3] {
    match stored {
        None => [0, 0, 0],
        Some(Stored::Inline(size)) => [1, size, 0],
        Some(Stored::Lfs(pointer)) => [1, 0, pointer.size],
    }
}

/// Admits the smallest growth first, so that one large file does not stop the rest. Returns those left out.
fn fit(before: u64, limit: u64, mut growth: Vec<(i128, &Difference)>) -> (u64, Vec<&Difference>) {
    growth.sort_by_key(|(amount, _)| *amount);
    // A project that is over its limit may still shrink.
    let ceiling = i128::from(limit.max(before));
    let mut total = i128::from(before);
    let mut excess = Vec::new();
    for (amount, file) in growth {
        if total + amount > ceiling { excess.push(file) } else { total += amount }
    }
    (u64::try_from(total).unwrap_or(0), excess)
}

fn check_file(
    objects: &dyn Objects,
    settings: &Settings,
    path: &WsPath,
    version: Version,
    stored: Stored,
) -> Result<Option<Violation>> {
    let (Stored::Inline(size) | Stored::Lfs(Pointer { size, .. })) = stored;
    // The block of LFS rules is derived, so no user could make it smaller.
    let is_derived = path.as_str() == attributes::FILE && matches!(stored, Stored::Inline(_));
    if let Some(violation) =
        check_size(settings, path, size).filter(|_| !is_derived).or_else(|| check_git_names(path, version))
    {
        return Ok(Some(violation));
    }
    let as_pointer = |rule, reason: String| {
        let hint = USE_LFS;
        Some(Violation::new(path, rule, reason, hint))
    };
    if let Stored::Lfs(_) = stored {
        return Ok(if settings.text_only {
            Some(not_text(path))
        } else if is_attributes(path.name()) {
            Some(Violation::new(
                path,
                "attributes",
                "Git reads it only as small, plain text",
                "save it as UTF-8, and shorten it",
            ))
        } else {
            None
        });
    }
    if size > settings.inline_size && !version.is_link() && !is_derived {
        let limit = exact_size(settings.inline_size);
        return Ok(as_pointer(
            "inline-size",
            format!("it is {}, and a file over {limit} must be an LFS pointer", rounded_size(size)),
        ));
    }
    let data = objects.read(Kind::Blob, version.id)?;
    Ok(if version.is_link() {
        let is_target = (1..4096).contains(&data.len()) && !data.contains(&0);
        (!is_target).then(|| Violation::new(path, "link", "the link's target is not a path", "remove the link"))
    } else if is_binary(&data) && settings.text_only {
        Some(not_text(path))
    } else if is_binary(&data) {
        as_pointer("binary", "a binary file must be an LFS pointer".into())
    } else if data.len() <= MAX_POINTER_BYTES && Pointer::is_claimed_by(&data) {
        Some(malformed_pointer(path))
    } else if is_attributes(path.name())
        && data.split(|&byte| byte == b'\n').any(|line| line.len() > MAX_ATTRIBUTES_LINE)
    {
        Some(Violation::new(
            path,
            "attributes",
            "Git refuses attribute lines of 2,048 bytes or more",
            "shorten the line",
        ))
    } else {
        None
    })
}

fn is_attributes(name: &str) -> bool {
    is_alias(name, attributes::FILE, &["gitatt~1", "gitatt~2", "gitatt~3", "gitatt~4"])
}

/// Git's fsck wants its own files to be files.
fn check_git_names(path: &WsPath, version: Version) -> Option<Violation> {
    let is_modules = |name: &str| is_alias(name, ".gitmodules", &["gitmod~1", "gitmod~2", "gitmod~3", "gitmod~4"]);
    let is_misused = path.split().0.split('/').any(|folder| is_modules(folder) || is_attributes(folder))
        || version.is_link() && (is_modules(path.name()) || path.as_str() == attributes::FILE);
    let reason = "Git refuses a folder or link named .gitmodules or .gitattributes";
    is_misused.then(|| Violation::new(path, "name", reason, "rename it or remove it"))
}

pub fn check_size(settings: &Settings, path: &WsPath, size: u64) -> Option<Violation> {
    (size > settings.file_size).then(|| {
        let reason = format!(
            "it is {}, over the project's file-size limit of {}",
            rounded_size(size),
            exact_size(settings.file_size)
        );
        Violation::new(path, "file-size", reason, format!("split it, list it in .wsignore, or {}", raise("file-size")))
    })
}

pub fn over_total(path: impl ToString, rule: &str, limit: u64) -> Violation {
    let limit = if rule == "files" { limit.to_string() } else { exact_size(limit) };
    let reason = format!("it would take the project over its {rule} limit of {limit}");
    Violation::new(path, rule, reason, hint_for_total(rule))
}

pub fn hint_for_total(rule: &str) -> String {
    // History keeps a removed file, so removing alone frees nothing that is stored.
    let then = if rule == "stored-total" { " and have an admin run `wsctl project compact NAME --all`" } else { "" };
    format!("remove files that are no longer needed{then}, or {}", raise(rule))
}

fn raise(key: &str) -> String {
    format!("have an admin run `wsctl project set NAME {key}=…`")
}

fn not_text(path: &WsPath) -> Violation {
    Violation::new(
        path,
        "text-only",
        "a knowledge project holds only small text files",
        "put it in an ordinary project",
    )
}

pub fn malformed_pointer(path: &WsPath) -> Violation {
    let hint = "replace it with real content, or give it up with `wsctl discard`";
    Violation::new(path, "pointer", "it opens like an LFS pointer but is not a valid one", hint)
}

pub fn content_missing(path: impl ToString) -> Violation {
    let hint = "put the real file in its place (with Git, run `git lfs push --all`), or remove it";
    Violation::new(path, CONTENT_MISSING, "it is a pointer to content that this project does not have", hint)
}
