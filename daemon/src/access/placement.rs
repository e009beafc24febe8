//! Which cell a new project goes to.

use std::collections::BTreeMap;

use ws_shared::problem::Problem;

/// Tells whether a cell has a replica that answers now.
pub type Readiness = Box<dyn Fn() -> bool + Send + Sync>;
type Cells = BTreeMap<String, Readiness>;

pub enum Placement {
    Only(String),
    Among { cells: Cells, closed: Vec<String> },
}

impl Placement {
    pub fn among(cells: Cells, mut closed: Vec<String>) -> Result<Self, Problem> {
        closed.retain(|name| !name.is_empty());
        match closed.iter().find(|name| !cells.contains_key(*name)) {
            Some(name) => Err(Problem::invalid(
                format!("there is no cell '{name}' to close"),
                "check WSD_CLOSED_CELLS against WSD_CELLS",
            )),
            None => Ok(Self::Among { cells, closed }),
        }
    }

    /// The one that is wanted, if any is. Else an open one at random, and one that answers if there is such.
    pub(super) fn choose(&self, wanted: &str) -> Result<String, Problem> {
        let unknown = |hint| Err(Problem::invalid(format!("there is no cell '{wanted}'"), hint));
        match self {
            Self::Only(cell) if wanted.is_empty() || wanted == cell => Ok(cell.clone()),
            Self::Only(cell) => unknown(format!("this server has one cell, '{cell}': leave --cell out")),
            Self::Among { cells, .. } if cells.contains_key(wanted) => Ok(wanted.to_owned()),
            Self::Among { cells, .. } if !wanted.is_empty() => unknown(format!(
                "leave --cell out, or use one of: {}",
                Vec::from_iter(cells.keys().cloned()).join(", ")
            )),
            Self::Among { cells, closed } => {
                let open = cells.iter().filter(|(name, _)| !closed.contains(name));
                let chosen = open.max_by_key(|(_, is_ready)| (is_ready(), fastrand::u64(..)));
                let hint = "name one with --cell, or have the operator add a cell";
                chosen
                    .map(|(name, _)| name.clone())
                    .ok_or_else(|| Problem::invalid("every cell is closed to new projects", hint))
            }
        }
    }
}
