//! What every database back end must do.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use futures_util::future::join_all;
use tempfile::TempDir;
use ws_daemon::store::{Order, Records, Swap, Write};
use ws_shared::proto::{Change, Head, Project};

async fn back_ends() -> (TempDir, Vec<Records>) {
    let scratch = tempfile::tempdir().unwrap();
    let sqlite = Records::connect(&format!("sqlite:{}", scratch.path().join("db").display())).await.unwrap();
    (scratch, vec![sqlite])
}

#[tokio::test(flavor = "multi_thread")]
async fn each_swap_has_one_winner_and_the_outbox_has_no_gaps() {
    let (_scratch, all) = back_ends().await;
    for records in all {
        records
            .add_project(&Project { id: "p".into(), name: "demo".into(), ..Project::default() }, &Default::default())
            .await
            .unwrap();
        for number in 1..=30 {
            let base = records.project("p").await.unwrap();
            let swap = |writer: u32| {
                let (records, base, commit) = (records.clone(), base.clone(), writer.to_string());
                let head = Head { change: number, commit: commit.clone(), ..Head::default() };
                let change = Change { number, commit, ..Change::default() };
                tokio::spawn(async move {
                    records
                        .swap_head(
                            &base,
                            Swap {
                                head: &head,
                                change: &change,
                                added_bytes: 0,
                                rewrite: None,
                                visits: false,
                                brings_content: false,
                            },
                        )
                        .await
                        .unwrap()
                })
            };
            let outcomes = join_all((0..8).map(swap)).await;
            assert_eq!(outcomes.into_iter().filter(|won| *won.as_ref().unwrap()).count(), 1);
            let (head, change) = (records.project("p").await.unwrap().head, records.change("p", number).await.unwrap());
            assert_eq!(head.commit, change.unwrap().commit);
        }
        let numbers: Vec<_> = records.changes_after("p", 0, 30).await.unwrap().iter().map(|one| one.number).collect();
        assert_eq!(numbers, Vec::from_iter(1..=30));
    }
}

#[tokio::test]
async fn a_transaction_is_whole_or_absent_and_scans_page_in_order() {
    let (_scratch, all) = back_ends().await;
    for Records(database) in all {
        let put = |partition, key| Write::put(partition, key, &0).unwrap();
        assert!(database.transact(vec![put("a", "2"), put("a", "1"), put("a", "3"), put("b", "4")]).await.unwrap());
        assert!(!database.transact(vec![put("a", "0"), put("a", "1").if_absent()]).await.unwrap());
        for (after, order, limit, expected) in [
            (None, Order::Ascending, 9, "123"),
            (Some("1"), Order::Ascending, 1, "2"),
            (None, Order::Descending, 2, "32"),
            (Some("2"), Order::Descending, 9, "1"),
        ] {
            let items = database.scan("a", after, order, limit).await.unwrap();
            assert_eq!(items.into_iter().map(|item| item.key).collect::<String>(), expected);
        }
    }
}
