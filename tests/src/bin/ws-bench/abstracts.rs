//! Scores search on the Cranfield collection, on which it was not tuned: short texts, and questions about their subjects.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use ws_tests::harness::World;

const SHOWN: usize = 10;

fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    xml.split(&open).skip(1).map(|rest| rest.split(&close).next().unwrap().trim()).collect()
}

pub fn run(copy: &Path) {
    let read = |name: &str| fs::read_to_string(copy.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
    let (texts, questions, labels) = (read("cran.all.1400.xml"), read("cran.qry.xml"), read("cranqrel.trec.txt"));
    let world = World::start();
    let ana = world.join_manual("ana");
    // Their numbers would match the numbers in questions.
    let name = |number: &str| String::from_iter(number.bytes().map(|digit| char::from(digit - b'0' + b'q'))) + ".txt";
    for own in elements(&texts, "doc") {
        ana.write(&name(elements(own, "docno")[0]), elements(own, "text")[0]);
    }
    ana.sync();
    let rows = Vec::from_iter(labels.lines().map(|row| Vec::from_iter(row.split_whitespace())));
    let (questions, mut first, mut gain) = (elements(&questions, "title"), 0, 0.0);
    for (number, words) in (1..).zip(&questions) {
        let own = rows.iter().filter(|row| row.len() == 4 && row[0].parse() == Ok(number) && row[3] != "0");
        let right: HashSet<_> = own.map(|row| name(row[2])).collect();
        let hits = ana.ctl(&["search", "--json", "--", words]).json();
        let is_right = |at: &usize| hits[*at]["path"].as_str().is_some_and(|path| right.contains(path));
        let worth = |at: usize| 1.0 / (at as f64 + 2.0).log2();
        first += usize::from(is_right(&0));
        gain +=
            (0..SHOWN).filter(is_right).map(worth).sum::<f64>() / (0..SHOWN.min(right.len())).map(worth).sum::<f64>();
    }
    let all = questions.len() as f64;
    println!("{all} questions: a relevant text first {:.3}, nDCG@{SHOWN} {:.3}", first as f64 / all, gain / all);
}
