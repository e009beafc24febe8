use ws_shared::proto::note;
use ws_tests::simulation::{Meeting, Script, meet_at_every_step, replay, run, script};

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
    script(2, |case| {
        let first = case.append(0, "a.log");
        case.run_until_quiet();

        // An open file is not taken away, so the second folder comes to have it under both names.
        case.keep_open(1, "a.log");
        case.rename(0, "a.log", "b.log");
        case.run_alone(0);
        case.run_until(1, |case| case.has(1, "b.log"));
        let second = case.append(1, "b.log");
        case.run_until(1, |case| case.saved("b.log").contains(&second));
        case.run_alone(0);
        let third = case.append(0, "b.log");
        case.run_alone(0);

        // To the sidecar this is an edit of a.log, which follows the move to b.log.
        case.close(1);
        case.delete(1, "a.log");
        case.rename(1, "b.log", "a.log");
        case.run_until_quiet();
        assert!([first, second, third].iter().all(|line| case.saved("b.log").contains(line)));
    });
}

#[test]
fn a_stale_write_keeps_what_landed_between_crashes() {
    script(2, |case| {
        let mut lines = vec![case.append(0, "a.log")];
        case.run_until_quiet();
        case.read(1, "a.log");
        lines.push(case.append(0, "a.log"));
        case.run_until_quiet();

        // The version that is read now must stay a possible base, however many more land on top of it.
        case.read(1, "a.log");
        for _ in 0..4 {
            lines.push(case.append(0, "a.log"));
            case.run_alone(0);
            case.land_with_crash(1, "a.log");
        }
        lines.insert(0, case.write_back(1, &[]));
        case.run_until_quiet();
        assert_eq!(case.saved("a.log"), lines);
        assert_eq!(case.noted(note::OVERWROTE), [""; 0]);
    });
}

#[test]
fn a_write_over_what_a_discard_brought_in_is_reported() {
    script(2, |case| {
        case.append(0, "a.log");
        case.run_until_quiet();
        case.read(1, "a.log");
        case.append(0, "a.log");
        case.run_alone(0);
        case.append(1, "a.log");
        case.discard_unsent(1, "a.log");
        case.write_back(1, &[]);
        case.run_until_quiet();
        assert_eq!(case.noted(note::OVERWROTE), ["a.log"]);
    });
}

#[test]
fn a_new_file_that_is_written_back_after_its_rollback_reports_what_it_drops() {
    script(2, |case| {
        case.begin_run(1, true);
        case.append(0, "a.log");
        case.run_alone(0);
        case.append(1, "a.log");
        case.read(1, "a.log");
        case.end_run(1);
        case.write_back(1, &[]);
        case.run_until_quiet();
        assert_eq!(case.noted(note::OVERWROTE), ["a.log"]);
    });
}

#[test]
fn a_stale_write_whose_base_is_a_guess_reports_what_it_drops() {
    script(2, |case| {
        let [_, _, kept] = [(); 3].map(|()| case.append(0, "a.log"));
        case.run_until_quiet();
        case.read(1, "a.log");

        // Both remove the same two lines, so the write looks more like a version that its writer never saw.
        case.read(0, "a.log");
        case.write_back(0, &[0, 1]);
        case.run_until_quiet();
        let last = case.append(0, "a.log");
        case.run_until_quiet();
        let written = case.write_back(1, &[0, 1]);
        case.run_until_quiet();
        assert_eq!(case.saved("a.log"), [written, kept, last]);
        assert_eq!(case.noted(note::OVERWROTE), ["a.log"]);
    });
}

#[test]
fn a_write_over_a_new_file_that_landed_in_a_crash_is_reported() {
    script(2, |case| {
        case.append(0, "a.log");
        case.run_until_quiet();
        case.read(1, "a.log");
        case.delete(0, "a.log");
        case.run_until_quiet();

        case.append(0, "a.log");
        case.run_alone(0);
        case.land_with_crash(1, "a.log");
        case.write_back(1, &[]);
        case.run_until_quiet();
        assert_eq!(case.noted(note::OVERWROTE), ["a.log"]);
    });
}

#[test]
fn a_run_is_one_change_although_earlier_work_on_its_files_is_withdrawn() {
    script(1, |case| {
        case.append(0, "data.bin");
        case.begin_run(0, false);

        // The earlier version is gone before its upload, which is found out while the run's files are being read.
        case.read(0, "data.bin");
        let (rewritten, other) = (case.write_back(0, &[]), case.append(0, "b.md"));
        case.end_run_slowly(0);
        assert_eq!(case.change_of(rewritten), case.change_of(other));
    });
}

