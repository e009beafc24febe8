//! The parts of a project that a folder has, when it was attached with `--only`.
//!
//! Such a folder works on a *view*: the head's tree without all else. It also keeps the real trees on the way to its
//! parts, which is enough to put its edits back into the real tree.

use std::collections::{BTreeMap, BTreeSet};

use crate::git::diff::Difference;
use crate::git::tree::{Entry, Node, Tree};
use crate::git::{Kind, ObjectId, Objects, Overlay, Result, update};
use crate::path::{IGNORE_FILES, WsPath};
use crate::path_rules::refuse_both_ends;
use crate::problem::Problem;
use crate::proto::Violation;
use crate::text::shell_word;
use crate::{attributes, conflict};

const MAX_PARTS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parts {
    /// None means the whole project.
    named: Vec<String>,
    /// With the files of rules that bear on them.
    inside: BTreeSet<String>,
    on_the_way: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Outside,
    /// A folder around a part. A file of that name is in the view, as it is in the part's way.
    OnTheWay,
    Inside,
}

pub struct View {
    pub tree: ObjectId,
    /// The real trees that it has thinned copies of.
    pub real_trees: Vec<ObjectId>,
}

impl Parts {
    pub fn new(given: &[String]) -> std::result::Result<Self, Problem> {
        if given.len() > MAX_PARTS {
            return Err(Problem::invalid(
                format!("a folder has at most {MAX_PARTS} parts"),
                "name a folder around some of them",
            ));
        }
        let (mut parts, mut named) = (Self::default(), BTreeSet::new());
        for text in given {
            let wrong = |why: String| {
                Problem::invalid(
                    format!("'{text}' cannot be a part: {why}"),
                    "name a file or folder from the project's root, as in src/api",
                )
            };
            let plain = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/");
            if text.contains('*') || text.is_empty() {
                return Err(wrong("it must be a path, and no glob".into()));
            } else if plain.is_empty() {
                return Ok(Self::default());
            }
            let path = WsPath::new(&plain).map_err(|error| wrong(error.to_string()))?;
            parts.on_the_way.extend(path.ancestors().map(String::from));
            let folders = path.ancestors().map(|folder| format!("{folder}/")).chain([String::new()]);
            parts.inside.extend(folders.flat_map(|folder| IGNORE_FILES.map(|name| format!("{folder}{name}"))));
            parts.inside.extend([attributes::FILE.to_owned(), plain.clone()]);
            named.insert(plain);
        }
        Ok(Self { named: named.into_iter().collect(), ..parts })
    }

    pub fn is_whole(&self) -> bool {
        self.named.is_empty()
    }

    pub fn named(&self) -> &[String] {
        &self.named
    }

    /// A conflict copy is wherever its original is.
    fn reach(&self, path: &str) -> Reach {
        let of = |path: &str| {
            let mut around = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
            match around.any(|folder| self.inside.contains(folder)) {
                true => Reach::Inside,
                false if self.on_the_way.contains(path) => Reach::OnTheWay,
                false => Reach::Outside,
            }
        };
        if self.is_whole() {
            Reach::Inside
        } else {
            conflict::lineage(path).map(|path| of(&path)).fold(Reach::Outside, Reach::max)
        }
    }

    /// With all that may be in it.
    pub fn cover(&self, path: &str) -> bool {
        self.reach(path) == Reach::Inside
    }

    /// Whether a file at or in `path` may be in the view.
    pub fn touch(&self, path: &str) -> bool {
        path.is_empty() || self.reach(path) != Reach::Outside
    }

    /// It reads only the trees on the way, and adds the view's own to `objects`.
    pub fn view(&self, objects: &mut Overlay, root: ObjectId) -> Result<View> {
        let mut real_trees = Vec::new();
        let tree = if self.is_whole() { root } else { self.thin(objects, "", root, &mut real_trees)? };
        Ok(View { tree, real_trees })
    }

    /// `folder` is empty or ends in a slash.
    fn thin(&self, objects: &mut Overlay, folder: &str, id: ObjectId, real: &mut Vec<ObjectId>) -> Result<ObjectId> {
        real.extend((id != ObjectId::EMPTY_TREE).then_some(id));
        let (tree, mut kept) = (Tree::load(objects, id)?, Vec::new());
        for Entry { name, node } in tree.entries() {
            let path = format!("{folder}{}", String::from_utf8_lossy(name));
            let node = match (self.reach(&path), node) {
                (Reach::Outside, _) => continue,
                (Reach::OnTheWay, Node::Folder(inner)) => {
                    Node::Folder(self.thin(objects, &(path + "/"), inner, real)?)
                }
                (_, node) => node,
            };
            kept.extend((node != Node::Folder(ObjectId::EMPTY_TREE)).then_some(Entry { name, node }));
        }
        objects.new.write(Kind::Tree, Tree::encode(&kept)?)
    }

    /// What a folder with these parts cannot save, as it cannot know what the project has there.
    pub fn check(&self, objects: &dyn Objects, files: &[Difference]) -> Vec<Violation> {
        refuse_both_ends(objects, files, |Difference { path, before, .. }| {
            let reach = self.reach(path.as_str());
            (reach == Reach::Outside || reach == Reach::OnTheWay && before.is_none()).then(|| {
                let reason = format!("it is outside the parts that this folder has: {}", self.named.join(", "));
                let hint = format!(
                    "move it into one, or attach again with one more: --only {}",
                    shell_word(path.ancestors().next_back().unwrap_or(path.as_str()))
                );
                Violation::new(path, "only", reason, hint)
            })
        })
    }
}

/// Makes in the real tree `root` the changes that were made in its view.
pub fn graft(objects: &mut Overlay, root: ObjectId, files: &[Difference]) -> Result<ObjectId> {
    update::apply(objects, root, &BTreeMap::from_iter(files.iter().map(|file| (file.path.clone(), file.after))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_has_its_copies_and_the_rules_above_it() {
        let parts = Parts::new(&["./src/api/".into(), "plan.md".into()]).unwrap();
        for (path, reach) in [
            ("src/api/a/b.rs", Reach::Inside),
            ("src/apis", Reach::Outside),
            ("src", Reach::OnTheWay),
            ("src.conflict-ana-3", Reach::OnTheWay),
            ("src.conflict-ana-3/api/b.rs", Reach::Inside),
            ("plan.conflict-ana-3.conflict-ben-4.md", Reach::Inside),
            ("src/.gitignore", Reach::Inside),
            ("docs/.gitignore", Reach::Outside),
            (".gitattributes", Reach::Inside),
            ("Plan.md", Reach::Outside),
        ] {
            assert_eq!(parts.reach(path), reach, "{path}");
        }
        assert!(Parts::new(&["a".into(), ".".into()]).unwrap().is_whole());
        assert!(["", "../a", "a/*", ".ws"].iter().all(|bad| Parts::new(&[bad.to_string()]).is_err()));
    }
}
