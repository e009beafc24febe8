//! What every database must do.

use futures_util::future::join_all;
use ws_daemon::storage::database::limits::MAX_VALUE_BYTES;
use ws_daemon::storage::database::{Order, Records, StoredToken, Write};
use ws_shared::proto::{Change, Grant, Token};
use ws_tests::harness::*;

use super::{add_project, keys, put, swap};

const WRITERS: usize = 6;

#[tokio::test(flavor = "multi_thread")]
async fn sqlite_conforms() {
    let scratch = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", scratch.path().join("db").display());
    // Its file is made by one process.
    Records::connect(&url).await.unwrap();
    conforms(async || Records::connect(&url).await.unwrap(), 50).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn postgres_conforms() {
    let Some(postgres) = Postgres::start() else { return };
    conforms(async || Records::connect(&postgres.url()).await.unwrap(), 150).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn dynamodb_conforms() {
    let Some(dynamodb) = DynamoDb::start() else { return };
    conforms(async || dynamodb.connect().await.unwrap(), 10).await;
}

/// Each writer has connections of its own, and all set the database up at once.
async fn conforms(connect: impl AsyncFn() -> Records, rounds: u64) {
    let all = join_all((0..WRITERS).map(|_| connect())).await;
    a_transaction_is_whole_or_absent(&all[0]).await;
    keys_sort_by_their_bytes_and_pages_join(&all[0]).await;
    a_key_that_cannot_be_stored_is_not_found(&all[0]).await;
    each_swap_has_one_winner_and_readers_see_no_gap(&all, rounds).await;
    of_two_that_guard_against_each_other_one_wins(&all, rounds).await;
    writes_in_any_order_all_succeed(&all, rounds / 5).await;
    the_largest_records_fit_in_bulk(&all[0]).await;
}

fn expecting(write: Write, value: u64) -> Write {
    Write { expected: Some(Some(value.to_string())), ..write }
}

async fn a_transaction_is_whole_or_absent(Records(database): &Records) {
    assert!(database.transact(vec![put("whole", "a", 1), put("whole", "b", 2)]).await.unwrap());
    for (last, holds) in [
        (put("whole", "a", 9).if_absent(), false),
        (expecting(put("whole", "a", 9), 2), false),
        (expecting(put("whole", "c", 9), 1), false),
        (expecting(put("whole", "b", 1), 1), false),
        (expecting(Write::delete("whole", "a"), 2), false),
        (Write::delete("whole", "a").if_absent(), false),
        (Write::delete("whole", "c").if_absent(), true),
        (Write::delete("whole", "c"), true),
        (expecting(put("whole", "b", 2), 2), true),
        (expecting(Write::delete("whole", "a"), 1), true),
    ] {
        assert_eq!(database.transact(vec![put("first", "x", 0), last.clone()]).await.unwrap(), holds, "{last:?}");
        assert_eq!(keys(&**database, "first").await.len(), usize::from(holds), "{last:?}");
        assert!(database.transact(vec![Write::delete("first", "x")]).await.unwrap());
    }
    let left = database.get("whole", &["a", "b", "c", "b"].map(String::from)).await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|item| (&*item.key, &*item.value))), [("b", "2")]);
    assert!(database.transact(Vec::new()).await.unwrap());
}

async fn keys_sort_by_their_bytes_and_pages_join(Records(database): &Records) {
    let odd = ["B", "a", "a b", "a-b", "a.b", "ab", "A_", "é", "z", "\u{ff5e}", "😀", "'\"\\{,}", "NULL", "a\u{1}"];
    let mut all: Vec<_> = (0..110).map(|number| number.to_string()).chain(odd.map(String::from)).collect();
    all.push("k".repeat(1024));
    for some in all.chunks(100) {
        assert!(database.transact(some.iter().map(|key| put("order", key, 0)).collect()).await.unwrap());
    }
    assert!(database.transact(vec![put("orde", "r", 0), put("order/", "0", 0)]).await.unwrap());
    all.sort();
    let mut found = Vec::from_iter(database.get("order", &all).await.unwrap().into_iter().map(|item| item.key));
    found.sort();
    assert_eq!(found, all);
    for order in [Order::Ascending, Order::Descending] {
        let mut seen = Vec::<String>::new();
        for expected in all.chunks(50).chain([&[][..]]) {
            let page = database.scan("order", seen.last().map(String::as_str), order, 50).await.unwrap();
            seen.extend(page.into_iter().map(|item| item.key));
            assert!(seen.ends_with(expected), "{order:?}: {seen:?}");
        }
        assert_eq!(seen, all);
        all.reverse();
    }
    assert_eq!(database.scan("order", None, Order::Ascending, 0).await.unwrap(), []);
}

