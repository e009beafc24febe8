//! What becomes of stored chunks: damage, collection, purge, forks, backups and limits.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use ws_tests::harness::*;

use crate::chunks::{Pair, stored, with_insertion};

const MB: usize = 1_000_000;

type Harm = fn(&mut Vec<u8>);

/// The files of one kind in the blob store, the largest first.
fn blobs(world: &World, kind: &str) -> Vec<PathBuf> {
    let found = world
        .command("find")
        .arg(world.data().join("blobs"))
        .args(["-type", "f", "-path", &format!("*/{kind}/*")])
        .run();
    let mut files: Vec<_> = found.ok().lines().map(PathBuf::from).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.metadata().unwrap().len()));
    files
}

#[track_caller]
fn assert_counted(world: &World) {
    let on_disk: u64 =
        ["packs", "lists"].iter().flat_map(|kind| blobs(world, kind)).map(|it| it.metadata().unwrap().len()).sum();
    assert!((on_disk..on_disk + 50_000).contains(&stored(world)), "{on_disk} on disk, and {} counted", stored(world));
}

fn has_bytes(world: &World, bytes: &[u8]) -> bool {
    blobs(world, "packs").iter().any(|pack| fs::read(pack).unwrap().windows(bytes.len()).any(|window| window == bytes))
}

#[test]
fn damage_is_named_never_reaches_a_folder_and_is_mended_by_the_next_honest_upload() {
    let harms: [(&str, Option<Harm>, &str); 6] = [
        ("packs", Some(|bytes| bytes[3 * MB] ^= 1), "has a wrong chunk"),
        ("packs", Some(|bytes| bytes.truncate(3 * MB)), "is cut short"),
        ("packs", Some(|bytes| bytes[20] ^= 1), "has a wrong index"),
        ("packs", None, "is missing"),
        ("lists", Some(|bytes| bytes[45] ^= 1), "list of chunks is missing or damaged"),
        ("lists", None, "is missing"),
    ];
    std::thread::scope(|scope| harms.into_iter().for_each(|harm| _ = scope.spawn(move || suffer(harm))));
}

fn suffer((kind, harm, words): (&str, Option<Harm>, &str)) {
    let (world, content) = (World::start(), noise(1, 5 * MB));
    let (ana, ben) = world.pair(&[("model.bin", &content)]);
    let file = &blobs(&world, kind)[0];
    let mut bytes = fs::read(file).unwrap();
    fs::remove_file(file).unwrap();
    if let Some(harm) = harm {
        harm(&mut bytes);
        fs::write(file, bytes).unwrap();
    }
    let check = world.wsd(&["check"]).run();
    assert!(check.code == 1 && check.out.contains("model.bin") && check.out.contains(words), "{words}: {}", check.out);
    let hydrate = ben.ctl(&["hydrate", "model.bin"]);
    assert!(hydrate.code != 0 && hydrate.err.contains("model.bin") && ben.is_pointer("model.bin"), "{}", hydrate.err);
    assert_ne!(ben.ctl(&["show", "model.bin"]).code, 0);

    ana.save("edited.bin", with_insertion(&content, 100));
    ana.save("again.bin", &content);
    ben.sync();
    ben.ctl(&["hydrate", "."]).ok();
    assert!(ben.tree() == ana.tree());
    world.operate(&["gc"]);
    world.operate(&["check"]);
    assert_counted(&world);
}

#[test]
fn a_writer_cannot_pass_off_other_bytes_as_a_chunk_or_as_a_content() {
    use ws_shared::chunks::cut::{Cutter, average_for};
    use ws_shared::chunks::pack::{Entry, encode_index};
    use ws_shared::chunks::protocol::{List, Offer, Run, Verdict, Welcome, step};
    use ws_shared::chunks::{Address, Chunk, PackId};

    let (world, honest) = (World::start(), noise(1, 5 * MB));
    let client = LfsClient::new(&world, "demo");
    let link = client.batch_for_chunks("upload", &honest)["actions"]["ws-chunks"].take();
    let chunks = |content: &[u8]| -> Vec<Chunk> { Cutter::new(content, average_for(0)).map(Result::unwrap).collect() };
    let finish = |claimed: &[Chunk], bytes: &[u8]| -> Verdict {
        let index: Vec<_> = claimed.iter().map(|&chunk| Entry { chunk, stored: chunk.size }).collect();
        let pack = [&encode_index(&index), bytes].concat();
        let welcome: Welcome =
            client.step(&link, step::OFFER, Offer { size: pack.len() as u64, place: Some(0), ..Offer::default() });
        assert_eq!(client.put(&serde_json::json!(welcome.upload), &pack), 200);
        assert_eq!(client.put(&serde_json::json!(welcome.upload), &vec![0; pack.len()]), 422);
        let addresses = (0..index.len() as u32).map(|number| Some(Address { pack: PackId(welcome.pack), number }));
        client.step(&link, step::FINISH, List { runs: Run::all_of(addresses) })
    };
    let other = noise(2, 5 * MB);
    assert_eq!(finish(&chunks(&other), &other), Verdict { is_stored: false, unusable: None });
    assert!(matches!(finish(&chunks(&honest), &other), Verdict { is_stored: false, unusable: Some(_) }));
    assert_eq!(client.batch("download", &honest)["error"]["code"], 404);

    let (_ana, ben) = world.pair(&[("model.bin", &honest)]);
    assert!(!finish(&chunks(&honest), &other).is_stored);
    ben.ctl(&["hydrate", "model.bin"]).ok();
    assert!(ben.bytes("model.bin") == honest);
    world.operate(&["check"]);
}

