//! The small files that a folder fetches by default, for the programs that cannot ask for them. They share a budget.

use anyhow::Result;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;

use crate::state::{State, Stored, Table};
use crate::sync::context::Context;
use crate::sync::decide::allowance::smallest_first;

/// The size of each file that the budget pays for.
pub struct Allowance(Table<WsPath, u64>);

impl Allowance {
    pub fn load(state: &State) -> Result<Self> {
        state.table("allowance").map(Self)
    }

    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.0
    }

    pub fn paths(&self) -> impl Iterator<Item = &WsPath> {
        self.0.keys()
    }

    /// `files` are as the head has them now, each with its pointer if it is large. Returns those to fetch, among the
    /// ones for which `is_lacking` holds.
    pub fn review<'a>(
        &mut self,
        cx: &Context,
        files: impl Iterator<Item = (&'a WsPath, Option<Pointer>)>,
        is_lacking: impl Fn(&WsPath) -> bool,
    ) -> Vec<WsPath> {
        let (mut paid_for, mut others) = (Vec::new(), Vec::new());
        for (path, pointer) in files {
            match pointer.filter(|pointer| cx.hydration.covers_by_default(path, *pointer)) {
                None => drop(self.0.remove(path)),
                Some(pointer) if self.0.contains_key(path) => {
                    if self.0.get(path) != Some(&pointer.size) {
                        self.0.insert(path.clone(), pointer.size);
                    }
                    paid_for.extend(is_lacking(path).then(|| path.clone()));
                }
                Some(pointer) => others.extend(is_lacking(path).then_some((pointer.size, path))),
            }
        }
        let spent = if others.is_empty() { 0 } else { self.0.values().sum() };
        for (size, path) in smallest_first(others, cx.options.hydrate_budget.saturating_sub(spent)) {
            self.0.insert(path.clone(), size);
            paid_for.push(path.clone());
        }
        paid_for
    }

    pub fn refund(&mut self, path: &WsPath) {
        self.0.remove(path);
    }

    pub fn forget_all(&mut self) {
        self.0.retain(|_, _| false);
    }
}
