//! The calls whose results the engine gets right. Elsewhere it may give 0 or an error that `IFERROR` turns into one.

use ironcalc::base::expressions::parser::Node;

/// Their results depend on when or where they are calculated.
const UNSTEADY: &str = "Now Today Rand Randbetween Randarray Cell Info";
/// The engine rounds their figures in another way than spreadsheets do.
const ROUNDING: &str = "Dollar Fixed";
/// They take a range in any place.
const OF_RANGES: &str = "Sum Sumsq Sumproduct Product Average Averagea Median Min Max Mina Maxa Count Counta Countblank \
    Stdev StDevS StDevP Stdeva Var VarS VarP Geomean Correl Slope Intercept Npv Irr Xnpv Xirr Mirr Subtotal And Or Concat \
    Textjoin Row Column Rows Columns Sort Sortby Unique Filter Transpose";
/// They also take what an operator makes of ranges.
const OF_ARRAYS: &str = "Sumproduct Filter";
const CATCHING: &str = "Iferror Iserror Iserr Isnumber";
/// The engine knows fewer ways to write a date or a number.
const READING: &str = "Datevalue Timevalue Value Numbervalue";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|one| one.eq_ignore_ascii_case(name))
}

/// The engine does not export the type of its functions.
pub fn name_of(call: &Node) -> String {
    if let Node::FunctionKind { kind, .. } = call { format!("{kind:?}") } else { String::new() }
}

fn operands(node: &Node) -> Vec<&Node> {
    match node {
        Node::OpConcatenateKind { left, right }
        | Node::OpSumKind { left, right, .. }
        | Node::OpProductKind { left, right, .. }
        | Node::OpPowerKind { left, right }
        | Node::CompareKind { left, right, .. } => vec![left, right],
        Node::UnaryKind { right: child, .. } | Node::ImplicitIntersection { child, .. } => vec![child],
        _ => Vec::new(),
    }
}

fn is_range(node: &Node) -> bool {
    match node {
        Node::DefinedNameKind((.., meaning)) => meaning.contains([':', '{']),
        _ => matches!(
            node,
            Node::RangeKind { .. } | Node::ArrayKind(_) | Node::OpRangeKind { .. } | Node::SpillRangeOperator { .. }
        ),
    }
}

pub fn has_range(node: &Node) -> bool {
    is_range(node) || operands(node).into_iter().any(has_range)
}

fn reads_words(node: &Node) -> bool {
    is_among(READING, &name_of(node))
        || matches!(node, Node::FunctionKind { args, .. } if args.iter().any(reads_words))
        || operands(node).into_iter().any(reads_words)
}

fn takes_range(name: &str, at: usize) -> bool {
    match name {
        "Sumif" | "Averageif" => at != 1,
        "Countif" | "Countifs" => at.is_multiple_of(2),
        "Sumifs" | "Averageifs" | "Maxifs" | "Minifs" => at == 0 || at % 2 == 1,
        "Vlookup" | "Hlookup" | "Match" | "Xmatch" => at == 1,
        "Xlookup" | "Lookup" => at == 1 || at == 2,
        "Networkdays" | "Workday" => at == 2,
        _ if name.starts_with("Rank") => at == 1,
        _ if ["Index", "Offset", "Large", "Small", "Percentile", "Quartile"]
            .iter()
            .any(|one| name.starts_with(one)) =>
        {
            at == 0
        }
        _ => is_among(OF_RANGES, name),
    }
}

/// Such as `">5%"` or `"<1/2/2026"`, which the engine compares as words.
fn is_formatted_criterion(node: &Node) -> bool {
    matches!(node, Node::StringKind(words) if words.contains(['%', '$', ',', '/']) && !words.contains(char::is_alphabetic))
}

pub fn is_sound(name: &str, args: &[Node]) -> bool {
    let fits = |(at, arg): (usize, &Node)| {
        !has_range(arg) || takes_range(name, at) && (is_range(arg) || is_among(OF_ARRAYS, name))
    };
    let is_of_date = |code: &str| code.to_lowercase().chars().all(|c| "ymd -/.,".contains(c));
    !is_among(UNSTEADY, name)
        && !is_among(ROUNDING, name)
        && args.iter().enumerate().all(fits)
        && (name != "Text" || matches!(args.last(), Some(Node::StringKind(code)) if is_of_date(code)))
        && !(name.trim_end_matches('s').ends_with("if") && args.iter().any(is_formatted_criterion))
        && !(is_among(CATCHING, name) && args.first().is_some_and(reads_words))
}
