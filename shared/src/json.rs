//! The JSON that `wsctl` prints, webhooks send and the API answers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::proto::{
    Attached, Change, Claim, CreatedToken, Merged, PathChange, ProjectState, Space, SpaceReport, Tag, Token, op,
};
use crate::settings::Settings;
use crate::time::rfc3339;

fn unless_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

impl Change {
    pub fn to_json(&self) -> Value {
        json!({
            "change": self.number,
            "commit": self.commit,
            "time": rfc3339(self.time),
            "user": self.user,
            "agent": unless_empty(&self.agent),
            "session": self.session,
            "message": self.message,
            "paths": self.paths.iter().map(PathChange::to_json).collect::<Vec<_>>(),
            "path_count": self.path_count,
            "tags": self.tags,
            "merged": self.merged.as_ref().map(Merged::to_json),
        })
    }
}

impl PathChange {
    pub fn to_json(&self) -> Value {
        match self.op.as_str() {
            op::MOVE => json!({"path": self.path, "op": self.op, "from": self.from}),
            _ => json!({"path": self.path, "op": self.op}),
        }
    }
}

impl ProjectState {
    /// By the key of the limit.
    pub fn usage(&self) -> BTreeMap<&'static str, u64> {
        let usage = self.head.as_ref().and_then(|head| head.usage).unwrap_or_default();
        BTreeMap::from([
            ("files", usage.files),
            ("inline-total", usage.inline_bytes),
            ("lfs-total", usage.lfs_bytes),
            ("stored-total", self.stored_bytes),
        ])
    }

    pub fn to_json(&self) -> Value {
        let (project, head) = (self.project.clone().unwrap_or_default(), self.head.clone().unwrap_or_default());
        json!({
            "name": project.name,
            "id": project.id,
            "kind": project.kind,
            "cell": project.cell,
            "created": rfc3339(project.created),
            "change": head.change,
            "commit": unless_empty(&head.commit),
            "usage": self.usage(),
            "settings": Settings::of(&project).shown(),
            "forked_from": project.forked_from.as_ref().map(|origin| json!({"project": origin.project, "change": origin.change})),
        })
    }
}

impl Token {
    pub fn to_json(&self) -> Value {
        let grants = self.grants.iter().map(|grant| json!({"project": grant.project, "role": grant.role}));
        json!({
            "id": self.id,
            "user": self.user,
            "agent": unless_empty(&self.agent),
            "admin": self.admin_scope().is_some(),
            "prefix": unless_empty(&self.admin_prefix),
            "projects": grants.collect::<Vec<_>>(),
            "created": rfc3339(self.created),
            "expires": self.expires.map(rfc3339),
            "paths": self.paths,
            "last_used": self.last_used.map(rfc3339),
        })
    }
}

impl CreatedToken {
    pub fn to_json(&self) -> Value {
        let mut shown = self.token.clone().unwrap_or_default().to_json();
        shown["token"] = self.secret.clone().into();
        shown
    }
}

impl Merged {
    fn to_json(&self) -> Value {
        let authors = self.authors.iter().map(|one| json!({"user": one.user, "agent": unless_empty(&one.agent)}));
        json!({"fork": self.fork, "through": self.through, "authors": Vec::from_iter(authors)})
    }
}

impl Claim {
    pub fn to_json(&self) -> Value {
        json!({
            "name": self.name,
            "user": self.user,
            "agent": unless_empty(&self.agent),
            "session": self.session,
            "since": rfc3339(self.since),
            "expires": rfc3339(self.expires),
        })
    }
}

impl Attached {
    pub fn to_json(&self) -> Value {
        json!({
            "user": self.user,
            "agent": unless_empty(&self.agent),
            "session": unless_empty(&self.session),
            "since": rfc3339(self.since),
            "change": self.change,
            "only": self.only,
        })
    }
}

impl Tag {
    pub fn to_json(&self) -> Value {
        json!({
            "name": self.name,
            "change": self.change,
            "user": self.user,
            "agent": unless_empty(&self.agent),
            "time": rfc3339(self.time),
        })
    }
}

impl Space {
    fn to_json(&self) -> Value {
        json!({
            "path": self.path,
            "type": if self.is_folder { "folder" } else { "file" },
            "files": self.files,
            "bytes": self.bytes,
            "history_bytes": self.history_bytes,
            "stored_bytes": self.stored_bytes,
        })
    }
}

impl SpaceReport {
    pub fn to_json(&self) -> Value {
        let mut shown = self.total.clone().unwrap_or_default().to_json();
        shown["change"] = self.change.into();
        shown["entries"] = self.entries.iter().map(Space::to_json).collect();
        shown["entry_count"] = self.entry_count.into();
        shown
    }
}
