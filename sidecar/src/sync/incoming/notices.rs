//! What a folder is told: the notes that changes carried, the deletion of its fresh work, and its rollbacks.

use std::collections::BTreeMap;

use anyhow::Result;
use ws_shared::attributes;
use ws_shared::notice::Party;
use ws_shared::path::WsPath;
use ws_shared::proto::{Change, Note, PathChange, note, op};

use crate::state::{Notice, State, Stored, Table};
use crate::sync::context::Context;
use crate::sync::decide::arrival::RECENT;
use crate::sync::status::{CLAIM_LOST, DELETED, ROLLED_BACK};

const MAX_NOTICES: usize = 100;

pub struct Notices {
    all: Table<u64, Notice>,
    /// The files that this folder has saved lately, each with that change's number and time.
    fresh: Table<WsPath, (u64, u64)>,
    swept_at: u64,
}

fn own_party(cx: &Context) -> Party {
    let actor = cx.state.meta.access.as_ref().map(|access| access.actor.clone()).unwrap_or_default();
    Party { user: actor.user, agent: actor.agent, session: cx.options.session.clone() }
}

impl Notices {
    pub fn load(state: &State) -> Result<Self> {
        Ok(Self { all: state.table("notices")?, fresh: state.table("fresh")?, swept_at: 0 })
    }

    pub fn tables(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.all, &mut self.fresh]
    }

    /// By rising keys.
    pub fn all(&self) -> &BTreeMap<u64, Notice> {
        &self.all
    }

    pub fn take_change(&mut self, cx: &mut Context, change: &Change, is_own: bool) {
        let deletions = self.follow_fresh_files(cx, change, is_own);
        let concerns_us = |one: &&Note| {
            let is_involved = cx.user().is_none_or(|user| user == change.user || user == one.other_user);
            // Status needs each conflict's path, which a long name loses in its copy.
            one.kind == note::CONFLICT && cx.parts.touch(&one.path) || is_involved && one.kind != note::FOLDER_MOVED
        };
        let notes: Vec<_> =
            change.notes.iter().filter(concerns_us).chain(&deletions).take(MAX_NOTICES).cloned().collect();
        for note in notes {
            let (time, author) = (change.time, change.party());
            self.add(cx, Notice { time, change: change.number, author, note, is_own, cause: String::new() });
        }
    }

    /// Returns a note for each that someone else has deleted.
    fn follow_fresh_files(&mut self, cx: &Context, change: &Change, is_own: bool) -> Vec<Note> {
        if change.time >= self.swept_at + RECENT {
            self.fresh.retain(|_, (_, time)| change.time < *time + RECENT);
            self.swept_at = change.time;
        }
        let mut deletions = Vec::new();
        for PathChange { path, op, from } in
            change.paths.iter().take_while(|_| is_own || !self.fresh.is_empty()).collect::<Vec<_>>()
        {
            let Some(path) = WsPath::new(path).ok().filter(|path| path.as_str() != attributes::FILE) else { continue };
            let saved = match op.as_str() {
                op::MOVE => WsPath::new(from).ok().and_then(|from| self.fresh.remove(&from)),
                op::DELETE => {
                    let saved = self.fresh.remove(&path).filter(|(_, time)| !is_own && change.time < time + RECENT);
                    let own =
                        saved.map(|(number, _)| (number, own_party(cx))).filter(|(_, own)| *own != change.party());
                    deletions.extend(own.map(|(other_change, own)| Note {
                        other_change,
                        other_user: own.user,
                        other_agent: own.agent,
                        other_session: own.session,
                        ..Note::about(DELETED, &path, None)
                    }));
                    None
                }
                _ => is_own.then_some((change.number, change.time)),
            };
            saved.into_iter().for_each(|saved| self.fresh.insert(path.clone(), saved));
        }
        deletions
    }

    /// For what no change tells of: a rollback, or a lost claim.
    pub fn add_own(&mut self, cx: &mut Context, note: Note, cause: String) {
        self.add(cx, Notice { time: cx.now(), change: cx.change(), author: own_party(cx), note, is_own: true, cause });
    }

    fn add(&mut self, cx: &mut Context, notice: Notice) {
        // These decide an exit code, so no flood of others may push them out.
        let is_grave =
            |one: &Notice| one.is_own && [note::CONFLICT, ROLLED_BACK, CLAIM_LOST].contains(&one.note.kind.as_str());
        let alike = self.all.iter().rev().filter(|(_, one)| is_grave(one) == is_grave(&notice));
        if let Some(oldest) = alike.map(|(key, _)| *key).nth(MAX_NOTICES - 1) {
            self.all.remove(&oldest);
        }
        self.all.insert(cx.state.next_number(), notice);
    }
}
