//! Tables with rules. The lines around a cell say what it holds and which row it is in, however it was drawn.

use std::collections::BTreeMap;

use super::layout::{Cell, Glyph};

/// In points. Rules this close are one.
const NEAR: f32 = 2.5;
/// In points. A narrower column only keeps two others apart.
const NARROWEST: f32 = 20.0;
const EMPTY: &str = "[empty]";
/// A taller box is a column of the page, or holds rows without rules.
const MAX_LINES: usize = 12;
/// A page with more is a drawing.
pub const MAX_RULES: usize = 10_000;

/// A line that is drawn, by its ends on the page.
pub type Rule = [(f32, f32); 2];

/// A rule along the writing or across it: where it is, and from where to where it goes.
struct Edge(f32, f32, f32);

/// The rules as text of one direction sees them, each kind in order.
struct Grid {
    along: Vec<Edge>,
    across: Vec<Edge>,
}

/// Each row by its top, and in it each box by its left edge, with the numbers of the cells in it.
type Rows = BTreeMap<i32, (f32, BTreeMap<i32, Vec<usize>>)>;

impl Grid {
    fn new(rules: &[Rule], direction: [i8; 2]) -> Self {
        let ([x, y], mut grid) =
            (direction.map(|part| f32::from(part) / 8.0), Self { along: Vec::new(), across: Vec::new() });
        for rule in rules {
            let [one, other] = rule.map(|(e, f)| (e * x + f * y, f * x - e * y));
            match ((one.0 - other.0).abs() < NEAR, (one.1 - other.1).abs() < NEAR) {
                (false, true) => grid.along.push(Edge(one.1, one.0.min(other.0), one.0.max(other.0))),
                (true, false) => grid.across.push(Edge(one.0, one.1.min(other.1), one.1.max(other.1))),
                _ => {}
            }
        }
        for edges in [&mut grid.along, &mut grid.across] {
            edges.sort_by(|one, other| one.0.total_cmp(&other.0));
            let mut last = f32::MIN;
            for Edge(place, ..) in edges {
                last = if *place - last < NEAR { last } else { *place };
                *place = last;
            }
        }
        grid
    }

    /// Where rules cross the writing between two places, at a height. Of a double rule only one counts.
    fn crossings(&self, from: f32, to: f32, height: f32) -> Vec<f32> {
        let between =
            self.across.iter().filter(|edge| from < edge.0 && edge.0 < to && edge.1 <= height && height <= edge.2);
        let mut places = Vec::from_iter(between.map(|edge| edge.0));
        places.dedup_by(|next, last| *next - *last < NARROWEST);
        places
    }

    /// Its top, bottom and left edges, if rules are all around it.
    fn box_around(&self, place: &Glyph) -> Option<(f32, f32, f32)> {
        let around = |edges: &[Edge], at: f32, crossing: f32| {
            let (before, after) = edges.split_at(edges.partition_point(|edge| edge.0 < at));
            let crosses = |edge: &&Edge| edge.1 <= crossing && crossing <= edge.2;
            Some((before.iter().rev().find(crosses)?.0, after.iter().find(crosses)?.0))
        };
        let (x, y) =
            ((place.start + place.em / 2.0).min((place.start + place.end) / 2.0), place.height + place.em / 3.0);
        let ((left, _), (bottom, top)) = (around(&self.across, x, y)?, around(&self.along, y, x)?);
        Some((top, bottom, left))
    }
}

/// The cells of a box, line by line.
fn lines(cells: &[Cell], numbers: &[usize]) -> Vec<Cell> {
    let mut own = Vec::from_iter(numbers.iter().map(|at| cells[*at].clone()));
    own.sort_by(|one, other| other.place.height.total_cmp(&one.place.height));
    for line in own.chunk_by_mut(|one, next| one.place.height - next.place.height < one.place.em / 2.0) {
        line.sort_by(|one, other| one.place.start.total_cmp(&other.place.start));
    }
    own.dedup_by(|next, one| {
        next.text == one.text
            && (next.place.start - one.place.start).abs() + (next.place.height - one.place.height).abs() < 1.0
    });
    own
}