#[test]
fn a_write_from_a_copy_that_has_a_late_write_does_not_repeat_that() {
    script(2, |case| {
        case.append(0, "a.log");
        case.run_until_quiet();
        case.append(0, "a.log");
        case.write_as_it_lands(1, "a.log");
        case.run_until_quiet();
        case.write_back(1, &[]);
        case.run_until_quiet();
        assert_eq!(case.saved("a.log"), [3, 0, 1, 2]);
    });
}

#[test]
fn a_late_write_that_two_copies_of_a_sandbox_have_queued_is_saved_once_after_a_restore() {
    script(2, |case| {
        let first = case.append(0, "a.log");
        case.run_until_quiet();
        case.back_up_or_restore();
        case.append(0, "a.log");
        case.run_alone(0);
        case.write_as_it_lands(1, "a.log");
        case.copy_with_work_queued(1);
        case.back_up_or_restore();
        case.run_until_quiet();
        assert_eq!(case.saved("a.conflict-user1-2.log"), [first, 2]);
    });
}

#[test]
fn a_submit_on_a_base_that_a_restore_made_the_head_again_takes_no_file_from_its_folder() {
    for is_stale in [false, true] {
        script(3, |case| {
            case.append(0, "a.log");
            case.run_until_quiet();
            case.back_up_or_restore();
            let forgotten = case.append(0, "b.md");
            case.run_alone(0);
            let own = case.append(1, "a.log");
            case.hear_while_preparing(1);
            case.delete(0, "b.md");
            case.back_up_or_restore();
            if is_stale {
                case.append(2, "c.rs");
                case.save_first(2);
            }
            case.run_alone(1);
            assert!(case.saved("b.md") == [forgotten] && case.change_of(own) > 1);
        });
    }
}

#[test]
fn a_rollback_waits_for_the_end_of_a_later_run() {
    script(2, |case| {
        case.append(0, "d/e");
        case.run_alone(0);
        case.begin_run(1, true);
        case.append(1, "d");
        case.begin_run(1, false);
        case.run_until(1, |case| case.has(1, ".ws/rolled-back"));
        assert!(case.has(1, "d"));
        case.end_run_slowly(1);
        assert!(case.has(1, "d/e"));
    });
}

#[test]
fn a_late_write_is_not_put_into_the_folder_during_a_run_that_meets_a_restore() {
    script(2, |case| {
        case.append(0, "a.log");
        case.run_until_quiet();
        case.back_up_or_restore();
        case.append(0, "a.log");
        case.run_alone(0);
        case.write_as_it_lands(1, "a.log");
        case.queue_work(1);
        case.back_up_or_restore();
        case.begin_run(1, false);
        case.run_until(1, |_| true);
        assert!(!case.has(1, "a.conflict-user1-2.log"));
        case.end_run_slowly(1);
        assert!(case.has(1, "a.conflict-user1-2.log"));
    });
}

#[test]
fn an_upload_that_reuses_chunks_and_a_collection_may_meet_at_any_step() {
    for meeting in [Meeting::CollectionDuringUpload, Meeting::UploadDuringCollection, Meeting::UploadAfterCrash] {
        assert!(meet_at_every_step(meeting) > 10, "{meeting:?}");
    }
}

#[test]
fn a_write_at_the_moment_of_a_rollback_is_kept() {
    for (path, kept_in) in [("a.md", "a.md"), ("new.md", "new.conflict-user1-2.md")] {
        script(2, |case| {
            case.append(0, "a.md");
            case.run_until_quiet();
            case.begin_run(1, true);
            case.append(1, "a.md");
            case.append(1, "new.md");
            case.delete(0, "a.md");
            case.run_alone(0);
            case.write_as_it_lands(1, path);
            case.end_run(1);
            case.run_until(1, |case| case.has(1, kept_in));
            case.forget(1);
        });
    }
}

#[test]
fn a_file_that_is_made_as_a_rollback_brings_a_moved_one_back_does_not_replace_it() {
    script(1, |case| {
        let old = case.append(0, "a.md");
        case.run_until_quiet();
        case.begin_run_under_claim(0);
        case.rename(0, "a.md", "b.md");
        case.lapse_claim();
        case.write_as_it_lands(0, "a.md");
        case.end_run_impatiently(0);
        case.run_until_quiet();
        case.forget(0);
        assert_eq!([case.saved("a.md"), case.saved("a.conflict-user0-1.md")], [[old], [old + 1]]);
    });
}

#[test]
fn a_rollback_that_waited_for_a_run_brings_back_a_folder_that_was_emptied() {
    script(2, |case| {
        case.append(0, "f/a.md");
        case.run_until_quiet();
        case.begin_run(1, true);
        case.delete(1, "f/a.md");
        case.remove_folder(1, "f");
        case.append(1, "b.md");
        let line = case.append(0, "f/a.md");
        case.run_alone(0);
        case.begin_run(1, false);
        case.run_until(1, |case| case.has(1, ".ws/rolled-back"));
        case.end_run(1);
        assert!(case.has(1, "f/a.md") && case.saved("f/a.md").contains(&line));
    });
}

