//! The entries that are ticked in a folder. They travel in the URL, so a long or odd name stands there as its hash.

use std::collections::HashMap;

use anyhow::Result;
use sha2::{Digest, Sha256};
use ws_shared::git::tree::Tree;
use ws_shared::problem::{Code, Problem};

use super::page_request::{PageRequest, encoded};

/// No name has it.
const HASHED: char = '/';
const LONGEST_BYTES: usize = 16;

pub fn pick(name: &str) -> String {
    if name.len() <= LONGEST_BYTES && encoded(name) == name {
        return name.into();
    }
    format!("{HASHED}{}", hex::encode(&Sha256::digest(name)[..LONGEST_BYTES / 2]))
}

/// A hash that no entry has stays as it is, as a form that is sent again must still get its first answer.
pub async fn names(request: &PageRequest, picks: Vec<String>) -> Result<Vec<String>> {
    if require_all_there(&picks).is_ok() {
        return Ok(picks);
    }
    let Some(folder) = request.find(request.at(), &request.path).await.ok().and_then(|node| node.folder()) else {
        return Ok(picks);
    };
    request
        .with_files(move |objects, _| {
            let tree = Tree::load(objects, folder)?;
            let names = tree.entries().map(|one| String::from_utf8_lossy(one.name).into_owned());
            let known: HashMap<_, _> = names.map(|name| (pick(&name), name)).collect();
            Ok(picks.into_iter().map(|own| known.get(&own).cloned().unwrap_or(own)).collect())
        })
        .await
}

pub fn require_all_there(names: &[String]) -> Result<(), Problem> {
    if names.iter().any(|name| name.starts_with(HASHED)) {
        return Err(Problem::new(Code::NotFound, "something that you chose was moved or deleted", "choose again"));
    }
    Ok(())
}
