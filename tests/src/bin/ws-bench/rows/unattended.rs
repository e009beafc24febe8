//! Two folders in which nobody runs a command, beside Syncthing. The delay of each is set to a tenth of a second.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use ws_tests::harness::{Syncthing, World};

use crate::folders::Folder;
use crate::gauges::{Pairs, in_turn, seconds};
use crate::plan::Plan;
use crate::report::Figure;
use crate::trees::{Shape, digest, edit_of, path_of};

const PATIENCE: Duration = Duration::from_secs(600);
/// So that an edit does not join the work on the last one.
const REST: Duration = Duration::from_secs(1);

fn poll(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it did not arrive");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A whole tree is moved into the first folder.
fn time_copy([writer, reader]: &[PathBuf; 2], name: &str, files: usize) -> f64 {
    let outside = writer.with_file_name(name);
    Shape::Nested.write(&outside, files);
    let time = seconds(|| {
        fs::rename(&outside, writer.join(name)).unwrap();
        (0..files).for_each(|number| poll(|| reader.join(name).join(path_of(number)).exists()));
    });
    assert_eq!(digest(&writer.join(name)), digest(&reader.join(name)), "the folders differ");
    time
}

fn time_edit([writer, reader]: &[PathBuf; 2], path: &Path, line: &str) -> f64 {
    thread::sleep(REST);
    seconds(|| {
        OpenOptions::new().append(true).open(writer.join(path)).unwrap().write_all(line.as_bytes()).unwrap();
        poll(|| fs::read_to_string(reader.join(path)).is_ok_and(|text| text.ends_with(line)));
    })
}

pub fn run(plan: &Plan, files: usize) -> Vec<Figure> {
    let (world, syncthing) = (World::start(), Syncthing::start());
    let folders = ["ana", "ben"].map(|user| Folder::attached(world.member(user).with("WS_SETTLE", "100ms")));
    let (ours, theirs) = (&folders.each_ref().map(|folder| folder.member.root.clone()), &syncthing.folders);
    // Its devices have found each other once something has crossed.
    time_copy(theirs, "first", 1);
    let edit = |run| {
        let (number, line) = edit_of(run, files);
        let path = Path::new("tree").join(path_of(number));
        in_turn(run, || time_edit(ours, &path, &line), || time_edit(theirs, &path, &line))
    };
    let copy = vec![(time_copy(ours, "tree", files), time_copy(theirs, "tree", files))];
    let edits: Pairs = (0..plan.runs(11)).map(edit).collect();
    vec![
        Figure::faster(format!("a new tree of {files} files crosses"), "Syncthing", &copy),
        Figure::faster("an edit crosses", "Syncthing", &edits),
    ]
}
