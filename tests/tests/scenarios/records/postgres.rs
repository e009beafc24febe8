//! What can go wrong with Postgres.

use std::sync::atomic::Ordering::SeqCst;

use ws_daemon::storage::database::Records;
use ws_tests::harness::*;

use super::{assert_unavailable, keys, put, refusal};

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_loses_nothing_and_a_doubt_is_an_error() {
    let Some(postgres) = Postgres::start() else { return };
    let Records(database) = Records::connect(&postgres.url()).await.unwrap();
    let add = async |key| database.transact(vec![put("p", key, 0).if_absent()]).await;
    assert!(add("a").await.unwrap());
    postgres.restart();
    assert!(add("b").await.unwrap(), "the first call after a restart works");
    postgres.kill();
    assert_unavailable(add("never").await);
    assert_unavailable(database.get("p", &["a".into()]).await);
    postgres.restart();
    assert_eq!(keys(&*database, "p").await, ["a", "b"]);

    // A commit can fail after the function has returned true.
    let refuse = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON ws_items INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.key = 'refused') EXECUTE FUNCTION refuse()";
    postgres.sql(refuse).ok();
    assert_unavailable(add("refused").await);

    let relay = Relay::to(postgres.address);
    let url = postgres.url().replace(&postgres.address.to_string(), relay.url.trim_start_matches("http://"));
    let Records(relayed) = Records::connect(&url).await.unwrap();
    assert!(relayed.transact(vec![put("p", "c", 0)]).await.unwrap());
    relay.faults.drops_answers.store(true, SeqCst);
    assert_unavailable(relayed.transact(vec![put("q", "unanswered", 0).if_absent()]).await);
    relay.faults.drops_answers.store(false, SeqCst);
    assert_eq!(keys(&*relayed, "p").await, ["a", "b", "c"]);
}

#[test]
fn a_database_that_cannot_be_used_is_refused_by_name_and_the_password_is_never_shown() {
    let Some(postgres) = Postgres::start() else { return };
    let (world, url, address) = (World::stopped().with("WSD_LOG", "trace"), postgres.url(), postgres.address);
    let refused = |url: &str, words: &[&str]| {
        let ran = refusal(world.wsd(&["serve"]).env("WSD_DATABASE", url));
        ran.fails(1, words);
        assert!(!ran.err.contains(Postgres::PASSWORD) && !ran.err.contains("s3cret"), "{}", ran.err);
    };
    refused(&url.replace(Postgres::PASSWORD, "s3cret"), &[&format!("{address}/postgres"), "authentication failed"]);
    refused(&format!("{url}x"), &["\"postgresx\" does not exist"]);
    refused(&format!("{url}?sslmode=require"), &["TLS"]);
    refused(&format!("{url}?sslpassword=s3cret"), &["parameter", "sslmode"]);
    for separator in ['/', '?', '#'] {
        refused(
            &format!("postgres://{address}{separator}s3cret@{address}/postgres"),
            &["malformed", "percent-encoded"],
        );
    }
    refused(&format!("mysql://test:s3cret@{address}/db"), &["sqlite:PATH", "postgres://"]);
    refused(&format!("{url}?options=-c%20default_transaction_isolation%3Dserializable"), &["needs 'read committed'"]);
    postgres.sql("CREATE DATABASE postgres_latin ENCODING LATIN1 TEMPLATE template0").ok();
    refused(&format!("{url}_latin"), &["LATIN1", "UTF8"]);

    postgres.sql("CREATE ROLE plain LOGIN PASSWORD 's3cret'").ok();
    let plain = format!("postgresql://plain:s3cret@{address}/postgres");
    refused(&plain, &["permission denied", "may create tables"]);
    world.start_server_as(world.wsd(&["serve"]).env("WSD_DATABASE", &url));
    world.kill_server();
    postgres.sql("GRANT SELECT ON ws_format TO plain; GRANT SELECT, INSERT, UPDATE, DELETE ON ws_items TO plain").ok();
    world.start_server_as(world.wsd(&["serve"]).env("WSD_DATABASE", &plain));
    world.ctl(&["project", "create", "demo"]).ok();

    postgres.sql("UPDATE ws_format SET version = 2").ok();
    postgres.kill();
    let ran = world.ctl(&["project", "list"]);
    assert!(ran.code != 0 && ran.err.contains("database is unavailable"), "{ran:?}");
    world.kill_server();
    let log = std::fs::read_to_string(world.path("wsd.log")).unwrap();
    assert!(log.contains("Connection refused") && !log.contains("s3cret") && !log.contains(Postgres::PASSWORD));
    refused(&url, &["Connection refused"]);
    postgres.restart();
    refused(&url, &["has format 2", "upgrade wsd"]);
}
