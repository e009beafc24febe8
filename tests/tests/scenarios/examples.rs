use std::fs;
use std::process::Command;

use ws_tests::harness::*;

/// As an admin would run it, with our programs on the PATH.
fn example(world: &World, script: &str) -> Command {
    let path = format!("{}:{}", program("wsctl").parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = world.command(format!("{}/../examples/{script}", env!("CARGO_MANIFEST_DIR")));
    command.env("PATH", path).env("TMPDIR", world.path(""));
    command.env("WS_TOKEN", fs::read_to_string(world.data().join("admin.token")).unwrap().trim());
    command
}

fn tokens(world: &World) -> usize {
    world.ctl(&["token", "list", "--json"]).json().as_array().unwrap().len()
}

#[test]
fn a_wrapped_coding_agent_has_no_token_and_its_session_is_undone_without_later_work() {
    let world = World::start();
    let ana = world.join_manual("ana");
    ana.save("main.py", "old\n");
    let run = |script| example(&world, "coding-agent/run-agent").args(["demo", "ana", "sh", "-ec", script]).run();
    let tokens_before = tokens(&world);

    let ran = run("env; echo new > main.py; wsctl sync -m 'Rewrite main'; echo test > test.py");
    assert!(ran.code == 0 && !ran.out.contains("WS_TOKEN") && ran.err.contains("Rewrite main"), "{ran:?}");
    let log = world.log();
    assert!(
        log[..2].iter().all(|one| one["user"] == "ana" && one["agent"] == "sh" && one["session"] == log[0]["session"])
    );

    run("echo half > draft.py; exit 7").fails(7, &["the folder stays"]);
    run("echo '[lfs]' > .lfsconfig").fails(3, &["is not saved", "the folder stays"]);
    assert_eq!(tokens(&world), tokens_before);

    let undo = ran.err.lines().find_map(|line| line.strip_prefix("To undo it: wsctl ")).unwrap();
    world.ctl(&undo.split(' ').collect::<Vec<_>>()).ok();
    ana.sync();
    assert_eq!((ana.names(), ana.read("main.py")), (vec!["draft.py".into(), "main.py".into()], "old\n".into()));
}

#[test]
fn python_seeds_a_project_runs_a_sandbox_reads_its_work_and_revokes_its_token() {
    let Some(variables) = with_client() else { return };
    let world = World::start();
    let run = |project, script| {
        example(&world, "python-sandbox/sandbox.py")
            .envs(variables.clone())
            .args([project, "sh", "-ec", script])
            .run_with_input("b\na\n")
    };
    let tokens_before = tokens(&world);
    let printed = run("job", "test -z \"$WS_TOKEN\"; sort task.txt > 'in order.txt'").ok();
    assert_eq!(printed, "Change 2 by sandbox: Add in order.txt\n--- in order.txt\na\nb\n\n");

    let failed = run("job", "mv 'in order.txt' done.txt; exit 5");
    assert!(failed.code == 5 && failed.out.ends_with("--- done.txt\na\nb\n\n"), "{failed:?}");
    run("job", "echo '[lfs]' > .lfsconfig").fails(1, &["not saved", "The folder stays"]);
    assert_eq!(tokens(&world), tokens_before);
    run("Not a name", "true").fails(1, &["Not a name", "hint"]);
}

#[test]
fn a_team_shares_out_tasks_takes_over_from_a_killed_worker_and_exports_what_was_reviewed() {
    let world = World::start();
    let printed = example(&world, "team/run-team").arg("job").arg(world.path("out.tar.gz")).run().ok();
    let mut done: Vec<_> = printed.lines().filter_map(|line| line.split_once(" did ")).collect();
    done.sort_by_key(|(_, task)| *task);
    assert!(
        done.iter().map(|(_, task)| task.to_string()).eq((1..=8).map(|n| format!("tasks/square-{n}"))),
        "{printed}"
    );
    assert!(printed.contains("worker-1 was killed in tasks/square-1") && done[0].0 != "worker-1", "{printed}");
    let review = Command::new("tar").arg("-xOf").arg(world.path("out.tar.gz")).arg("review.md").run().ok();
    assert_eq!(review, "8 results, which add up to 204\n");
}
