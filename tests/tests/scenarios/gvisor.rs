//! Other scenarios once more, inside gVisor. Its overlay has neither exchange nor leases, and renames in its own way.

use std::process::Command;

use ws_tests::harness::*;

/// Runs tests of this very program in one sandbox, which has a loopback of its own and writes nothing to the host.
fn pass_in_gvisor(tests: &[&str]) {
    if !has_tool("runsc") {
        return;
    }
    let state = tempfile::tempdir().unwrap();
    let sandbox = || {
        let mut command = Command::new("runsc");
        command.arg("--root").arg(state.path()).args(["--network=none", "--ignore-cgroups"]);
        command.args((!rustix::process::geteuid().is_root()).then_some("--rootless")).arg("do");
        command
    };
    if needs(sandbox().arg("/bin/true").run().code == 0, "a machine on which gVisor starts") {
        let printed =
            sandbox().arg(std::env::current_exe().unwrap()).args(["--exact", "--nocapture"]).args(tests).run().ok();
        assert!(printed.contains(&format!("ok. {} passed", tests.len())), "{printed}");
        println!("{printed}");
    }
}

#[test]
fn merges() {
    pass_in_gvisor(&[
        "merging::a_name_that_a_folder_has_just_freed_can_be_taken_again",
        "merging::a_revert_made_after_reading_stands_and_is_reported",
        "merging::writing_back_what_was_there_before_an_unread_landing_is_told_to_both",
        "merging::an_edit_follows_a_move_by_either_side",
        "merging::an_edit_outlives_a_deletion_by_either_side",
        "merging::binary_files_are_never_merged",
        "merging::edits_apart_merge_and_so_does_the_run_bit",
        "merging::what_cannot_merge_becomes_a_conflict_copy",
    ]);
}

#[test]
fn landings() {
    pass_in_gvisor(&[
        "busy_files::a_write_to_a_file_that_was_replaced_meanwhile_is_kept",
        "git_in_folder::cleaning_away_the_state_loses_no_edit_and_deletes_nothing_for_others",
        "guards::a_change_never_lands_through_a_link",
        "guards::deleting_most_of_a_project_is_held_until_confirmed",
        "private_files::it_stays_ignored_when_its_owner_renames_the_folder_around_it",
    ]);
}

#[test]
fn opens() {
    pass_in_gvisor(&[
        "on_open::a_pointer_opens_by_every_kind_of_name",
        "on_open::what_leaves_the_folder_takes_its_content_along",
        "on_open_searches::a_search_downloads_nothing_and_says_what_it_left_out",
        "on_open_searches::a_search_is_no_read_so_a_write_from_an_outdated_copy_keeps_both_edits",
    ]);
}

#[test]
fn soak() {
    pass_in_gvisor(&["soak::random_kills_lose_nothing_and_apply_nothing_twice"]);
}