async fn a_key_that_cannot_be_stored_is_not_found(Records(database): &Records) {
    let stored = ["a".to_owned(), "k".repeat(1024), "z".into()];
    assert!(database.transact(stored.iter().map(|key| put("odd", key, 0)).collect()).await.unwrap());
    for odd in [String::new(), "a\0".into(), "a\0b".into(), "k".repeat(1025), "€".repeat(4000)] {
        assert_eq!(database.get("odd", std::slice::from_ref(&odd)).await.unwrap(), []);
        assert_eq!(database.get("odd", &[odd.clone(), "z".into()]).await.unwrap().len(), 1);
        assert_eq!(database.get(&odd, &stored).await.unwrap(), []);
        assert_eq!(database.scan(&odd, None, Order::Ascending, 1).await.unwrap(), []);
        let next = async |order| database.scan("odd", Some(&odd), order, 1).await.unwrap().pop().map(|item| item.key);
        assert_eq!(next(Order::Ascending).await.as_ref(), stored.iter().find(|key| **key > odd));
        assert_eq!(next(Order::Descending).await.as_ref(), stored.iter().rfind(|key| **key < odd));
    }
}

async fn each_swap_has_one_winner_and_readers_see_no_gap(all: &[Records], rounds: u64) {
    add_project(&all[0], "p").await;
    let reader = all[0].clone();
    let reader = tokio::spawn(async move {
        let mut commits = Vec::new();
        while (commits.len() as u64) < rounds {
            let (record, seen) = (reader.project("p").await.unwrap(), commits.len() as u64);
            assert_eq!(record.git_bytes.value, record.head.change);
            let changes = reader.changes_after("p", seen, record.head.change).await.unwrap();
            assert!(changes.iter().map(|change| change.number).eq(seen + 1..=record.head.change));
            commits.extend(changes.into_iter().map(|change| change.commit));
            assert_eq!(commits.last().map_or("", String::as_str), record.head.commit);
        }
        commits
    });
    let mut winners = Vec::new();
    for number in 1..=rounds {
        let attempt = |(writer, records): (usize, Records)| {
            tokio::spawn(
                async move { swap(&records, "p", number, writer.to_string()).await.unwrap().then_some(writer) },
            )
        };
        let outcomes = join_all(all.iter().cloned().enumerate().map(attempt)).await;
        winners.extend(outcomes.into_iter().filter_map(Result::unwrap).map(|writer| writer.to_string()));
        assert_eq!(winners.len() as u64, number);
    }
    assert_eq!(reader.await.unwrap(), winners);
}

/// No row is written by both, so only a lock on what is merely checked keeps them apart.
async fn of_two_that_guard_against_each_other_one_wins(all: &[Records], rounds: u64) {
    for round in 0..rounds {
        let key = round.to_string();
        let adds = |own, other| vec![Write::delete(other, &key).if_absent(), put(own, &key, 0)];
        let changes = |own, other| vec![expecting(put(other, &key, 0), 0), put(own, &key, 1)];
        let race = async |left, right| {
            let (left, right) = tokio::join!(all[0].0.transact(left), all[1].0.transact(right));
            assert_ne!(left.unwrap(), right.unwrap(), "round {round}");
        };
        race(adds("left", "right"), adds("right", "left")).await;
        assert!(all[0].0.transact(vec![put("left", &key, 0), put("right", &key, 0)]).await.unwrap());
        race(changes("left", "right"), changes("right", "left")).await;
    }
}

async fn writes_in_any_order_all_succeed(all: &[Records], rounds: u64) {
    for _ in 0..rounds {
        let attempts = all.iter().zip(0..).map(|(records, writer)| {
            let mut writes: Vec<_> = (0..8).map(|key| put("shuffled", &key.to_string(), writer)).collect();
            fastrand::shuffle(&mut writes);
            records.0.transact(writes)
        });
        assert!(join_all(attempts).await.into_iter().all(Result::unwrap));
        let items = all[0].0.scan("shuffled", None, Order::Ascending, 9).await.unwrap();
        assert!(items.len() == 8 && items.iter().all(|item| item.value == items[0].value), "{items:?}");
    }
}

async fn the_largest_records_fit_in_bulk(records: &Records) {
    let grant = Grant { project: "p".repeat(100), role: "write".into(), project_id: "0".repeat(24) };
    let token = Token { id: "id".into(), grants: vec![grant; 1000], ..Token::default() };
    records.add_token(&StoredToken { token: token.clone(), hash: String::new() }).await.unwrap();
    assert!(records.token("id").await.unwrap().unwrap().token == token);

    // As a fork does: more than one transaction or one page holds, in bytes and in number.
    let message = |number| "m".repeat(if number > 110 { MAX_VALUE_BYTES - 300 } else { 1 });
    let changes =
        Vec::from_iter((1..=122).map(|number| Change { number, message: message(number), ..Change::default() }));
    records.add_changes("fork", &[&changes[..1], &changes].concat()).await.unwrap();
    assert!(records.changes_after("fork", 0, 122).await.unwrap() == changes);
}