#[test]
fn a_file_that_a_rollback_cannot_bring_back_at_once_is_not_deleted() {
    script(2, |case| {
        let old = case.append(0, "d/e");
        case.run_until_quiet();
        case.begin_run_under_claim(1);
        case.rename(1, "d/e", "a.md");
        case.lapse_claim();
        case.end_run_impatiently(1);
        case.remove_folder(1, "d");
        case.append(1, "d");
        case.run_until_quiet();
        assert_eq!((case.saved("d/e"), case.has(1, "d/e")), (vec![old], true));
    });
}

#[test]
fn a_run_that_writes_over_a_waiting_rollback_stays_under_its_own_claim() {
    script(2, |case| {
        case.append(0, "a.md");
        case.run_until_quiet();
        case.begin_run_under_claim(1);
        case.append(1, "a.md");
        case.lapse_claim();
        case.begin_run_under_claim(1);
        case.run_until(1, |case| case.has(1, ".ws/rolled-back"));
        case.append(1, "a.md");
        case.lapse_claim();
        case.end_run_impatiently(1);
        case.run_until_quiet();
        assert_eq!(case.saved("a.md").len(), 1);
    });
}

#[test]
fn a_copy_of_a_sandbox_saves_the_work_of_a_lost_claim_only_with_a_later_write() {
    for writes_later in [false, true] {
        script(1, |case| {
            let old = case.append(0, "a.md");
            case.run_until_quiet();
            case.begin_run_under_claim(0);
            let of_run = case.append(0, "a.md");
            case.lapse_claim();
            case.end_run_and_copy(0);
            if writes_later {
                case.write_as_it_lands(1, "a.md");
            }
            case.run_until(1, |case| case.has(1, ".ws/rolled-back"));
            case.forget(1);
            case.run_until_quiet();
            let expected = if writes_later { vec![old, of_run, of_run + 1] } else { vec![old] };
            assert_eq!(case.saved("a.md"), expected);
        });
    }
}

#[test]
fn a_log_that_both_rotate_keeps_its_lines_whenever_the_second_hears_of_the_first() {
    for hears_first in [true, false] {
        script(2, |case| {
            let old = case.append(0, "a.log");
            case.run_until_quiet();
            case.rename(1, "a.log", "b.log");
            let new = case.append(1, "a.log");
            if !hears_first {
                case.queue_work(1);
            }
            case.rename(0, "a.log", "b.log");
            case.save_first(0);
            case.queue_work(1);
            case.run_until_quiet();
            assert_eq!([case.saved("a.log"), case.saved("b.log")], [[new], [old]], "{hears_first}");
        });
    }
}

#[test]
fn an_ignored_file_keeps_its_folder_from_becoming_a_file() {
    script(2, |case| {
        case.append(1, "d/.env");
        case.append(0, "d");
        case.run_until_quiet();
        assert!(case.has(1, "d/.env") && case.saved("d").len() == 1);
    });
}

/// Folder 1 sends a line of a log, restarts without that log among its parts, and holds the line. Only after
/// `meanwhile` does the server get it. That returns what the log must have behind its first line in the end.
fn accept_after_hold(meanwhile: impl FnOnce(&mut Script, usize) -> Vec<usize>) {
    script(2, |case| {
        let old = case.append(0, "a.log");
        case.run_until_quiet();
        let sent = case.append(1, "a.log");
        case.delay_submit(1);
        case.restart_with(1, &["b.md"]);
        case.run_alone(1);
        assert_eq!(case.held(1), ["a.log"]);
        let expected = [vec![old], meanwhile(case, sent)].concat();
        case.deliver_delayed();
        case.run_until_quiet();
        assert_eq!(case.held(1), [""; 0]);
        case.restart_with(1, &[]);
        case.run_until_quiet();
        assert_eq!(case.saved("a.log"), expected);
    });
}

#[test]
fn a_held_edit_that_was_saved_after_all_is_held_no_longer() {
    accept_after_hold(|_, sent| vec![sent]);
}

#[test]
fn a_held_edit_that_was_saved_after_all_is_not_saved_again() {
    for (is_written_again, is_captured) in [(false, false), (false, true), (true, false), (true, true)] {
        accept_after_hold(|case, sent| {
            let later = is_written_again.then(|| case.append(1, "a.log"));
            case.restart_with(1, &[]);
            if is_captured {
                case.delay_submit(1);
                case.restart_with(1, &[]);
            }
            [sent].into_iter().chain(later).collect()
        });
    }
}

#[test]
fn a_held_edit_is_recognised_however_often_its_file_was_written_since() {
    accept_after_hold(|case, sent| {
        let mut lines = vec![sent];
        for _ in 0..20 {
            lines.push(case.append(1, "a.log"));
            case.run_alone(1);
        }
        case.restart_with(1, &[]);
        lines
    });
}