fn is_one_row(boxes: &[Vec<Cell>]) -> bool {
    let height =
        |own: &Vec<Cell>| own.chunk_by(|one, next| one.place.height - next.place.height < one.place.em / 2.0).count();
    let are_rows = boxes.iter().all(|own| height(own) > 2 && height(own) == height(&boxes[0]));
    let is_cell = |own: &Vec<Cell>| {
        height(own) == 1 || height(own) <= MAX_LINES && own.iter().filter(|line| line.is_figure()).count() < 2
    };
    boxes.len() > 1 && !are_rows && boxes.iter().all(is_cell)
}

/// The cells in stretches, each with whether it is a table. A table stands where its first cell was drawn, row by row.
pub fn tables_among(cells: Vec<Cell>, rules: &[Rule]) -> Vec<(bool, Vec<Cell>)> {
    let Some(middle) = cells.get(cells.len() / 2).filter(|_| (4..MAX_RULES).contains(&rules.len())) else {
        return vec![(false, cells)];
    };
    let (direction, mut rows) = (middle.place.direction, Rows::new());
    let grid = Grid::new(rules, direction);
    let is_ruled_between =
        |one: &Glyph, next: &Glyph| one.direction == direction && grid.box_around(one) != grid.box_around(next);
    let cells = Vec::from_iter(cells.into_iter().flat_map(|cell| cell.divided(is_ruled_between)));
    for (at, cell) in cells.iter().enumerate().filter(|(_, cell)| cell.place.direction == direction) {
        if let Some((top, bottom, left)) = grid.box_around(&cell.place) {
            let (end, boxes) = rows.entry(-top as i32).or_insert((bottom, BTreeMap::new()));
            *end = end.max(bottom);
            boxes.entry(left as i32).or_default().push(at);
        }
    }
    let (mut tables, mut is_taken, mut last_end) =
        (Vec::<(usize, Vec<Cell>)>::new(), vec![false; cells.len()], f32::MAX);
    for (top, (end, boxes)) in rows {
        let own = Vec::from_iter(boxes.values().map(|numbers| lines(&cells, numbers)));
        if !is_one_row(&own) {
            continue;
        } else if std::mem::replace(&mut last_end, end) + top as f32 > NEAR {
            tables.push((usize::MAX, Vec::new()));
        }
        let Some((first, table)) = tables.last_mut() else { continue };
        for at in boxes.into_values().flatten() {
            (*first, is_taken[at]) = (at.min(*first), true);
        }
        // Its rows are a line apart, so that no paragraph seems to end between them.
        let height = table
            .last()
            .map_or(own[0][0].place.height, |above| above.place.height - above.place.em.min(own[0][0].place.em));
        let filled = Vec::from_iter(own.iter().filter_map(|lines| Cell::joined(lines, height)));
        for (at, cell) in filled.iter().enumerate() {
            // Without a word for it, a figure would seem to be in the column before its own.
            let between =
                at.checked_sub(1).map(|last| grid.crossings(filled[last].place.start, cell.place.start, end + NEAR));
            let empty = between.into_iter().flat_map(|edges| edges.into_iter().rev().skip(1).rev());
            table.extend(empty.map(|start| Cell {
                place: Glyph { start, end: start, ..cell.place },
                text: EMPTY.into(),
                gaps: Vec::new(),
            }));
            table.push(cell.clone());
        }
    }
    let (mut tables, mut stretches) = (BTreeMap::from_iter(tables), vec![(false, Vec::new())]);
    for (at, cell) in cells.into_iter().enumerate() {
        if let Some(table) = tables.remove(&at) {
            stretches.extend([(true, table), (false, Vec::new())]);
        }
        stretches
            .last_mut()
            .into_iter()
            .zip([cell])
            .filter(|_| !is_taken[at])
            .for_each(|((_, own), cell)| own.push(cell));
    }
    stretches
}
