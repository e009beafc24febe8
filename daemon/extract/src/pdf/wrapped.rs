//! Tables without rules, whose cells are drawn one after the other. A cell that wraps shows itself when the pen goes
//! down, and then right and up again. Nothing changes its order here: lines are only joined. Distances are in ems.

use super::layout::Cell;

/// A taller block is a column of the page.
const MAX_LINES: usize = 8;
const LINE_STEP: std::ops::Range<f32> = 0.6..1.6;
const SLACK: f32 = 0.3;
/// Between two rows, against the step between a cell's lines.
const PADDED: f32 = 1.2;

/// The lines of one cell. It has at least one.
type Block<'a> = &'a [Cell];

fn right(block: Block) -> f32 {
    block.iter().map(|line| line.place.end).fold(f32::MIN, f32::max)
}

/// Its highest and its lowest baseline.
fn extent(blocks: &[Block]) -> (f32, f32) {
    let heights = || blocks.iter().flat_map(|block| block.iter().map(|line| line.place.height));
    (heights().fold(f32::MIN, f32::max), heights().fold(f32::MAX, f32::min))
}

/// The one at the start of `cells`, which keeps to the right of `left`.
fn block(cells: &[Cell], left: f32) -> Block<'_> {
    let stacks = |[above, below]: &&[Cell; 2]| {
        let (above, below) = (above.place, below.place);
        above.direction == below.direction
            && LINE_STEP.contains(&((above.height - below.height) / above.em))
            && below.start < above.end
            && above.start < below.end
            && below.start > left
    };
    &cells[..1 + cells.array_windows().take(MAX_LINES).take_while(stacks).count()]
}

/// The blocks that stand side by side at the start of `cells`.
fn row(mut cells: &[Cell]) -> Vec<Block<'_>> {
    let (mut blocks, mut left) = (Vec::<Block>::new(), f32::MIN);
    while let Some(first) = cells.first().filter(|first| first.place.start > left) {
        let own = block(cells, left);
        let ((top, bottom), (own_top, own_bottom)) = (extent(&blocks), extent(&[own]));
        let is_beside = |other: &Block| {
            other[0].place.direction == first.place.direction
                && own_bottom < top + SLACK * first.place.em
                && own_top > bottom - SLACK * first.place.em
        };
        if !blocks.first().is_none_or(is_beside) {
            break;
        }
        blocks.push(own);
        (left, cells) = (right(own), &cells[own.len()..]);
    }
    blocks
}

/// `before` and `after` are drawn next to them.
fn is_one_row(blocks: &[Block], before: Option<&Cell>, after: Option<&Cell>) -> bool {
    let Some((first, others)) = blocks.split_first().filter(|(_, others)| !others.is_empty()) else { return false };
    let ((top, bottom), (own_top, own_bottom)) = (extent(others), extent(&[first]));
    // The first may be centred on the others. Any line above that is a heading.
    let highest = top + (bottom - own_bottom).max(0.0) + SLACK * first[0].place.em;
    let level = top.max(own_top) + SLACK * first[0].place.em;
    // Where cells stand on the row's foot, the padding tells a row's first line from a heading.
    let is_padded = |before: &Cell| match first {
        [one, next, ..] => before.place.height - own_top > PADDED * (one.place.height - next.place.height),
        _ => false,
    };
    let stands_on_foot = (own_bottom - bottom).abs() < SLACK * first[0].place.em && before.is_some_and(is_padded);
    let starts_here = (own_top <= highest || stands_on_foot)
        && before.is_none_or(|before| !(own_top..=level).contains(&before.place.height));
    let ends_here =
        after.is_none_or(|after| !(own_bottom - SLACK * after.place.em..=level).contains(&after.place.height));
    // So looks a table that is drawn column by column, or a page in columns.
    let are_columns = others.iter().all(|other| other.len() == first.len()) && (others.len() == 1 || first.len() > 2);
    let is_cell = |block: &Block| block.len() <= MAX_LINES && block.iter().filter(|line| line.is_figure()).count() < 2;
    starts_here && ends_here && !are_columns && blocks.iter().all(is_cell) && blocks.iter().any(|block| block.len() > 1)
}

pub fn unwrapped(mut cells: &[Cell]) -> Vec<Cell> {
    let mut all = Vec::with_capacity(cells.len());
    while !cells.is_empty() {
        let blocks = row(cells);
        let whole = blocks.iter().map(|block| block.len()).sum();
        let taken = if is_one_row(&blocks, all.last(), cells.get(whole)) {
            all.extend(blocks.iter().filter_map(|block| Cell::joined(block, extent(&blocks).0)));
            whole
        } else {
            // The first line may be a heading above the row. A single line is the row's own.
            let length = if blocks.first().is_some_and(|first| first.len() == 1) { whole } else { 1 };
            all.extend_from_slice(&cells[..length]);
            length
        };
        cells = &cells[taken..];
    }
    all
}
