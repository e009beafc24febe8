//! Files that go to LFS.

use std::fs;
use std::path::PathBuf;

use ws_shared::settings::rounded_size;
use ws_tests::harness::{Gitea, Member, Run, World, peak_memory};

use crate::folders::{Folder, commit, commit_and_push, git, initialized};
use crate::gauges::{Pairs, in_turn, seconds};
use crate::plan::Plan;
use crate::report::{Figure, Unit};
use crate::stage::{Route, Routing, Twins};
use crate::trees::{digest, write_noise};

const LARGE_BYTES: usize = 256 << 20;
const HUGE_BYTES: usize = 5_000_000_000;
pub const MANY_FILES: usize = 200;
pub const MANY_BYTES: usize = 200_000;
/// The larger file is 18 times the smaller, so a peak that grew with it would be far past this.
const SAME_MEMORY: f64 = 1.25;

/// New files. They are made beside a folder and moved in when the clock starts, so that no sidecar starts early.
struct Batch {
    name: String,
    made: PathBuf,
}

impl Batch {
    fn beside(folder: &Member, serial: usize, files: usize, bytes: usize) -> Self {
        let name = format!("batch{serial}");
        let made = folder.root.with_file_name(&name);
        fs::create_dir(&made).unwrap();
        (0..files).for_each(|number| write_noise(&made.join(format!("{number}.bin")), serial * files + number, bytes));
        Self { name, made }
    }

    fn move_into(&self, folder: &Member) {
        fs::rename(&self.made, folder.path(&self.name)).unwrap();
    }

    fn upload(&self, folder: &Folder) -> f64 {
        let time = seconds(|| {
            self.move_into(&folder.member);
            folder.sync();
        });
        // The parser looks at each new file, which must not fall into the next measurement.
        folder.member.ctl(&["sync", "--text", "--timeout", "1h"]).ok();
        time
    }

    fn download(&self, folder: &Folder) -> f64 {
        folder.sync();
        assert!(self.is_absent_from(&folder.member));
        seconds(|| drop(folder.member.ctl(&["hydrate", &self.name]).ok()))
    }

    fn is_absent_from(&self, folder: &Member) -> bool {
        folder.is_pointer(&format!("{}/0.bin", self.name))
    }
}

/// Our server and Gitea, with a writer and a reader each.
pub struct Depot {
    writers: Twins,
    readers: Twins,
    pub route: Route,
    batches: usize,
    _servers: (World, Gitea),
}

#[derive(Default)]
pub struct Transfers {
    pub up: Pairs,
    pub down: Pairs,
    /// Reading the content and taking its SHA-256, on one core.
    hashing: Vec<f64>,
}

impl Depot {
    pub fn new(routing: Routing) -> Self {
        let (world, gitea) = (World::start(), Gitea::start());
        let route = routing(world.address, gitea.address);
        let writers =
            Twins { ours: Folder::attached(route.member(&world, "ana")), peer: initialized(gitea.user(route.peer)) };
        git(&writers.peer, "lfs track *.bin");
        commit(&writers.peer);
        // Until this makes the repository, Gitea refuses git-lfs's hook, and Git would forget the token.
        git(&writers.peer, "push --no-verify origin main");
        let readers =
            Twins { ours: Folder::attached(route.member(&world, "ben")), peer: gitea.user(route.peer).cloned(&[]) };
        Self { writers, readers, route, batches: 0, _servers: (world, gitea) }
    }

    /// Both readers have the pointers before the clock starts.
    pub fn transfer(&mut self, runs: usize, files: usize, bytes: usize) -> Transfers {
        let (mut times, Self { writers, readers, .. }) = (Transfers::default(), &*self);
        for run in self.batches..self.batches + runs {
            let [ours, theirs] =
                [&writers.ours.member, &writers.peer.folder].map(|one| Batch::beside(one, run, files, bytes));
            let mut sent = String::new();
            times.hashing.push(seconds(|| sent = digest(&ours.made)));
            let push = || {
                theirs.move_into(&writers.peer.folder);
                commit_and_push(&writers.peer);
            };
            times.up.push(in_turn(run, || ours.upload(&writers.ours), || seconds(push)));
            readers.peer.command("git").env("GIT_LFS_SKIP_SMUDGE", "1").arg("pull").run().ok();
            assert!(theirs.is_absent_from(&readers.peer.folder));
            times.down.push(in_turn(
                run,
                || ours.download(&readers.ours),
                || seconds(|| drop(git(&readers.peer, "lfs pull"))),
            ));
            for reader in [&readers.ours.member, &readers.peer.folder] {
                assert_eq!(digest(&reader.path(&ours.name)), sent, "other content arrived");
            }
        }
        self.batches += runs;
        times
    }
}

impl Transfers {
    fn both_ways(&self) -> [(&'static str, &Pairs); 2] {
        [("up", &self.up), ("down", &self.down)]
    }
}

pub fn one(plan: &Plan) -> Vec<Figure> {
    let bytes = plan.shrunk(LARGE_BYTES);
    let transfers = Depot::new(Route::direct).transfer(plan.runs(3), 1, bytes);
    let figures = |(way, times): (&str, &Pairs)| {
        let what = format!("{} {way}", rounded_size(bytes as u64));
        let against_hashing = times.iter().map(|(ours, _)| *ours).zip(transfers.hashing.iter().copied()).collect();
        Figure::either(
            Figure::faster(&what, "git-lfs", times).at_least(2.0),
            Figure::as_much(&what, Unit::Seconds, "SHA-256", &against_hashing).at_most(1.3),
        )
    };
    transfers.both_ways().into_iter().flat_map(figures).collect()
}

pub fn many(plan: &Plan) -> Vec<Figure> {
    let files = plan.shrunk(MANY_FILES);
    let figure =
        |(way, times)| Figure::faster(format!("{files} files of 200 KB {way}"), "git-lfs", times).at_least(5.0);
    Depot::new(Route::direct).transfer(plan.runs(3), files, MANY_BYTES).both_ways().map(figure).into()
}

pub fn huge(plan: &Plan) -> Vec<Figure> {
    let sizes = [HUGE_BYTES, LARGE_BYTES].map(|bytes| plan.shrunk(bytes));
    let [huge, large] = sizes.map(|bytes| {
        let world = World::start();
        let [ana, ben] = ["ana", "ben"].map(|user| Folder::attached(world.member(user)));
        let batch = Batch::beside(&ana.member, 0, 1, bytes);
        let sent = digest(&batch.made);
        batch.upload(&ana);
        batch.download(&ben);
        assert_eq!(digest(&ben.member.path(&batch.name)), sent, "other content arrived");
        [ana.sidecar_id(), ben.sidecar_id(), world.server_id()].map(|process| peak_memory(process) as f64)
    });
    let [name, peer] = sizes.map(|bytes| rounded_size(bytes as u64));
    let figure = |(at, whose): (usize, &str)| {
        let what = format!("{whose}'s peak memory with {name}");
        Figure::as_much(what, Unit::Bytes, format!("with {peer}"), &vec![(huge[at], large[at])]).at_most(SAME_MEMORY)
    };
    ["the uploader", "the downloader", "wsd"].into_iter().enumerate().map(figure).collect()
}
