//! Each job at its limit, against a tenth of it. The memory is that of our own processes, without the server's Git.

use ws_tests::harness::{World, peak_memory};

use crate::folders::Folder;
use crate::gauges::{percentile, seconds};
use crate::report::{Figure, Unit};
use crate::trees::{Shape, digest};

/// Ten times the job, and a tenth for noise.
const LINEAR: f64 = 11.0;
const LINE: &str = "One more line.\n";

type Costs = Vec<(&'static str, Unit, f64)>;

fn against_a_tenth(tenth: usize, of: &str, job: impl Fn(usize) -> Costs) -> Vec<Figure> {
    let figure = |((what, unit, small), (_, _, full))| {
        Figure::as_much(format!("{} {of}: {what}", tenth * 10), unit, "a tenth", &vec![(full, small)]).at_most(LINEAR)
    };
    job(tenth).into_iter().zip(job(tenth * 10)).map(figure).collect()
}

fn attach_and_sync(folder: &mut Folder) -> f64 {
    seconds(|| {
        folder.attach();
        folder.sync();
    })
}

/// Also checks that the reader has what the writer has.
fn peaks(world: &World, writer: &Folder, reader: &Folder) -> Costs {
    assert_eq!(digest(&writer.member.root), digest(&reader.member.root), "the folders differ");
    let processes = [
        ("the writer's peak memory", writer.sidecar_id()),
        ("the reader's peak memory", reader.sidecar_id()),
        ("wsd's peak memory", world.server_id()),
    ];
    processes.map(|(what, process)| (what, Unit::Bytes, peak_memory(process) as f64)).into()
}

pub fn tree(shape: Shape, tenth: usize, of: &str) -> Vec<Figure> {
    against_a_tenth(tenth, of, |files| {
        let world = World::start();
        let [mut ana, mut ben] = ["ana", "ben"].map(|user| Folder::new(world.member(user)));
        shape.write(&ana.member.root, files);
        let (import, attach) = (attach_and_sync(&mut ana), attach_and_sync(&mut ben));
        let edit = |run| {
            seconds(|| {
                ana.member.append(&shape.path(run % files), LINE);
                ana.sync();
            })
        };
        let edit = percentile(&(0..11).map(edit).collect::<Vec<_>>(), 50.0);
        ben.sync();
        let times = [("import", import), ("first attach", attach), ("edit and sync", edit)];
        times.map(|(what, time)| (what, Unit::Seconds, time)).into_iter().chain(peaks(&world, &ana, &ben)).collect()
    })
}

/// Every file is edited while no sidecar runs, so that it is one unit, and the peaks are its own.
pub fn unit(tenth: usize) -> Vec<Figure> {
    against_a_tenth(tenth, "paths in a unit", |files| {
        let world = World::start();
        let [mut ana, mut ben] = ["ana", "ben"].map(|user| Folder::new(world.member(user)));
        Shape::Nested.write(&ana.member.root, files);
        for folder in [&mut ana, &mut ben] {
            attach_and_sync(folder);
            folder.detach();
        }
        world.kill_server();
        world.start_server();
        (0..files).for_each(|number| ana.member.append(&Shape::Nested.path(number), LINE));
        let times = [("save", attach_and_sync(&mut ana)), ("land", attach_and_sync(&mut ben))];
        assert_eq!(world.log()[0]["path_count"], files, "it was not one unit");
        times.map(|(what, time)| (what, Unit::Seconds, time)).into_iter().chain(peaks(&world, &ana, &ben)).collect()
    })
}
