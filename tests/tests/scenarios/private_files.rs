//! Nobody else's change publishes an ignored file.

use ws_tests::harness::*;

/// Ben has an ignored file, and then Ana makes a change.
fn after_anas_change(world: &World, bens: &str, anas: &str) -> (Member, Member) {
    let (ana, ben) = world.pair(&[("app/.gitignore", b"local.cfg\nout/\n"), ("app/main.c", b"code")]);
    ben.shell(bens);
    ben.sync();
    ana.shell(anas);
    [&ana, &ben, &ben].into_iter().for_each(Member::sync);
    (ana, ben)
}

#[test]
fn it_stays_ignored_however_the_rule_goes_and_after_a_restart() {
    for (path, anas) in [
        ("app/local.cfg", ": > app/.gitignore"),
        ("app/local.cfg", "mv app service"),
        ("app/out/deep/dump.txt", "rm app/.gitignore"),
        ("app/local.cfg", "echo '!local.cfg' > .wsignore"),
        (".env", "echo '!.env' > .wsignore"),
    ] {
        let world = World::start();
        let (ana, ben) = after_anas_change(&world, &format!("mkdir -p $(dirname {path}); echo SECRET > {path}"), anas);
        let path = &if anas == "mv app service" { path.replace("app", "service") } else { path.into() };
        ben.kill();
        ben.shell(&format!("echo SECRET again > ../new; mv ../new {path}"));
        ben.start(&[]);
        [&ben, &ana].into_iter().for_each(Member::sync);
        assert!(!ana.has(path) && !world.stored_objects().contains("SECRET"), "{anas}");
        let told = ben.ctl(&["status", path]).ok();
        // A renamed folder takes the file and its rule along.
        let reason = if path.starts_with("service") { "service/.gitignore" } else { "a change from elsewhere" };
        assert!(told.contains(": ignored") && told.contains(reason), "{told}");
    }
}

#[test]
fn its_owner_shares_it_as_status_says_and_that_shares_nobody_elses() {
    let world = World::start();
    let (ana, ben) =
        after_anas_change(&world, "echo ben > app/local.cfg; mkdir app/out; echo 1 > 'app/out/a'", "rm app/.gitignore");
    ben.write(".wsignore", "unrelated/\n");
    [&ben, &ana].into_iter().for_each(Member::sync);
    assert_eq!(ana.names(), [".wsignore", "app/main.c"]);

    let status = ben.ctl(&["status"]).ok();
    for line in ["!/app/local.cfg", "!/app/out"] {
        assert!(status.contains(&format!("add the line '{line}' to the top .wsignore")), "{status}");
        ben.append(".wsignore", &format!("{line}\n"));
    }
    ben.append(".wsignore", "!.env\n");
    [&ben, &ana].into_iter().for_each(Member::sync);
    assert_eq!(ana.names(), [".wsignore", "app/local.cfg", "app/main.c", "app/out/a"]);

    let cat = world.member("cat");
    cat.write(".env", "SECRET");
    cat.start(&[]);
    cat.sync();
    assert!(!world.stored_objects().contains("SECRET"));
}

#[test]
fn a_first_attach_to_a_large_project_publishes_no_secret_either() {
    let world = World::start();
    let (ana, ben) = (world.join_manual("ana"), world.member("ben"));
    (0..250).for_each(|number| ana.write(&format!("many/{number}"), "text"));
    ana.save(".wsignore", "!.env\n");
    ben.write(".env", "SECRET");
    ben.start(&[]);
    ben.sync();
    assert!(ben.has("many/7") && !world.stored_objects().contains("SECRET"));
}

#[test]
fn it_stays_ignored_when_its_owner_renames_the_folder_around_it() {
    let world = World::start();
    let (ana, ben) = after_anas_change(&world, "echo SECRET > app/local.cfg", "rm app/.gitignore");
    ben.shell("mv app service; mkdir other; echo public > other/local.cfg");
    [&ben, &ana].into_iter().for_each(Member::sync);
    assert_eq!(ana.names(), ["other/local.cfg", "service/main.c"]);
}

#[test]
fn the_rules_go_on_deciding_all_else() {
    let world = World::start();
    let (ana, ben) =
        after_anas_change(&world, "echo ben > app/local.cfg; mkdir app/out", "echo local.cfg > app/.gitignore");
    ben.shell("echo new > app/out/a; : > app/.gitignore");
    [&ben, &ana].into_iter().for_each(Member::sync);
    assert_eq!(ana.names(), ["app/.gitignore", "app/local.cfg", "app/main.c", "app/out/a"]);
}

#[test]
fn a_databases_old_journal_is_not_published_when_the_database_is_deleted() {
    let world = World::start();
    let (ana, ben) = world.pair(&[]);
    let script = "PRAGMA journal_mode = PERSIST; CREATE TABLE t (n); INSERT INTO t VALUES (1); DELETE FROM t";
    rusqlite::Connection::open(ben.path("app.db")).unwrap().execute_batch(script).unwrap();
    [&ben, &ana].into_iter().for_each(Member::sync);
    ana.shell("rm app.db");
    [&ana, &ben, &ben, &ana].into_iter().for_each(Member::sync);
    assert_eq!((ana.names(), ben.names()), (vec![], vec!["app.db-journal".to_owned()]));
}

#[test]
fn moving_someone_elses_exception_does_not_make_it_ones_own() {
    let world = World::start();
    let (ana, ben) = after_anas_change(&world, "echo SECRET > app/.env", "echo '!.env' > app/.wsignore");
    ben.shell("mv app service");
    [&ben, &ben, &ana].into_iter().for_each(Member::sync);
    assert_eq!(ana.names(), ["service/.gitignore", "service/.wsignore", "service/main.c"]);
}
