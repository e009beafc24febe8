//! The cells that a formula reads.

use std::collections::BTreeSet;

use ironcalc::base::expressions::parser::Node;

/// Their results depend on when or where they are calculated, or on rows that a filter hides.
const UNSTEADY: [&str; 7] = ["Now", "Today", "Rand", "Randbetween", "Randarray", "Cell", "Info"];
const INDIRECT: [&str; 2] = ["Indirect", "Offset"];

/// The engine's rows and columns count from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub sheet: u32,
    pub column: i32,
    pub row: i32,
}

#[derive(Default)]
pub struct Reach {
    /// By two corners.
    areas: Vec<(Spot, Spot)>,
    /// It finds cells by a name or a calculation, so they may be any.
    is_open: bool,
}

impl Reach {
    pub fn one(spot: Spot) -> Self {
        Self { areas: vec![(spot, spot)], is_open: false }
    }

    /// None if the formula has something that the engine cannot calculate, or that has no lasting result.
    pub fn of(formula: &Node, own: Spot) -> Option<Self> {
        let (mut reach, mut left) = (Self::default(), vec![formula]);
        let spot = |sheet, (row, is_row_fixed), (column, is_column_fixed)| Spot {
            sheet,
            column: if is_column_fixed { column } else { column + own.column },
            row: if is_row_fixed { row } else { row + own.row },
        };
        while let Some(node) = left.pop() {
            match node {
                &Node::ReferenceKind { sheet_index, absolute_row, absolute_column, row, column, .. } => {
                    let only = spot(sheet_index, (row, absolute_row), (column, absolute_column));
                    reach.areas.push((only, only));
                }
                &Node::RangeKind {
                    sheet_index,
                    absolute_row1,
                    absolute_column1,
                    row1,
                    column1,
                    absolute_row2,
                    absolute_column2,
                    row2,
                    column2,
                    ..
                } => reach.areas.push((
                    spot(sheet_index, (row1, absolute_row1), (column1, absolute_column1)),
                    spot(sheet_index, (row2, absolute_row2), (column2, absolute_column2)),
                )),
                Node::FunctionKind { kind, args } => {
                    // The engine does not export the type of its functions.
                    let name = format!("{kind:?}");
                    if UNSTEADY.contains(&name.as_str()) {
                        return None;
                    }
                    reach.is_open |= INDIRECT.contains(&name.as_str());
                    left.extend(args);
                }
                Node::OpRangeKind { left: one, right } => {
                    reach.is_open = true;
                    left.extend([&**one, right]);
                }
                Node::OpConcatenateKind { left: one, right }
                | Node::OpSumKind { left: one, right, .. }
                | Node::OpProductKind { left: one, right, .. }
                | Node::OpPowerKind { left: one, right }
                | Node::CompareKind { left: one, right, .. } => left.extend([&**one, right]),
                Node::UnaryKind { right: child, .. }
                | Node::ImplicitIntersection { child, .. }
                | Node::SpillRangeOperator { child }
                | Node::LambdaDefKind { body: child, .. } => left.push(child),
                Node::LambdaCallKind { lambda, args } => left.extend(args.iter().chain([&**lambda])),
                // A name that stands for a formula may hold anything.
                Node::DefinedNameKind((.., meaning)) if meaning.contains(['(', '[']) => return None,
                Node::DefinedNameKind(_) | Node::TableNameKind(_) | Node::NamedVariableKind { .. } => {
                    reach.is_open = true
                }
                Node::NamedFunctionKind { .. }
                | Node::ParseErrorKind { .. }
                | Node::WrongReferenceKind { .. }
                | Node::WrongRangeKind { .. } => return None,
                Node::BooleanKind(_)
                | Node::NumberKind(_)
                | Node::StringKind(_)
                | Node::ArrayKind(_)
                | Node::ErrorKind(_)
                | Node::EmptyArgKind => {}
            }
        }
        Some(reach)
    }

    pub fn meets(&self, spots: &BTreeSet<Spot>) -> bool {
        let is_met = |(one, other): &(Spot, Spot)| {
            let (top, bottom) = (one.row.min(other.row), one.row.max(other.row));
            let mut from = Spot { column: one.column.min(other.column), row: top, ..*one };
            // It goes only through the columns that have any.
            while let Some(next) = spots.range(from..).next() {
                if next.sheet != one.sheet || next.column > one.column.max(other.column) {
                    break;
                } else if (top..=bottom).contains(&next.row) {
                    return true;
                }
                from.column = next.column + i32::from(next.row > bottom);
            }
            false
        };
        !spots.is_empty() && (self.is_open || self.areas.iter().any(is_met))
    }
}
