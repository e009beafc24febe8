//! Our server and Git's, holding the same tree.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use ws_tests::harness::{Client, GitDaemon, GitUser, Member, Relay, Run, World};

use crate::folders::{Folder, commit_and_push, git};
use crate::trees::{Shape, edit_of, path_of, text_of};

/// How clients reach the two servers: directly, or each through a relay.
pub struct Route {
    pub ours: SocketAddr,
    pub peer: SocketAddr,
    pub relays: Vec<Relay>,
}

impl Route {
    pub fn direct(ours: SocketAddr, peer: SocketAddr) -> Self {
        Self { ours, peer, relays: Vec::new() }
    }

    pub fn relayed(ours: SocketAddr, peer: SocketAddr) -> Self {
        let relays = vec![Relay::to(ours), Relay::to(peer)];
        Self { ours: relays[0].address, peer: relays[1].address, relays }
    }

    pub fn set_round_trip(&self, time: Duration) {
        self.relays.iter().for_each(|relay| relay.set_round_trip(time));
    }

    pub fn member(&self, world: &World, user: &str) -> Member {
        world.member(user).with("WS_SERVER", &format!("http://{}", self.ours))
    }
}

pub type Routing = fn(SocketAddr, SocketAddr) -> Route;

pub struct Servers {
    pub world: World,
    pub git: GitDaemon,
    pub route: Route,
}

impl Servers {
    pub fn empty(routing: Routing) -> Self {
        let (world, git) = (World::start(), GitDaemon::start());
        Self { route: routing(world.address, git.address), world, git }
    }

    pub fn member(&self, user: &str) -> Member {
        self.route.member(&self.world, user)
    }

    pub fn git_user(&self) -> GitUser {
        self.git.user(self.route.peer)
    }

    /// Gives Git the tree and so many edits of it, packed as a well-kept server has them.
    pub fn fill_git(&self, files: usize, edits: usize) {
        let mut import = self.git.git(&["fast-import", "--quiet"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut stream = BufWriter::new(import.stdin.take().unwrap());
        let header = |serial| {
            format!("commit refs/heads/main\ncommitter Peer <peer@example.com> {serial} +0000\ndata 4\nSave\n")
        };
        let file = |number, text: &str| format!("M 644 inline {}\ndata {}\n{text}\n", path_of(number), text.len());
        let (mut edited, mut send) = (HashMap::new(), |part: String| stream.write_all(part.as_bytes()).unwrap());
        send(header(0));
        (0..files).for_each(|number| send(file(number, &text_of(number))));
        for serial in 0..edits {
            let (number, line) = edit_of(serial, files);
            let text = edited.entry(number).or_insert_with(|| text_of(number));
            *text += &line;
            send(header(serial + 1) + &file(number, text));
        }
        drop(stream);
        assert!(import.wait().unwrap().success());
        // The deltas that fast-import chooses are poor, and a plain gc would keep them.
        self.git.git(&["repack", "-a", "-d", "-f"]).run().ok();
        self.git.git(&["gc"]).run().ok();
    }

    #[track_caller]
    pub fn assert_same_tree(&self) {
        let theirs = self.git.git(&["rev-parse", "main^{tree}"]).run().ok();
        assert_eq!(Client::new(&self.world).head.tree, theirs.trim(), "the two servers hold different trees");
    }
}

/// A folder on each side.
pub struct Twins {
    pub ours: Folder,
    pub peer: GitUser,
}

impl Twins {
    pub fn join(servers: &Servers, user: &str) -> Self {
        Self { ours: Folder::attached(servers.member(user)), peer: servers.git_user().cloned(&[]) }
    }

    pub fn catch_up(&self) {
        self.ours.sync();
        git(&self.peer, "pull --quiet");
    }
}

/// Rows of one size share it, and make each edit on both sides.
pub struct Stage {
    pub writers: Twins,
    /// Only once a row needs them.
    pub readers: Option<Twins>,
    pub servers: Servers,
    pub files: usize,
    edits: usize,
}

impl Stage {
    pub fn new(files: usize, routing: Routing) -> Self {
        let servers = Servers::empty(routing);
        let ana = servers.member("ana");
        Shape::Nested.write(&ana.root, files);
        let ours = Folder::attached(ana);
        ours.sync();
        servers.fill_git(files, 0);
        servers.assert_same_tree();
        Self { writers: Twins { ours, peer: servers.git_user().cloned(&[]) }, readers: None, servers, files, edits: 0 }
    }

    /// A path, and a line to append to it.
    pub fn next_edit(&mut self) -> (String, String) {
        self.edits += 1;
        let (number, line) = edit_of(self.edits, self.files);
        (path_of(number), line)
    }

    /// An edit that is not timed, as the first after a clone costs Git more than later ones.
    pub fn warm_up(&mut self) {
        let (path, line) = self.next_edit();
        self.writers.ours.member.append(&path, &line);
        self.writers.ours.sync();
        self.writers.peer.folder.append(&path, &line);
        commit_and_push(&self.writers.peer);
    }

    /// Afterwards they are there, and up to date.
    pub fn bring_readers(&mut self) {
        self.readers.get_or_insert_with(|| Twins::join(&self.servers, "ben")).catch_up();
    }
}
