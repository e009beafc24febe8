//! The cells that a formula reads.

use std::collections::BTreeSet;

use ironcalc::base::Model;
use ironcalc::base::expressions::parser::Node;
use office_oxide::xlsx::CellRef;

use super::trust::{has_range, is_sound, name_of};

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

/// From the like of `Costs!$B$2:$B$9`.
fn area_named(meaning: &str, model: &Model) -> Option<(Spot, Spot)> {
    let (name, cells) = meaning.trim_start_matches('=').rsplit_once('!')?;
    let sheet = model.workbook.worksheets.iter().position(|sheet| sheet.name == name.trim_matches('\''))? as u32;
    let spot = |cell: &str| {
        let CellRef { col, row } = CellRef::parse(&cell.replace('$', "")).filter(|_| cell.matches('$').count() == 2)?;
        Some(Spot { sheet, column: col.cast_signed() + 1, row: row.cast_signed() + 1 })
    };
    let (first, last) = cells.split_once(':').unwrap_or((cells, cells));
    spot(first).zip(spot(last))
}

impl Reach {
    pub fn one(spot: Spot) -> Self {
        Self { areas: vec![(spot, spot)], is_open: false }
    }

    /// None if the formula has something that the engine cannot calculate, or that has no lasting result.
    pub fn of(formula: &Node, own: Spot, model: &Model) -> Option<Self> {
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
                Node::FunctionKind { args, .. } => {
                    let name = name_of(node);
                    if !is_sound(&name, args) {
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
                // The engine takes one cell of a range where a spreadsheet may take all.
                Node::ImplicitIntersection { child, .. } if has_range(child) => return None,
                Node::UnaryKind { right: child, .. }
                | Node::ImplicitIntersection { child, .. }
                | Node::SpillRangeOperator { child }
                | Node::LambdaDefKind { body: child, .. } => left.push(child),
                Node::LambdaCallKind { lambda, args } => left.extend(args.iter().chain([&**lambda])),
                // A name that stands for a formula may hold anything.
                Node::DefinedNameKind((.., meaning)) if meaning.contains(['(', '[']) => return None,
                Node::DefinedNameKind((.., meaning)) => match area_named(meaning, model) {
                    Some(area) => reach.areas.push(area),
                    None => reach.is_open |= meaning.trim_start_matches('=').parse::<f64>().is_err(),
                },
                Node::TableNameKind(_) | Node::NamedVariableKind { .. } => reach.is_open = true,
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