#[test]
fn collection_and_purge_free_chunks_inside_a_pack_that_lives_on() {
    let (world, [kept, replaced, secret]) = (World::start(), [1, 2, 3].map(|seed| noise(seed, 5 * MB)));
    let pair @ Pair { ana, .. } = &Pair::of(&world);
    ana.save("leak.bin", [&kept[..], &secret, &replaced].concat());
    ana.save("leak.bin", [&kept[..], &secret].concat());
    ana.save("public.bin", &kept);
    let sample = |content: &[u8]| content[2 * MB..][..32].to_vec();
    assert!(blobs(&world, "packs")[0].metadata().unwrap().len() > 15 * MB as u64);
    world.operate(&["gc"]);
    assert!(has_bytes(&world, &sample(&replaced)), "history has it");
    let usage = || ana.ctl(&["usage", "--json"]).json();
    let megabytes = |report: Value| {
        ["bytes", "stored_bytes", "history_bytes"].map(|it| report[it].as_f64().unwrap() / 1e6).map(f64::round)
    };
    assert_eq!(megabytes(usage()), [15.0, 15.0, 5.0]);

    world.ctl(&["project", "compact", "demo", "--all"]).ok();
    assert!(!has_bytes(&world, &sample(&replaced)) && has_bytes(&world, &sample(&secret)));
    assert_eq!(megabytes(usage()), [15.0, 10.0, 0.0]);
    assert_counted(&world);

    world.ctl(&["project", "purge", "demo", "leak.bin"]).ok();
    assert!(!has_bytes(&world, &sample(&secret)) && stored(&world) < 5_200_000);
    assert_counted(&world);
    pair.carry(&world, "public.bin");
    ana.write("public.bin", with_insertion(&kept, MB));
    assert!(pair.carry(&world, "public.bin")[0] < MB as u64 / 2);
    world.operate(&["check"]);
}

#[test]
fn a_fork_and_a_backup_are_whole_and_a_fork_comes_back_for_its_difference() {
    let (world, [first, later]) = (World::start(), [1, 2].map(|seed| noise(seed, 5 * MB)));
    let ana = world.join_manual("ana");
    ana.save("model.bin", &first);
    ana.save("model.bin", with_insertion(&first, MB));
    let at = world.change().to_string();
    ana.save("later.bin", &later);
    world.ctl(&["project", "fork", "demo", "trial", "--at", &at]).ok();
    let trial = world.member_of("trial", "tim").attached();
    trial.ctl(&["hydrate", "."]).ok();
    trial.save("model.bin", with_insertion(&trial.bytes("model.bin"), 3 * MB));
    let before = stored(&world);
    world.ctl(&["project", "merge", "trial"]).ok();
    ana.wait_for("model.bin", trial.bytes("model.bin"));
    assert!(stored(&world) - before < MB as u64 / 2);

    world.operate(&["backup", "backup"]);
    world.command(program("wsd")).args(["check", "--data", "backup"]).run().ok();
    world.ctl(&["project", "delete", "demo"]).ok();
    world.operate(&["gc"]);
    world.operate(&["check"]);
    assert!(has_bytes(&world, &first[2 * MB..][..32]) && !has_bytes(&world, &later[2 * MB..][..32]));
}

#[test]
fn a_project_that_its_history_has_filled_is_told_a_cure_that_works() {
    let world = World::start();
    world.set("stored-total=12MB");
    let ana = world.join_manual("ana");
    ana.save("model.bin", noise(1, 5 * MB));
    ana.save("model.bin", noise(2, 5 * MB));
    // It fits, although the whole file would not.
    ana.save("model.bin", with_insertion(&noise(2, 5 * MB), MB));
    ana.write("model.bin", noise(3, 5 * MB));
    ana.ctl(&["sync"]).fails(3, &["model.bin", "stored-total", "wsctl project compact NAME --all"]);
    assert!(world.ctl(&["project", "compact", "demo"]).ok().contains("add --all"));
    ana.command(program("wsctl")).args(["project", "compact", "demo", "--all"]).run().fails(1, &["only an admin"]);
    assert!(world.ctl(&["project", "compact", "demo", "--all"]).ok().contains("It now stores"));
    wait_until("the held file is saved", || ana.ctl(&["sync"]).code == 0);
    assert!(ana.held().is_empty() && stored(&world) < 11 * MB as u64);
}

#[test]
fn a_purge_that_cannot_free_its_chunks_says_so() {
    let (world, secret) = (World::start(), noise(2, 5 * MB));
    let ana = world.join_manual("ana");
    ana.save("other.bin", noise(1, 5 * MB));
    let list = blobs(&world, "lists").remove(0);
    ana.save("leak.bin", &secret);
    fs::rename(&list, world.path("away")).unwrap();
    world.ctl(&["project", "purge", "demo", "leak.bin"]).fails(1, &["may still be stored", "wsd check", "wsd gc"]);
    fs::rename(world.path("away"), &list).unwrap();
    world.operate(&["gc"]);
    world.operate(&["check"]);
    assert!(!has_bytes(&world, &secret[MB..][..32]));
}
