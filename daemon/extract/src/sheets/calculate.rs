//! The results of formulas, from IronCalc. A result is given only if all that it rests on could be calculated: an
//! unknown function inside `IFERROR` would otherwise become a number that no spreadsheet shows.

use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ironcalc::base::Model;
use ironcalc::base::expressions::token::Error;
use ironcalc::base::types::{Cell, FormulaValue, SpillValue};

use super::Place;
use super::display::Value;
use super::reach::{Reach, Spot};

/// Then all that is still undecided counts as unknown.
const MAX_PASSES: usize = 32;
const STACK_BYTES: usize = 8 << 20;

pub enum Outcome {
    Known(Value),
    Unknown,
}

/// By the sheet's name. Empty if the engine cannot take the workbook, or takes longer than `patience`.
pub fn calculate(
    load: impl FnOnce() -> Option<Model<'static>>,
    patience: Duration,
) -> HashMap<String, HashMap<Place, Outcome>> {
    let (sender, receiver) = mpsc::channel();
    if let Ok(Some(mut model)) = catch_unwind(AssertUnwindSafe(load)) {
        // It cannot be stopped, and ends with the process.
        let run = move || {
            model.evaluate();
            sender.send(outcomes(&model)).ok();
        };
        return thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(run)
            .ok()
            .and_then(|_| receiver.recv_timeout(patience).ok())
            .unwrap_or_default();
    }
    HashMap::new()
}

/// None for an error that may be the engine's own.
fn of_error(error: &Error) -> Option<Value> {
    matches!(error, Error::DIV | Error::NA).then(|| Value::Words(error.to_string()))
}

/// None if it has a number with more digits than a spreadsheet would write, such as 0.30000000000000004.
fn of_words(words: &str) -> Option<Value> {
    let is_too_exact = |figure: &str| figure.contains('.') && figure.trim_start_matches(['0', '.']).len() > 16;
    (!words.split(|c: char| !c.is_ascii_digit() && c != '.').any(is_too_exact)).then(|| Value::Words(words.into()))
}

fn of_truth(truth: bool) -> Value {
    Value::Words(if truth { "TRUE" } else { "FALSE" }.into())
}

fn result(cell: &Cell) -> Option<Value> {
    match cell {
        Cell::CellFormula { v, .. } | Cell::ArrayFormula { v, .. } => match v {
            FormulaValue::Number(number) => Some(Value::Number(*number)),
            FormulaValue::Text(words) => of_words(words),
            FormulaValue::Boolean(truth) => Some(of_truth(*truth)),
            FormulaValue::Error { ei, .. } => of_error(ei),
            FormulaValue::Unevaluated => None,
        },
        Cell::SpillCell { v, .. } => match v {
            SpillValue::Number(number) => Some(Value::Number(*number)),
            SpillValue::Text(words) => of_words(words),
            SpillValue::Boolean(truth) => Some(of_truth(*truth)),
            SpillValue::Error(error) => of_error(error),
        },
        _ => None,
    }
}

fn outcomes(model: &Model) -> HashMap<String, HashMap<Place, Outcome>> {
    let (mut open, mut unknown) = (Vec::new(), BTreeSet::new());
    for (sheet, (own, formulas)) in (0..).zip(model.workbook.worksheets.iter().zip(&model.parsed_formulas)) {
        for (row, column, cell) in own.sheet_data.cells() {
            let spot = Spot { sheet, column, row };
            let reach = match *cell {
                Cell::CellFormula { f, .. } | Cell::ArrayFormula { f, .. } => {
                    usize::try_from(f).ok().and_then(|at| Reach::of(&formulas.get(at)?.0, spot, model))
                }
                Cell::SpillCell { a: (row, column), .. } => Some(Reach::one(Spot { sheet, column, row })),
                _ => continue,
            };
            match result(&cell).zip(reach) {
                Some((value, reach)) => open.push((spot, value, reach)),
                None => drop(unknown.insert(spot)),
            }
        }
    }
    spread(&mut open, &mut unknown);
    let mut all = HashMap::<_, HashMap<_, _>>::new();
    let known = open.into_iter().map(|(spot, value, _)| (spot, Outcome::Known(value)));
    for (Spot { sheet, column, row }, outcome) in known.chain(unknown.into_iter().map(|spot| (spot, Outcome::Unknown)))
    {
        let name = model.workbook.worksheets[sheet as usize].name.clone();
        all.entry(name).or_default().insert(((row - 1).cast_unsigned(), (column - 1).cast_unsigned()), outcome);
    }
    all
}

/// Makes unknown whatever reads what is unknown. The passes alternate in direction, so a chain takes one or two.
fn spread(open: &mut Vec<(Spot, Value, Reach)>, unknown: &mut BTreeSet<Spot>) {
    for _ in 0..MAX_PASSES {
        let before = open.len();
        open.retain(|(spot, _, reach)| !(reach.meets(unknown) && unknown.insert(*spot)));
        if open.len() == before {
            return;
        }
        open.reverse();
    }
    unknown.extend(open.drain(..).map(|(spot, ..)| spot));
}
