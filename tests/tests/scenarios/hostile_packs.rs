//! Packs that would cost far more than their size.

use ws_shared::git::pack::{PackWriter, deflate};
use ws_shared::git::{Kind, Memory, ObjectId};
use ws_tests::harness::*;

use crate::bad_input::pack_of;

/// `levels` trees, each of which holds the next under `width` names.
fn nested(levels: usize, width: usize) -> (ObjectId, Vec<u8>) {
    let mut objects = Memory::default();
    let (mut mode, mut id) = ("100644", objects.write(Kind::Blob, b"text".to_vec()).unwrap());
    for _ in 0..levels {
        let tree = (0..width).flat_map(|name| [format!("{mode} {name}\0").as_bytes(), &id.0].concat()).collect();
        (mode, id) = ("40000", objects.write(Kind::Tree, tree).unwrap());
    }
    pack_of(objects, id)
}

fn claiming(count: usize, kind: Kind, size: u64, data: &[u8]) -> Vec<u8> {
    let (mut pack, deflated) = (PackWriter::new(Vec::new(), count).unwrap(), deflate(data).unwrap());
    (0..count.min(100)).for_each(|_| pack.add_deflated(kind, size, &deflated).unwrap());
    pack.finish().unwrap()
}

/// One delta that says it makes a terabyte.
fn delta_bomb() -> Vec<u8> {
    let delta = [4, 0x80, 0x80, 0x80, 0x80, 0x80, 0x20, 0x90, 4];
    [&b"PACK\0\0\0\x02\0\0\0\x01"[..], &[0x70 | delta.len() as u8], &[0; 20], &deflate(&delta).unwrap(), &[0; 20]]
        .concat()
}

#[test]
fn they_are_refused_in_little_memory_while_another_project_is_served() {
    let world = World::start();
    world.ctl(&["project", "create", "other"]).ok();
    let other = world.member("ana").with("WS_TOKEN", &world.token("ana", &["--project", "other"]));
    let (mut client, any, zeros) = (Client::new(&world), ObjectId::EMPTY_TREE, vec![0; 60 << 20]);
    let before = peak_memory(world.server_id());
    std::thread::scope(|scope| {
        let script = "for n in 1 2 3; do echo $n > other/a.md; sleep 0.1; done";
        scope.spawn(|| other.command(program("ws-sidecar")).args(["other=other", "--", "sh", "-c", script]).run().ok());
        for ((commit, pack), words) in [
            (nested(12, 10), "more files and folders than one change may"),
            (nested(20_000, 1), "more than 64 levels deep"),
            ((any, claiming(1, Kind::Blob, 1 << 40, b"")), "inflates to more than"),
            ((any, claiming(100, Kind::Blob, zeros.len() as u64, &zeros)), "inflates to more than"),
            ((any, claiming(1, Kind::Blob, 10, &zeros)), "not of the size that its header says"),
            ((any, claiming(1, Kind::Tree, 100 << 20, b"")), "an object of 100.0 MiB"),
            ((any, claiming(4_000_000_000, Kind::Blob, 0, b"")), "more than 4000000 objects"),
            ((any, delta_bomb()), "an object of 1.0 TiB"),
        ] {
            let refusal = client.refused(commit, &pack);
            assert!(refusal.contains(words), "{refusal}");
        }
    });
    assert!(peak_memory(world.server_id()) < before + (100 << 20));
    assert_eq!((world.change(), world.submits("refused")), (0, 8));
    assert!(world.ctl(&["project", "show", "other", "--json"]).json()["change"].as_u64() > Some(0));
}

#[test]
fn a_push_that_is_not_one_gets_an_answer() {
    let world = World::start();
    let (client, update) = (
        LfsClient::new(&world, "demo"),
        format!("{0} {1} refs/heads/main\0side-band-64k", "0".repeat(40), "1".repeat(40)),
    );
    let commands = format!("{:04x}{update}0000", update.len() + 4);
    for (body, status, words) in [
        ("zzzz", 422, "not in Git's protocol"),
        ("0000", 200, ""),
        (&commands, 200, "ends too early"),
        (&format!("{commands}PACK\0\0\0\x02\0\0\0\x05"), 200, "ends too early"),
    ] {
        let answer = client.push(body);
        assert!(answer.0 == status && answer.1.contains(words), "{answer:?}");
    }
}
