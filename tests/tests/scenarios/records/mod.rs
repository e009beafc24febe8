//! The server's records, on each database.

mod conformance;
mod dynamodb;
mod pooler;
mod postgres;
mod postgres_tls;
mod programs;

use ws_daemon::storage::database::{Database, HeadMove, Order, Records, Write};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Change, Head, Project};
use ws_tests::harness::{Daemon, Ran};

fn put(partition: &str, key: &str, value: u64) -> Write {
    Write::put(partition, key, &value).unwrap()
}

async fn keys(database: &dyn Database, partition: &str) -> Vec<String> {
    database.scan(partition, None, Order::Ascending, 1000).await.unwrap().into_iter().map(|item| item.key).collect()
}

async fn add_project(records: &Records, id: &str) {
    let project = Project { id: id.into(), name: id.into(), ..Project::default() };
    assert!(records.add_project(&project, &Default::default()).await.unwrap());
}

/// Tries to make change `number`, which adds one byte.
async fn swap(records: &Records, id: &str, number: u64, commit: String) -> anyhow::Result<bool> {
    let base = records.project(id).await?;
    let head = Head { change: number, commit: commit.clone(), ..Head::default() };
    let change = Change { number, commit, ..Change::default() };
    let moved = HeadMove {
        head: &head,
        change: &change,
        added_bytes: 1,
        rewrite: None,
        visits: false,
        brings_content: false,
        along: Vec::new(),
    };
    Ok(base.head.change + 1 == number && records.move_head(&base, moved).await?)
}

#[track_caller]
fn assert_unavailable<T: std::fmt::Debug>(result: anyhow::Result<T>) {
    let problem: Problem = result.unwrap_err().downcast().unwrap();
    assert_eq!((problem.code, &*problem.message), (Code::Unavailable, "the server's database is unavailable"));
}

/// Of a server that should not start. If it does, the test fails and does not hang.
fn refusal(command: &mut std::process::Command) -> Ran {
    let log = tempfile::NamedTempFile::new().unwrap();
    let code = Daemon::start(command, log.path()).exit_code();
    Ran { code, out: String::new(), err: std::fs::read_to_string(log.path()).unwrap() }
}
