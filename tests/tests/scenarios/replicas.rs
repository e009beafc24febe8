//! Several processes on one cell's folder.

use std::fs;

use ws_tests::harness::*;

use super::fleet::{send_as, ticket};

#[test]
fn two_servers_on_one_folder_and_postgres_are_two_replicas() {
    let Some(postgres) = Postgres::start() else { return };
    let (world, second) = (World::stopped().with("WSD_DATABASE", &postgres.url()).started(), free_address());
    let start_second = |data: std::path::PathBuf| {
        let mut command = world.wsd(&["serve"]);
        command.env("WSD_LISTEN", second.to_string()).env("WSD_DATA", data);
        command
    };
    let (ana, ben, cat) = (world.join_manual("ana"), world.member("ben"), world.member("cat"));
    start_second(world.path("not-mounted")).run().fails(1, &["knows a folder of cell 'default'", "mount"]);
    start_second(world.data()).args(["--cell", "b"]).run().fails(1, &["folder of cell 'default', not of 'b'"]);
    let mut server = Daemon::start(&mut start_second(world.data()), &world.path("second.log"));
    server.wait_until("it is ready", || http_get(second, "/readyz").contains("200 OK"));
    ana.save("all.log", "");
    let ben = ben.with("WS_SERVER", &format!("http://{second}")).attached();
    std::thread::scope(|scope| {
        for (name, member) in [("ana", &ana), ("ben", &ben)] {
            scope.spawn(move || {
                for line in 0..20 {
                    member.append("all.log", &format!("{name} {line}\n"));
                    member.sync();
                }
            });
        }
    });
    ana.save("big.bin", noise(1, 9000));
    wait_until("the other replica's watch tells of it", || ben.has("big.bin"));
    world.kill_server();
    ben.ctl(&["hydrate", "big.bin"]).ok();
    assert_eq!((ben.read("all.log").lines().count(), ben.bytes("big.bin")), (40, noise(1, 9000)));
    assert_eq!(cat.with("WS_SERVER", &format!("http://{second}")).attached().read("all.log"), ben.read("all.log"));
}

#[test]
fn a_claim_has_one_holder_across_replicas_and_each_knows_the_others_folders() {
    let Some(postgres) = Postgres::start() else { return };
    let (world, second) = (World::stopped().with("WSD_DATABASE", &postgres.url()).started(), free_address());

    let mut server =
        Daemon::start(world.wsd(&["serve"]).env("WSD_LISTEN", second.to_string()), &world.path("second.log"));

    server.wait_until("it is ready", || http_get(second, "/readyz").contains("200 OK"));
    // The admin token is sent only to the server that started last.
    world.kill_server();
    world.start_server();
    let join = |user, address| world.member(user).with("WS_SERVER", &format!("http://{address}")).attached();
    let members = [join("ana", world.address), join("ben", second), join("cat", world.address), join("dan", second)];
    wait_until("all are listed", || crate::waiting::who(&world) == ["ana", "ben", "cat", "dan"]);
    crate::claims::have_one_holder(&world, &members);
}

#[test]
fn a_head_that_the_folder_does_not_show_yet_is_waited_for() {
    let world = World::start();
    world.join_manual("ana").save("a.md", "late");
    let (packs, hidden, token) =
        (world.repository().join("objects/pack"), world.path("hidden"), world.token("ben", &[]));
    world.kill_server();
    fs::rename(&packs, &hidden).unwrap();
    fs::create_dir(&packs).unwrap();
    world.start_server();
    let read = || send_as(world.address, &token, "GET /api/v1/projects/demo/files/a.md");
    assert!(read().contains("503 Service Unavailable"));
    let reads = || world.metric(r#"ws_database_seconds_count{call="get"}"#);
    std::thread::scope(|scope| {
        let (before, waiting) = (reads(), scope.spawn(read));
        wait_until("it has looked several times", || reads() > before + 5);
        for file in fs::read_dir(&hidden).unwrap().flatten() {
            fs::rename(file.path(), packs.join(file.file_name())).unwrap();
        }
        assert!(waiting.join().unwrap().ends_with("late"));
    });
}

#[test]
fn a_ticket_ends_with_its_time() {
    let world = World::stopped().with("WSD_TICKET_TTL", "1s").started();
    let ticket = ticket(&world, "demo", &world.token("ana", &[]));
    wait_until("it is refused", || {
        send_as(world.address, &ticket, "GET /api/v1/projects/demo/tree").contains("has expired")
    });
}

#[test]
fn a_replica_needs_neither_hard_links_nor_file_locks() {
    let Some(postgres) = Postgres::start().filter(|_| has_tool("strace")) else { return };
    let world = World::stopped().with("WSD_DATABASE", &postgres.url());
    let mut refusing = world.command("strace");
    refusing.args([
        "-D",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=link,linkat,flock,fcntl",
        "-e",
        "inject=link,linkat,flock:error=EPERM",
        "-o",
    ]);
    refusing.arg(world.path("calls")).arg(program("wsd")).arg("serve").env("WSD_LISTEN", world.address.to_string());
    world.start_server_as(refusing.envs(world.variables.iter().cloned()));
    world.ctl(&["project", "create", "demo", "--set", "compact-keep=1"]).ok();
    let (ana, _) = world.pair(&[("big.bin", &noise(1, 9000))]);
    (0..3).for_each(|round| ana.save("a.md", round.to_string()));
    world.ctl(&["project", "compact", "demo"]).ok();
    world.ctl(&["project", "fork", "demo", "copy"]).ok();
    world.ctl(&["project", "purge", "demo", "a.md"]).ok();
    world.git_user("gil").cloned(&[]);
    assert!(world.operate(&["check"]).contains("Checked 2 projects"));
    let calls = fs::read_to_string(world.path("calls")).unwrap();
    assert!(calls.contains("(INJECTED)") && !calls.contains("SETLK") && !calls.contains("flock("));
}
