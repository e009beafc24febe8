//! Ways to share a folder between a writer and a reader, behind links that count their bytes.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Instant;

use ws_shared::lfs::pointer::Pointer;
use ws_tests::harness::{GitUser, Gitea, Member, Relay, Syncthing, World, disk_use, wait_until};

use crate::folders::{commit, git, initialized};

#[derive(Clone, Copy)]
pub struct Cost {
    pub sent: f64,
    pub received: f64,
    pub stored: f64,
    pub seconds: f64,
    pub ended: Instant,
}

pub trait Sharer: Sync {
    fn writer(&self) -> &Path;
    fn reader(&self) -> &Path;

    /// The writer's, then the reader's if it has another.
    fn links(&self) -> &[Relay];

    /// Sent and received so far.
    fn moved(&self) -> (u64, u64) {
        (self.links()[0].bytes().0, self.links()[1].bytes().1)
    }

    fn stored(&self) -> u64;

    /// Returns once the reader has the writer's file.
    fn carry(&self, path: &str);

    /// What a script must do again and again for the reader to follow.
    fn keep_up(&self) {}

    /// Cuts a link that stands still.
    fn interrupt(&self, side: usize) {
        self.links()[side].cut();
        self.links()[side].go_on();
    }
}

impl dyn Sharer {
    /// `edit` returns the path that it changed. The clock starts after it.
    pub fn cost(&self, edit: impl FnOnce() -> String) -> Cost {
        let (moved, stored, path) = (self.moved(), self.stored(), edit());
        let started = Instant::now();
        self.carry(&path);
        let (ended, now) = (Instant::now(), self.moved());
        let hash = |root: &Path| Pointer::of(&mut File::open(root.join(&path)).unwrap(), &mut io::sink()).unwrap();
        assert_eq!(hash(self.reader()), hash(self.writer()), "other content arrived");
        Cost {
            sent: (now.0 - moved.0) as f64,
            received: (now.1 - moved.1) as f64,
            stored: self.stored() as f64 - stored as f64,
            seconds: (ended - started).as_secs_f64(),
            ended,
        }
    }
}

pub struct Ours {
    pub ana: Member,
    pub ben: Member,
    pub links: [Relay; 2],
    world: World,
}

impl Ours {
    pub fn start() -> Self {
        let world = World::start();
        let links = [(); 2].map(|()| Relay::to(world.address));
        let join = |user, link: &Relay| world.member(user).with("WS_SERVER", &link.url).attached();
        Self { ana: join("ana", &links[0]), ben: join("ben", &links[1]), links, world }
    }
}

impl Sharer for Ours {
    fn writer(&self) -> &Path {
        &self.ana.root
    }

    fn reader(&self) -> &Path {
        &self.ben.root
    }

    fn links(&self) -> &[Relay] {
        &self.links
    }

    fn stored(&self) -> u64 {
        self.world.show()["usage"]["stored-total"].as_u64().unwrap()
    }

    fn carry(&self, path: &str) {
        wait_until("it is saved", || self.ana.ctl(&["sync"]).code == 0);
        wait_until("it is here", || self.ben.ctl(&["sync"]).code == 0 && self.ben.ctl(&["hydrate", path]).code == 0);
    }

    fn interrupt(&self, side: usize) {
        let member = [&self.ana, &self.ben][side];
        member.kill();
        self.links[side].cut();
        self.links[side].go_on();
        member.start(&[]);
    }
}

pub struct GitLfs {
    users: [GitUser; 2],
    links: [Relay; 2],
    gitea: Gitea,
}

impl GitLfs {
    pub fn start() -> Self {
        let gitea = Gitea::start();
        let links = [(); 2].map(|()| Relay::to(gitea.address));
        let writer = initialized(gitea.user(links[0].address));
        git(&writer, "lfs track *.bin *.csv *.log *.sqlite");
        commit(&writer);
        git(&writer, "push --no-verify origin main");
        Self { users: [writer, gitea.user(links[1].address).cloned(&[])], links, gitea }
    }
}

impl Sharer for GitLfs {
    fn writer(&self) -> &Path {
        &self.users[0].folder.root
    }

    fn reader(&self) -> &Path {
        &self.users[1].folder.root
    }

    fn links(&self) -> &[Relay] {
        &self.links
    }

    fn stored(&self) -> u64 {
        disk_use(&self.gitea.large_files())
    }

    fn carry(&self, _: &str) {
        self.keep_up();
    }

    fn keep_up(&self) {
        let [writer, reader] = &self.users;
        if !git(writer, "status --porcelain").is_empty() {
            commit(writer);
            wait_until("it is pushed", || writer.git(&["push", "origin", "main"]).code == 0);
            wait_until("it is pulled", || reader.git(&["pull"]).code == 0);
        }
    }
}

impl Sharer for Syncthing {
    fn writer(&self) -> &Path {
        &self.folders[0]
    }

    fn reader(&self) -> &Path {
        &self.folders[1]
    }

    fn links(&self) -> &[Relay] {
        std::slice::from_ref(&self.relay)
    }

    fn moved(&self) -> (u64, u64) {
        (self.relay.bytes().0, self.relay.bytes().0)
    }

    fn stored(&self) -> u64 {
        0
    }

    /// It gives a file its time as the last step.
    fn carry(&self, path: &str) {
        let stamp = |root: &Path| fs::metadata(root.join(path)).ok().map(|file| (file.len(), file.modified().unwrap()));
        wait_until("Syncthing has carried it", || stamp(self.reader()) == stamp(self.writer()));
    }
}
