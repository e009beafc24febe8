//! Writing a change as a commit, and reading a commit's place in history.

use super::{Kind, ObjectId, Objects, Result, malformed};
use crate::proto::{Actor, Note, note};
use crate::text::one_line;

pub struct NewCommit<'a> {
    pub tree: ObjectId,
    pub parent: Option<ObjectId>,
    pub actor: &'a Actor,
    pub session: &'a str,
    /// Milliseconds since 1970.
    pub time: u64,
    pub message: &'a str,
    pub notes: &'a [Note],
}

impl NewCommit<'_> {
    pub fn encode(&self) -> Vec<u8> {
        let name = one_line(&self.actor.user).replace(['<', '>'], "_");
        let email = if name.contains('@') { name.clone() } else { format!("{name}@workspaces.invalid") };
        let signature = format!("{name} <{}> {} +0000", email.replace(' ', "_"), self.time / 1000);
        let parent = self.parent.map(|parent| format!("parent {parent}\n")).unwrap_or_default();
        let message = self.message.trim_end().replace('\0', "\u{fffd}");
        let mut text =
            format!("tree {}\n{parent}author {signature}\ncommitter {signature}\n\n{message}\n\n", self.tree);
        // Git reads trailers from the last paragraph alone, so nothing in the message passes for one.
        if !self.actor.agent.is_empty() {
            text += &format!("Agent: {}\n", one_line(&self.actor.agent));
        }
        text += &format!("Session: {}\n", one_line(self.session));
        text.extend(overwrote_trailers(self.notes).map(|trailer| trailer + "\n"));
        text.into_bytes()
    }
}

pub fn overwrote_trailers(notes: &[Note]) -> impl Iterator<Item = String> {
    notes.iter().filter(|one| one.kind == note::OVERWROTE).map(|one| {
        format!("Overwrote: {} (change {} by {})", one_line(&one.path), one.other_change, one_line(&one.other_user))
    })
}

pub struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    data: Vec<u8>,
}

impl Commit {
    pub fn load(objects: &dyn Objects, id: ObjectId) -> Result<Self> {
        let data = objects.read(Kind::Commit, id)?;
        let mut lines = data.split(|&byte| byte == b'\n');
        let mut next_id = |key: &[u8]| str::from_utf8(lines.next()?.strip_prefix(key)?).ok()?.parse().ok();
        let tree = next_id(b"tree ").ok_or_else(|| malformed(format!("commit {id} names no tree")))?;
        let parents = std::iter::from_fn(|| next_id(b"parent ")).collect();
        Ok(Self { tree, parents, data })
    }

    pub fn message(&self) -> String {
        String::from_utf8_lossy(self.split().1).trim().to_owned()
    }

    /// The same commit with another tree and parents. A signature would no longer hold, so it goes.
    pub fn replayed(&self, tree: ObjectId, parents: &[ObjectId]) -> Vec<u8> {
        if tree == self.tree && parents == self.parents {
            return self.data.clone();
        }
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let ((headers, message), mut data) = (self.split(), format!("tree {tree}\n{parents}").into_bytes());
        let is_kept =
            |line: &&[u8]| ["author ", "committer ", "encoding "].iter().any(|key| line.starts_with(key.as_bytes()));
        data.extend(headers.split_inclusive(|&byte| byte == b'\n').filter(is_kept).flatten().chain(message));
        data
    }

    /// The headers, and the message with the blank line before it.
    fn split(&self) -> (&[u8], &[u8]) {
        self.data.split_at(self.data.windows(2).position(|pair| pair == b"\n\n").map_or(self.data.len(), |end| end + 1))
    }
}
