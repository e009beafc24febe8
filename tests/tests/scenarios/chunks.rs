//! Large files cost what changed.

use std::process::Stdio;

use ws_tests::harness::*;

const MB: usize = 1_000_000;

/// Two folders that hold the same files, each behind a link that counts.
pub struct Pair {
    pub ana: Member,
    pub ben: Member,
    pub links: [Relay; 2],
}

pub fn stored(world: &World) -> u64 {
    world.show()["usage"]["stored-total"].as_u64().unwrap()
}

impl Pair {
    pub fn of(world: &World) -> Self {
        let [(ana, up), (ben, down)] = ["ana", "ben"].map(|user| world.join_by_relay(user));
        Self { ana, ben, links: [up, down] }
    }

    /// Takes what Ana has done to Ben. Returns the bytes sent, received and stored.
    #[track_caller]
    pub fn carry(&self, world: &World, path: &str) -> [u64; 3] {
        let count = || [self.links[0].bytes().0, self.links[1].bytes().1, stored(world)];
        let before = count();
        self.ana.sync();
        self.ben.sync();
        self.ben.ctl(&["hydrate", path]).ok();
        assert!(self.ben.bytes(path) == self.ana.bytes(path));
        // Or else its preview may come later, and count for the next file.
        self.ben.manifest();
        let after = count();
        [0, 1, 2].map(|at| after[at] - before[at])
    }
}

#[track_caller]
fn assert_under(costs: [u64; 3], most: usize) {
    assert!(costs.iter().all(|cost| *cost < most as u64), "sent, received and stored: {costs:?}");
}

pub fn with_insertion(content: &[u8], at: usize) -> Vec<u8> {
    [&content[..at], b"8 bytes!", &content[at..]].concat()
}

#[test]
fn an_edit_sends_receives_and_stores_what_changed() {
    let world = World::start();
    let pair @ Pair { ana, ben, .. } = &Pair::of(&world);

    ana.write("table.csv", table_of(1, 12 * MB));
    assert_under(pair.carry(&world, "table.csv"), 7 * MB);
    ana.append("table.csv", "1,new,row\n");
    assert_under(pair.carry(&world, "table.csv"), MB / 10);

    let model = noise(2, 12 * MB);
    ana.write("model.bin", &model);
    assert_under(pair.carry(&world, "model.bin"), 12 * MB + MB / 10);
    ana.write("model.bin", with_insertion(&model, 1000));
    assert_under(pair.carry(&world, "model.bin"), MB / 2);
    ana.write("near copy.bin", with_insertion(&model, 7 * MB));
    assert_under(pair.carry(&world, "near copy.bin"), MB / 2);

    write_database(&ana.path("rows.sqlite"), 12 * MB);
    pair.carry(&world, "rows.sqlite");
    update_row(&ana.path("rows.sqlite"), 1);
    assert_under(pair.carry(&world, "rows.sqlite"), MB / 2);

    let mut image = [noise(3, MB), vec![0; 40 * MB]].concat();
    ana.write("disk.img", &image);
    assert_under(pair.carry(&world, "disk.img"), MB + MB / 5);
    image[MB / 2] ^= 1;
    ana.write("disk.img", &image);
    assert_under(pair.carry(&world, "disk.img"), MB / 4);

    let checkpoint = noise(4, 6 * MB);
    (1..4).for_each(|step| ana.write(&format!("step{step}.bin"), with_insertion(&checkpoint, step * MB)));
    assert_under(pair.carry(&world, "step1.bin"), 7 * MB);

    // A hydrated file follows without being asked to, and leaves no second copy behind.
    ana.append("table.csv", "2,newer,row\n");
    ana.sync();
    ben.wait_for("table.csv", ana.bytes("table.csv"));
    wait_until("the cache is empty", || disk_use(&ben.path(".ws/content")) < MB as u64);
    world.operate(&["check"]);
}

#[test]
fn an_upload_and_a_download_whose_sidecars_are_killed_go_on_where_they_were() {
    let world = World::start();
    let (Pair { ana, ben, links }, size) = (Pair::of(&world), 90 * MB as u64);
    ana.write("model.bin", noise(1, size as usize));
    for (member, link, command) in [(&ana, &links[0], &["sync"][..]), (&ben, &links[1], &["hydrate", "model.bin"])] {
        ben.sync();
        link.stop_after(size * 8 / 10);
        let mut waiting = member.wsctl(command).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the link stands still", || link.has_stopped());
        member.kill();
        waiting.wait().unwrap();
        link.cut();
        link.go_on();
        member.start(&[]);
        member.ctl(command).ok();
        let (up, down) = link.bytes();
        assert!((size..size * 14 / 10).contains(&up.max(down)), "{command:?} moved {up} up and {down} down");
    }
    assert!(ben.bytes("model.bin") == ana.bytes("model.bin"));
}

