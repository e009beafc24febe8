//! The rows of the table.

mod attaching;
mod capacity;
mod costs;
mod crowds;
mod distant;
mod edits;
mod large;
mod limits;
mod opening;
mod resting;
mod saving;
mod trips;
mod unattended;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use crate::plan::{Plan, Row};
use crate::report::{Figure, Report};
use crate::stage::{Route, Stage};
use crate::trees::Shape;

/// How far apart two times may be, and still count as the same.
const NOISE: f64 = 1.1;

pub fn run(plan: &Plan) -> ExitCode {
    let mut report = Report::start(plan);
    for &files in &plan.files {
        let mut stage = None;
        for row in plan.rows().filter(|row| *row <= Row::Import) {
            // A row that fails takes its stage with it, as the two sides may then differ.
            let measure = || {
                let mut own = stage.take();
                let figures = measure_at(row, plan, files, &mut own);
                stage = own;
                figures
            };
            report.add(row, catch_unwind(AssertUnwindSafe(measure)).ok());
        }
    }
    for row in plan.rows().filter(|row| *row > Row::Import) {
        report.add(row, catch_unwind(|| measure_at(row, plan, plan.fewest_files(), &mut None)).ok());
    }
    if report.failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn measure_at(row: Row, plan: &Plan, files: usize, stage: &mut Option<Stage>) -> Vec<Figure> {
    let mut staged = |measure: fn(&Plan, &mut Stage) -> Vec<Figure>| {
        measure(plan, stage.get_or_insert_with(|| Stage::new(files, Route::direct)))
    };
    match row {
        Row::Attach => staged(attaching::first),
        Row::Edit => staged(saving::edit),
        Row::Cross => staged(saving::cross),
        Row::Read => staged(resting::read),
        Row::Preload => staged(opening::overhead),
        Row::Idle => staged(resting::idle),
        Row::CatchUp => staged(attaching::catch_up),
        Row::Import => saving::import(plan, files),
        Row::Nonstop => staged(crowds::nonstop),
        Row::Random => crowds::random(plan, files),
        Row::Far => distant::nonstop(plan, files),
        Row::SlowUnit => distant::slow_unit(plan),
        Row::Syncthing => unattended::run(plan, files),
        Row::Watchers => capacity::watchers(plan).unwrap(),
        Row::Large => large::one(plan),
        Row::Many => large::many(plan),
        Row::LargeEdits => edits::small_edits(plan),
        Row::LargeCut => edits::cut(plan),
        Row::LargeLog => edits::growing_log(plan),
        Row::Appends => edits::many_appends(plan),
        Row::Open => opening::first_byte(plan),
        Row::Trips => trips::of_text(plan),
        Row::ManyTrips => trips::of_many(plan),
        Row::Capacity => capacity::run(plan).unwrap(),
        Row::Costs => costs::run(plan, files).unwrap(),
        Row::AttachOld => attaching::after_many_changes(plan, files),
        Row::AttachPart => attaching::part(plan),
        Row::Huge => large::huge(plan),
        Row::LimitFiles => limits::tree(Shape::Nested, plan.shrunk(50_000), "files"),
        Row::LimitFolder => limits::tree(Shape::Flat, plan.shrunk(5000), "in a folder"),
        Row::LimitUnit => limits::unit(plan.shrunk(10_000)),
    }
}
