//! Merges by key, cell and sentence, through the real programs. `shared/tests` has the cases.

use ws_tests::harness::*;

use crate::merging::race;

#[test]
fn neighbouring_edits_of_structured_files_merge_in_a_folder_and_in_a_revert() {
    let files: [(&str, &[u8]); 5] = [
        ("a.JSON", b"{\"a\": \"One\", \"b\": \"Two\"}"),
        ("a.csv", b"\xef\xbb\xbfk;a;b\r\n1;One;\"Two\"\r\n"),
        ("a.md", b"One. Two.\n"),
        ("a.toml", b"a = 'One' # why\nb = 'Two'\n"),
        ("a.yml", b"# top\r\na: One\r\nb: Two\r\n"),
    ];
    let (_world, ben) = race(&files, "sed -i s/One/Uno/ a.*", "sed -i s/Two/Dos/ a.*");
    let expected =
        |first: &str| files.map(|(_, text)| str::from_utf8(text).unwrap().replace("One", first).replace("Two", "Dos"));
    assert_eq!((files.map(|(name, _)| ben.read(name)), ben.names().len()), (expected("Uno"), 5));
    ben.ctl(&["revert", "2"]).ok();
    ben.sync();
    assert_eq!(files.map(|(name, _)| ben.read(name)), expected("One"));
}

/// Takes a script, which may change `cells` and call `run`, and validates the notebook before and after it.
const EDIT_NOTEBOOK: &str = r#"
import os, sys, warnings, nbformat
from nbformat import v4
warnings.simplefilter("error")
book = nbformat.read("a.ipynb", 4) if os.path.exists("a.ipynb") else v4.new_notebook()
nbformat.validate(book)
cells = book.cells
def run(who):
    book.metadata["language_info"] = {"name": "python", "version": who}
    for count, cell in enumerate(cell for cell in cells if cell.cell_type == "code"):
        cell.execution_count, cell.metadata["ran"] = count + len(who), who
        cell.outputs = [v4.new_output("stream", text=f"{who} ran {cell.source}")]
exec(sys.argv[1])
nbformat.write(book, "a.ipynb")
"#;

#[test]
fn a_notebook_that_both_edited_and_ran_merges_to_a_valid_one() {
    if !has_tool("python-with-pandas") {
        return;
    }
    let world = World::start();
    let (ana, ben) = world.pair(&[]);
    let edit = |who: &Member, script: &str| {
        who.command("python-with-pandas").current_dir(&who.root).args(["-c", EDIT_NOTEBOOK, script]).run().ok()
    };
    edit(&ana, "cells += [v4.new_markdown_cell('One. Two.')] + [v4.new_code_cell(text) for text in 'abc']");
    converge(&[&ana, &ben]);
    edit(&ana, "cells[0].source = 'Uno. Two.'; cells[1].source = 'A'; cells.append(v4.new_code_cell('x')); run('ana')");
    edit(
        &ben,
        "cells[0].source = 'One. Dos.'; cells[2].source = 'B'; cells[3] = v4.new_raw_cell('y'); cells[3].id = 'y'; cells.insert(3, v4.new_code_cell('c')); run('benny')",
    );
    converge(&[&ana, &ben]);
    assert_eq!(ben.names(), ["a.ipynb"]);
    let printed = edit(&ben, "print([cell.outputs[0].text if 'outputs' in cell else cell.source for cell in cells])");
    assert_eq!(printed, "['Uno. Dos.', 'ana ran A', 'benny ran B', 'ana ran c', 'ana ran x', 'y']\n");
}

#[test]
fn content_takes_the_name_from_an_empty_file() {
    for (anas, bens) in [("touch a.py", "echo text > a.py"), ("echo text > a.py", "touch a.py")] {
        let (_world, ben) = race(&[], anas, bens);
        assert_eq!((ben.names(), ben.read("a.py")), (vec!["a.py".into()], "text\n".into()));
    }
}
