//! The real programs, in a temporary folder and on a loopback address of their own.

mod authority;
mod browser;
mod build;
mod client;
mod clone;
pub mod documents;
mod dynamodb;
mod files;
pub mod fleet;
mod http;
pub mod kubernetes;
mod lfs_client;
mod member;
pub mod model;
mod namespace;
mod nginx;
mod peers;
mod pgbouncer;
mod postgres;
mod process;
mod python;
mod relay;
pub mod s3;
mod stall;
mod syncthing;
mod visitor;
mod world;

use std::time::{Duration, Instant};

pub use authority::Authority;
pub use browser::{Browser, ENTER, SELECT_ALL, TO_THE_END};
pub use build::{Build, releases};
pub use client::Client;
pub use clone::{GitUser, has_git_lfs};
pub use dynamodb::{DynamoDb, DynamoFault};
pub use files::{Tree, copy_tree, disk_use, noise, table_of, tree, update_row, write_database};
pub use fleet::Fleet;
pub use http::{http_get, http_send, metric_in, metric_sum};
pub use lfs_client::LfsClient;
pub use member::Member;
pub use namespace::{fill_disk, in_own_namespace, mount_tmpfs};
pub use nginx::Nginx;
pub use peers::{GitDaemon, Gitea};
pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;
pub use process::{Daemon, Ran, Run, peak_memory, program, remove_server_folder, signal, use_programs_in};
pub use python::{python_tools, static_programs, with_client};
pub use relay::Relay;
pub use s3::{S3, S3Kind};
pub use stall::{Stall, can_stall};
pub use syncthing::Syncthing;
pub use visitor::{Reply, Visitor};
pub use world::{World, free_address};

const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// For a test that this machine cannot run. Returns whether it can; in CI it must.
pub fn needs(is_there: bool, what: &str) -> bool {
    use std::io::Write;
    assert!(is_there || std::env::var("CI").as_deref() != Ok("true"), "this test needs {what}");
    if !is_there {
        // Written directly, as the test runner hides what a passing test prints.
        writeln!(std::io::stderr(), "SKIPPED {}: it needs {what}", std::thread::current().name().unwrap_or("a test"))
            .ok();
    }
    is_there
}

pub fn has_tool(name: &str) -> bool {
    needs(find_tool(name).is_some(), name)
}

fn find_tool(name: &str) -> Option<std::path::PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|program| program.is_file())
}

/// The folder of public test files that sits beside the checkout, if it is there.
pub fn sample_documents() -> Option<std::path::PathBuf> {
    let beside = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/documents");
    Some(std::env::var_os("WS_TEST_DOCUMENTS").map_or(beside, Into::into)).filter(|folder| folder.is_dir())
}

/// The items of a JSON array; none if it is absent.
pub fn items(array: &serde_json::Value) -> &[serde_json::Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// "PREFIX 0", "PREFIX 1", and so on, a line each.
pub fn numbered_lines(prefix: &str, count: usize) -> String {
    (0..count).map(|number| format!("{prefix} {number}\n")).collect()
}

/// Of a JSON array of changes.
#[track_caller]
pub fn numbers(changes: Ran) -> Vec<u64> {
    changes.json().as_array().unwrap().iter().map(|change| change["change"].as_u64().unwrap()).collect()
}

/// Saves everyone's work, and lands it everywhere.
#[track_caller]
pub fn converge(members: &[&Member]) {
    members.iter().chain(members).for_each(|member| member.sync());
    let tree = members[0].tree();
    assert!(
        members.iter().all(|member| member.tree() == tree),
        "{:?}",
        members.iter().map(|one| one.names()).collect::<Vec<_>>()
    );
}
