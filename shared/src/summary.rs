//! The message of a change that was given none.

use crate::attributes;
use crate::path::is_within;
use crate::proto::{PathChange, op};
use crate::text::{count, one_line};

/// "Edit plan.md; add 3 files in data/".
pub fn summarize(paths: &[PathChange]) -> String {
    // The list of LFS files changes along with them, which is no news.
    let is_news = |change: &&PathChange| paths.len() == 1 || change.path != attributes::FILE;
    let verbs = [(op::MODIFY, "edit"), (op::ADD, "add"), (op::MOVE, "move"), (op::DELETE, "delete")];
    let clauses: Vec<_> = verbs
        .into_iter()
        .filter_map(|(op, verb)| {
            let group: Vec<_> = paths.iter().filter(is_news).filter(|change| change.op == op).collect();
            let object = match group.as_slice() {
                [] => return None,
                [one] if op == op::MOVE => format!("{} to {}", one.from, one.path),
                [one] => one.path.clone(),
                [first, second] if op != op::MOVE => format!("{} and {}", first.path, second.path),
                many => match common_folder(many) {
                    "" => count(many.len(), "file"),
                    folder => {
                        format!("{} {} {folder}/", count(many.len(), "file"), if op == op::MOVE { "to" } else { "in" })
                    }
                },
            };
            Some(format!("{verb} {}", one_line(&object)))
        })
        .collect();
    let mut message = clauses.join("; ");
    if let Some(first) = message.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    message
}

fn common_folder<'a>(changes: &[&'a PathChange]) -> &'a str {
    let parent = |path: &'a str| path.rsplit_once('/').map_or("", |(folder, _)| folder);
    changes.iter().map(|change| parent(&change.path)).fold(parent(&changes[0].path), |mut common, folder| {
        while !is_within(folder, common) {
            common = parent(common);
        }
        common
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(changes: &[(&str, &str)]) -> String {
        let change =
            |(op, path): &(&str, &str)| PathChange { path: (*path).into(), op: (*op).into(), from: "old.md".into() };
        summarize(&changes.iter().map(change).collect::<Vec<_>>())
    }

    #[test]
    fn names_few_files_and_counts_many() {
        let added = [("add", "data/a"), ("add", "data/x/b"), ("add", "data/c"), ("modify", "plan.md")];
        assert_eq!(summary(&added), "Edit plan.md; add 3 files in data/");
        assert_eq!(
            summary(&[("delete", "a"), ("delete", "b"), ("move", "new.md")]),
            "Move old.md to new.md; delete a and b"
        );
        assert_eq!(summary(&[("add", "data/a"), ("add", "database/b"), ("add", "data/c")]), "Add 3 files");
        assert_eq!(summary(&[("add", ".gitattributes"), ("add", "a\nb.pdf")]), "Add a\\nb.pdf");
    }
}
