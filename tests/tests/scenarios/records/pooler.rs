//! Postgres behind PgBouncer in transaction mode.

use ws_tests::harness::*;

use super::refusal;

#[test]
fn folders_save_through_a_pooler_that_keeps_track_of_prepared_statements() {
    let Some(postgres) = Postgres::start() else { return };
    let Some(pooler) = PgBouncer::before(&postgres, 200) else { return };
    let world = World::stopped().with("WSD_DATABASE", &pooler.url).started();
    let members = ["ana", "ben", "cat", "dan"].map(|user| world.join_manual(user));
    std::thread::scope(|scope| {
        for (number, member) in (0..).zip(&members) {
            scope.spawn(move || (0..5).for_each(|round| member.save(&format!("{number}.md"), round.to_string())));
        }
    });
    converge(&members.each_ref());
    members[0].save("a.bin", noise(1, 5000));
    assert_eq!(numbers(world.ctl(&["log", "--project", "demo", "-n", "99", "--json"])), Vec::from_iter((1..=21).rev()));
    world.operate(&["gc"]);
    world.operate(&["check"]);
    let log = std::fs::read_to_string(world.path("wsd.log")).unwrap();
    assert!(!log.contains("ERROR"), "no call needed a second try: {log}");
}

#[test]
fn a_pooler_that_mixes_up_prepared_statements_is_refused_at_the_start() {
    let Some(postgres) = Postgres::start() else { return };
    let Some(pooler) = PgBouncer::before(&postgres, 0) else { return };
    let world = World::stopped().with("WSD_DATABASE", &pooler.url);
    refusal(&mut world.wsd(&["serve"])).fails(1, &["PgBouncer 1.21", "max_prepared_statements"]);
}
