//! The blob stores: one suite for all of them, then sidecars and git-lfs on S3.

use std::io::Cursor;

use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use ws_daemon::storage::blobs::{Blobs, DiskBlobs, S3Blobs, holds, new_key, pieces_of, read_start};
use ws_shared::lfs::pointer::Pointer;
use ws_tests::harness::*;

use crate::chunks::with_insertion;
use crate::stock_git::assert_clean_clone;

async fn conform(blobs: &dyn Blobs) {
    let keys = async |project| {
        let mut keys: Vec<_> =
            blobs.list(project).await.unwrap().into_iter().map(|blob| (blob.key, blob.size)).collect();
        keys.sort();
        keys
    };
    for content in [Vec::new(), noise(1, 100), noise(2, 12 << 20)] {
        let pointer = Pointer::of_bytes(&content);
        let [key, copy, other] = ["p", "p2", "p"].map(|project| new_key(project, pointer.oid).unwrap());
        let write =
            async |bytes: Vec<u8>| blobs.write(&key, pointer.into(), pieces_of(Cursor::new(bytes))).await.unwrap();
        assert!(!write(noise(3, content.len().max(1))).await && !write([&content[..], b"more"].concat()).await);
        assert!(keys("p").await.is_empty() && blobs.read(&key, 0..1).await.unwrap().is_none());

        assert!(write(content.clone()).await && holds(blobs, &key, pointer).await.unwrap());
        if let Some(middle) = content.get(10..60) {
            let pieces: Vec<_> = blobs.read(&key, 10..60).await.unwrap().unwrap().try_collect().await.unwrap();
            assert_eq!(pieces.concat(), middle);
        }
        blobs.copy(&key, &copy).await.unwrap();
        assert_eq!(keys("p").await, [(key.clone(), pointer.size)]);
        blobs.delete(vec![key, other]).await.unwrap();
        assert!(keys("p").await.is_empty() && holds(blobs, &copy, pointer).await.unwrap());
        blobs.delete_project("p2").await.unwrap();
        assert!(keys("p2").await.is_empty());
    }
}

fn wrong_bytes_never_become_readable(world: &World) {
    let (client, right, wrong) = (LfsClient::new(world, "demo"), noise(1, 1000), noise(2, 1000));
    let upload = |actions: &serde_json::Value, bytes: &[u8]| {
        [Some(client.put(&actions["upload"], bytes)), actions.get("verify").map(|link| client.verify(link))]
            .into_iter()
            .flatten()
            .all(|status| status == 200)
    };
    let [first, second] = [(); 2].map(|()| client.batch("upload", &right)["actions"].take());
    assert!(!upload(&first, &wrong) && !upload(&first, &right[..999]));
    assert_eq!(client.batch("download", &right)["error"]["code"], 404);
    assert!(upload(&first, &right));
    // Links outlive the upload that they were for.
    [first, second].iter().for_each(|actions| _ = upload(actions, &wrong));
    assert!(client.get(&client.batch("download", &right)["actions"]["download"]) == (200, right));
}

#[test]
fn the_disk_conforms() {
    let folder = tempfile::tempdir().unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(conform(&DiskBlobs::open(folder.path().into(), "test").unwrap()));
    wrong_bytes_never_become_readable(&World::start());
}

fn everything_works_on(kind: S3Kind) {
    let Some(s3) = S3::start(kind).filter(|_| has_git_lfs()) else { return };
    let settings = AmazonS3Builder::new()
        .with_endpoint(s3.endpoint())
        .with_access_key_id(s3::KEY)
        .with_secret_access_key(s3::SECRET);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let store = runtime.block_on(S3Blobs::open("test/some/prefix", settings, None)).unwrap();
    runtime.block_on(conform(&store));

    let public = Relay::to(s3.address);
    let world = s3.world().with("WSD_BLOBS_PUBLIC_ENDPOINT", &public.url).started();
    assert_eq!(
        std::fs::read_to_string(world.path("wsd.log")).unwrap().contains("verifies each upload"),
        kind == S3Kind::SeaweedFs
    );
    wrong_bytes_never_become_readable(&world);

    let (to_server, size) = (Relay::to(world.address), 20 << 20);
    let [ana, ben] = ["ana", "ben"].map(|user| world.member(user).with("WS_SERVER", &to_server.url).attached());
    ana.write("a b.bin", noise(3, size));
    [&ana, &ben].into_iter().for_each(Member::sync);
    ben.ctl(&["hydrate", "."]).ok();
    assert!(ben.bytes("a b.bin") == noise(3, size));
    let (direct, through_wsd) = (public.bytes(), to_server.bytes());
    assert!(direct.0.min(direct.1) > size as u64 && through_wsd.0.max(through_wsd.1) < 1 << 20);

    ana.save("a b.bin", with_insertion(&noise(3, size), 1000));
    ben.wait_for("a b.bin", ana.bytes("a b.bin"));
    let (up, down) = public.bytes();
    assert!(up - direct.0 < 1 << 19 && down - direct.1 < 1 << 19, "{direct:?} became {up}, {down}");

    // A pack that is cut short in the store spoils no later version.
    let id = world.show()["id"].as_str().unwrap().to_owned();
    let pack = runtime.block_on(store.list(&id)).unwrap().into_iter().max_by_key(|blob| blob.size).unwrap();
    let start = runtime.block_on(read_start(&store, &pack.key, 1 << 16)).unwrap().unwrap();
    let rewrite = store.write(&pack.key, Pointer::of_bytes(&start).into(), pieces_of(Cursor::new(start)));
    assert!(runtime.block_on(rewrite).unwrap());
    assert!(world.wsd(&["check", "--quick"]).run().out.contains("is cut short"));
    ana.save("a b.bin", with_insertion(&noise(3, size), 2000));
    ben.wait_for("a b.bin", ana.bytes("a b.bin"));
    world.ctl(&["project", "compact", "demo", "--all"]).ok();
    world.operate(&["check"]);
    world.ctl(&["project", "fork", "demo", "trial"]).ok();
    world.operate(&["backup", "early"]);

    let cat = assert_clean_clone(&world, &ana);
    cat.commit("a b.bin", noise(4, 2 << 20));
    cat.git(&["push"]).ok();
    ben.wait_for("a b.bin", noise(4, 2 << 20));

    let sizes = || runtime.block_on(store.list(&id)).unwrap().iter().map(|blob| blob.size).collect::<Vec<_>>();
    world.ctl(&["project", "compact", "demo", "--all"]).ok();
    assert_eq!(sizes(), [2 << 20]);
    world.operate(&["check"]);
    world.operate(&["backup", "backup"]);
    world.command(program("wsd")).args(["check", "--data", "backup"]).run().ok();
    world.ctl(&["project", "delete", "demo"]).ok();
    wait_until("the bucket is empty", || sizes().is_empty());

    s3.world()
        .with("WSD_BLOBS", "s3://test/x")
        .with("AWS_SECRET_ACCESS_KEY", "wrong")
        .wsd(&["serve"])
        .run()
        .fails(1, &["cannot use s3://test/x", "403", "credentials"]);
    s3.world()
        .wsd(&["serve"])
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY")
        .run()
        .fails(1, &["no credentials"]);
}

#[test]
fn everything_works_on_minio() {
    everything_works_on(S3Kind::Minio);
}

#[test]
fn everything_works_on_seaweedfs_which_ignores_checksums() {
    everything_works_on(S3Kind::SeaweedFs);
}
