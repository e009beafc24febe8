//! What a folder tells of its head: the large files and the conflict copies.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ws_shared::conflict;
use ws_shared::document::{Markup, Original};
use ws_shared::git::diff::Difference;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;

use crate::state::{State, Stored, Table};
use crate::sync::context::Context;

pub struct Inventory {
    large: Table<WsPath, Pointer>,
    /// The notebooks, web pages and mails that are not large.
    markup: BTreeMap<WsPath, Original>,
    /// Whether `take_originals` has any.
    has_news: bool,
    copies: BTreeSet<WsPath>,
}

impl Inventory {
    pub fn load(state: &State) -> Result<Self> {
        Ok(Self { large: state.table("large")?, markup: BTreeMap::new(), has_news: true, copies: BTreeSet::new() })
    }

    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.large
    }

    pub fn large(&self) -> &BTreeMap<WsPath, Pointer> {
        &self.large
    }

    pub fn copies(&self) -> &BTreeSet<WsPath> {
        &self.copies
    }

    /// The head's, if they changed since the last call.
    pub fn take_originals(&mut self) -> Option<BTreeMap<WsPath, Original>> {
        let large = self.large.iter().map(|(path, source)| (path.clone(), Original { source: *source, inline: None }));
        std::mem::take(&mut self.has_news).then(|| large.chain(self.markup.clone()).collect())
    }

    pub fn note_markup(&mut self, cx: &Context, differences: &[Difference]) -> Result<()> {
        for file in differences.iter().filter(|file| Markup::of(&file.path).is_some()) {
            let original =
                file.after.map(|version| Original::of(&cx.state.objects, &file.path, version)).transpose()?;
            match original.flatten().filter(|original| original.inline.is_some()) {
                Some(original) => self.markup.insert(file.path.clone(), original),
                None => self.markup.remove(&file.path),
            };
            self.has_news = true;
        }
        Ok(())
    }

    pub fn note_copies(&mut self, differences: &[Difference]) {
        for file in differences.iter().filter(|file| conflict::original_of(file.path.as_str()).is_some()) {
            match file.after {
                Some(_) => self.copies.insert(file.path.clone()),
                None => self.copies.remove(&file.path),
            };
        }
    }

    pub fn note_large_files(&mut self, cx: &Context, differences: &[Difference]) -> Result<()> {
        let has_any = cx.state.meta.head.as_ref().and_then(|head| head.usage).is_some_and(|usage| usage.lfs_bytes > 0);
        for file in differences {
            match cx.pointer(file.after.filter(|_| has_any))? {
                Some(pointer) => self.large.insert(file.path.clone(), pointer),
                None if self.large.remove(&file.path).is_some() => {}
                None => continue,
            }
            self.has_news = true;
        }
        Ok(())
    }

    pub fn forget_head(&mut self) {
        self.copies.clear();
        self.markup.clear();
        self.large.retain(|_, _| false);
        self.has_news = true;
    }
}