#[test]
fn queued_versions_cost_their_difference_on_the_wire_and_in_the_folder() {
    let world = World::start();
    let pair @ Pair { ana, links, .. } = &Pair::of(&world);
    ana.write("run.log", table_of(1, 8 * MB));
    write_database(&ana.path("rows.sqlite"), 8 * MB);
    pair.carry(&world, "run.log");
    let (before, database) = (world.change(), rusqlite::Connection::open(ana.path("rows.sqlite")).unwrap());
    database.pragma_update(None, "journal_mode", "wal").unwrap();
    links[0].set_down(true);
    for line in 0..8 {
        ana.append("run.log", &format!("line {line}\n"));
        database.execute("UPDATE rows SET body = 'new' WHERE id = ?", [line + 1]).unwrap();
        ana.ctl(&["sync", "--timeout", "0s", "-m", &format!("Step {line}")]).fails(3, &[]);
    }
    wait_until("only the first and the last snapshot are kept", || disk_use(&ana.path(".ws/content")) < 20 * MB as u64);
    links[0].set_down(false);
    assert_under(pair.carry(&world, "run.log"), 2 * MB);
    assert!(world.change() >= before + 8, "each version of the log is kept");
    pair.ben.ctl(&["hydrate", "rows.sqlite"]).ok();
    let copy = rusqlite::Connection::open(pair.ben.path("rows.sqlite")).unwrap();
    assert_eq!(copy.query_row("SELECT count(*) FROM rows WHERE body = 'new'", [], |row| row.get(0)), Ok(8));
}

#[test]
fn two_appends_to_a_large_log_merge_without_fetching_it() {
    let world = World::start();
    let (pair @ Pair { ana, ben, links }, table) = (&Pair::of(&world), table_of(1, 6 * MB));
    ana.write("run.log", &table);
    pair.carry(&world, "run.log");
    let before = links[1].bytes();
    ben.append("run.log", "Ben's line\n");
    ana.append("run.log", "Ana's line\n");
    converge(&[ana, ben]);
    assert!(ben.read("run.log") == table + "Ana's line\nBen's line\n");
    let (up, down) = links[1].bytes();
    assert!(up - before.0 + down - before.1 < MB as u64 / 2, "{before:?} became {up}, {down}");
}

#[test]
fn plain_clients_get_and_put_whole_files_with_ranges() {
    if !has_git_lfs() {
        return;
    }
    let (world, table) = (World::start(), table_of(1, 3 * MB));
    let ana = world.join_manual("ana");
    ana.save("table.csv", &table);
    ana.append("table.csv", "1,new,row\n");
    let (table, token) = (ana.read("table.csv"), format!("Bearer {}", world.token("api", &[])));
    assert!(ana.text("table.csv").contains(table.lines().next().unwrap()));
    assert!(ana.ctl(&["show", "table.csv"]).ok() == table);

    let (route, size) = ("/api/v1/projects/demo/files/table.csv", table.len());
    let link = LfsClient::new(&world, "demo").batch("download", table.as_bytes())["actions"]["download"]["href"].take();
    for route in [route, link.as_str().unwrap().strip_prefix(&world.url()).unwrap()] {
        let get = |more: &[(&str, &str)]| {
            let headers = [&[("authorization", token.as_str())], more].concat();
            let answer = http_send(world.address, &format!("GET {route}"), &headers, "");
            (answer[9..12].to_owned(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
        };
        for (range, part) in
            [("0-0", 0..1), ("70000-999999", 70_000..MB), ("2000000-", 2 * MB..size), ("-20", size - 20..size)]
        {
            assert!(get(&[("range", &format!("bytes={range}"))]) == ("206".into(), table[part].into()), "{range}");
        }
        assert_eq!(get(&[("range", "bytes=9999999-")]).0, "416");
        assert!(get(&[("range", "bytes=5-"), ("if-range", "\"another\"")]) == ("200".into(), table.clone()));
    }

    let before = stored(&world);
    let put =
        http_send(world.address, &format!("PUT {route}"), &[("authorization", &token)], &format!("{table}2,api,row\n"));
    assert!(put.contains(" 200 ") && stored(&world) - before < MB as u64 / 10, "{put}");

    let cat = world.git_user("cat").with_lfs().cloned(&[]);
    assert!(cat.folder.read("table.csv") == format!("{table}2,api,row\n"));
    cat.commit("table.csv", format!("{table}3,git,row\n"));
    cat.git(&["push"]).ok();
    ana.wait_for("table.csv", format!("{table}3,git,row\n"));
    ana.append("table.csv", "4,last,row\n");
    ana.sync();
    cat.git(&["pull"]).ok();
    assert!(cat.folder.bytes("table.csv") == ana.bytes("table.csv"));
}

#[test]
fn a_file_that_is_edited_all_over_again_and_again_downloads_in_few_requests() {
    let world = World::start();
    let (ana, mut content, mut rng) = (world.join_manual("ana"), noise(1, 8 * MB), fastrand::Rng::with_seed(1));
    for _ in 0..70 {
        content[rng.usize(1..8 * MB)] ^= 1;
        ana.save("model.bin", &content);
    }
    let mut blocks: Vec<_> = content.chunks(200_000).collect();
    rng.shuffle(&mut blocks);
    let content = blocks.concat();
    ana.save("model.bin", &content);
    let ben = world.join_manual("ben");
    let requests = || metric_sum(&world.get("/metrics"), "ws_requests_total", "\"lfs\"");
    let before = requests();
    ben.ctl(&["hydrate", "model.bin"]).ok();
    assert!(ben.bytes("model.bin") == content);
    assert!((3.0..40.0).contains(&(requests() - before)), "{} requests", requests() - before);
    assert!(stored(&world) < 30 * MB as u64);
}
