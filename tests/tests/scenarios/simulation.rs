use ws_tests::simulation::{replay, run};

#[test]
fn three_hundred_seeds_keep_the_promises() {
    let passed = run(0..300, |_| true)
        .map_err(|failure| format!("{}: scripts/simulate --replay {}", failure.cause, failure.seed));
    assert_eq!(passed, Ok(300));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert_eq!(replay(seed).unwrap(), replay(seed).unwrap());
    }
}

#[test]
fn a_move_to_a_name_that_was_just_deleted_and_that_others_moved_loses_nothing() {
    replay(13_296).unwrap();
}

#[test]
fn a_stale_write_keeps_what_landed_between_crashes() {
    replay(17_214).unwrap();
}

#[test]
fn a_write_over_a_new_file_that_landed_in_a_crash_is_reported() {
    replay(19_840).unwrap();
}
