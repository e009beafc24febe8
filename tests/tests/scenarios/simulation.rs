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