#[test]
fn a_held_file_that_was_removed_is_forgotten() {
    script(1, |case| {
        let line = case.append(0, "a.log");
        case.delay_submit(0);
        case.restart_with(0, &["b.md"]);
        case.run_until_quiet();
        case.delete(0, "a.log");
        case.restart_with(0, &[]);
        // Longer than a checkpoint.
        (0..12).for_each(|_| case.run_until_quiet());
        case.deliver_delayed();
        case.run_until_quiet();
        assert_eq!((case.saved("a.log"), case.has(0, "a.log")), (vec![line], true));
    });
}

#[test]
fn a_held_edit_that_was_saved_after_its_discard_is_not_reverted() {
    accept_after_hold(|case, sent| {
        case.discard(1, "a.log");
        case.restart_with(1, &[]);
        case.run_alone(1);
        vec![sent]
    });
}

#[test]
fn edits_that_one_copy_of_a_sandbox_holds_and_the_other_saves_are_saved_once() {
    script(1, |case| {
        let mut lines = vec![case.append(0, "a.log")];
        case.run_until_quiet();
        lines.push(case.append(0, "a.log"));
        case.delay_submit(0);
        lines.push(case.append(0, "a.log"));
        case.copy_with_work_queued(0);
        case.restart_with(1, &["b.md"]);
        case.run_alone(1);
        assert_eq!(case.held(1), ["a.log"]);
        case.restart_with(0, &[]);
        case.run_alone(0);
        case.restart_with(1, &[]);
        case.run_until_quiet();
        assert_eq!(case.saved("a.log"), lines);
    });
}

#[test]
fn a_file_that_is_moved_over_one_of_a_waiting_run_is_kept_aside_with_that_run() {
    script(1, |case| {
        let (old, moved) = (case.append(0, "a.md"), case.append(0, "b.md"));
        case.run_until_quiet();
        case.begin_run_under_claim(0);
        case.append(0, "a.md");
        case.lapse_claim();
        case.end_run_impatiently(0);
        case.rename(0, "b.md", "a.md");
        case.run_until_quiet();
        assert_eq!((case.saved("a.md"), case.kept_aside(0), case.has(0, "b.md")), (vec![old], vec![moved], false));
    });
}

#[test]
fn a_held_deletion_stays_held_when_a_folder_takes_its_name() {
    script(1, |case| {
        case.append(0, "a.md");
        case.run_until_quiet();
        case.restart_with(0, &["a.md"]);
        case.run_until_quiet();
        case.rename(0, "a.md", "b.md");
        case.run_until_quiet();
        case.make_folder(0, "a.md");
        case.run_until_quiet();
        assert_eq!(case.held(0), ["a.md", "b.md"]);
    });
}

#[test]
fn a_write_that_is_captured_with_a_slow_run_stays_behind_its_files_earlier_edit() {
    script(1, |case| {
        case.begin_run(0, false);
        case.append(0, "of-run.md");
        case.end_run_unread(0);
        let first = case.append(0, "a.md");
        // Until the run's capture is passed.
        (0..3).for_each(|_| case.queue_work(0));
        let second = case.append(0, "a.md");
        case.deliver_delayed();
        case.end_run_slowly(0);
        assert_eq!(case.saved("a.md"), [first, second]);
        assert!(case.change_of(first) < case.change_of(second));
    });
}

#[test]
fn a_run_whose_upload_is_collected_before_its_submit_is_still_saved_whole() {
    for is_atomic in [false, true] {
        script(1, |case| {
            case.append(0, "a.md");
            case.run_until_quiet();
            case.begin_run(0, is_atomic);
            let (small, large) = (case.append(0, "a.md"), case.append(0, "data.bin"));
            case.end_run_impatiently(0);
            case.delay_submit(0);
            case.collect();
            case.deliver_delayed();
            case.run_until_quiet();
            assert_eq!((case.change_of(small), case.change_of(large)), (2, 2));
        });
    }
}

#[test]
fn a_folder_that_moves_to_a_name_whose_own_move_has_waited_long_keeps_no_engine_busy() {
    script(2, |case| {
        let first = ["f/a.log", "d/b.log"].map(|path| case.append(0, path));
        case.run_until_quiet();
        let later = ["f/a.log", "d/b.log"].map(|path| case.append(1, path));
        for (folder, target) in [("f", "h"), ("d", "f")] {
            case.rename_folder(0, folder, target);
            case.run_alone(0);
            // Each takes a second, and together they outlast the move's patience.
            (0..12).for_each(|_| case.queue_work(1));
        }
        case.run_until_quiet();
        assert_eq!([case.saved("h/a.log"), case.saved("f/b.log")], [0, 1].map(|at| vec![first[at], later[at]]));
    });
}
