//! What can go wrong with DynamoDB.

use ws_daemon::storage::database::{Order, Write};
use ws_tests::harness::DynamoFault::*;
use ws_tests::harness::*;

use super::{add_project, assert_unavailable, keys, put, refusal, swap};

#[tokio::test(flavor = "multi_thread")]
async fn throttling_conflicts_and_partial_answers_change_no_result() {
    let Some(dynamodb) = DynamoDb::start() else { return };
    dynamodb.inject(&[Throttle, Throttle, Cancel("TransactionConflict"), LostReply]);
    let records = dynamodb.connect().await.unwrap();
    let (database, next) = (&*records.0, |faults: &[_]| assert_eq!(dynamodb.inject(faults), [], "all have hit"));
    let names = Vec::from_iter(('a'..='l').map(String::from));
    let add_all = async || database.transact(names.iter().map(|key| put("p", key, 0).if_absent()).collect()).await;

    next(&[Throttle, Cancel("TransactionConflict"), Cancel("ThrottlingError"), LostReply, Throttle]);
    assert!(add_all().await.unwrap(), "it knows its own write");
    next(&[Cancel("TransactionConflict"), Throttle]);
    assert!(!add_all().await.unwrap());
    next(&[Cancel("TransactionConflict")]);
    assert_eq!(database.get("p", &names[..3]).await.unwrap().len(), 3);
    next(&[UnprocessedKeys, Throttle, UnprocessedKeys]);
    assert_eq!(database.get("p", &names).await.unwrap().len(), names.len());
    next(&[ShortPage, ShortPage, Throttle]);
    assert_eq!(keys(database, "p").await, names);
    next(&[ShortPage]);
    let page = database.scan("p", Some("e"), Order::Descending, 3).await.unwrap();
    assert_eq!(page.into_iter().map(|item| item.key).collect::<String>(), "dcb");

    add_project(&records, "demo").await;
    for number in 1..=3 {
        assert!(swap(&records, "demo", number, String::new()).await.unwrap());
    }
    for after in [0, 2] {
        next(&[LateItem]);
        let changes = records.changes_after("demo", after, 3).await.unwrap();
        assert!(changes.iter().map(|change| change.number).eq(after + 1..=3));
    }

    next(&[LostOutcome]);
    assert_unavailable(database.transact(vec![put("q", "made", 0).if_absent()]).await);
    next(&[Cancel("ValidationError")]);
    assert_unavailable(database.transact(vec![put("q", "refused", 0)]).await);
    next(&[Throttle; 500]);
    assert_unavailable(database.transact(vec![put("q", "throttled", 0)]).await);
    assert!(dynamodb.inject(&[]).len() > 400, "it pauses between attempts");
    assert_eq!(keys(database, "q").await, ["made"]);

    assert!(database.transact(vec![Write::put("format", "format", &2).unwrap()]).await.unwrap());
    // S3 may be elsewhere.
    let world = dynamodb.world().with("AWS_ENDPOINT_URL", &format!("http://{}", World::stopped().address));
    let serve = || world.wsd(&["serve"]);
    refusal(&mut serve()).fails(1, &["dynamodb://test has format 2", "upgrade wsd"]);
    refusal(serve().env("WSD_DATABASE", "dynamodb://a/b")).fails(1, &["name of a DynamoDB table"]);
    refusal(serve().env_remove("AWS_REGION")).fails(1, &["set AWS_REGION"]);
    refusal(serve().env("AWS_ENDPOINT_URL_DYNAMODB", "nonsense")).fails(1, &["endpoint is malformed"]);
}
