//! What stays out of a project.

use std::fs;

use ws_tests::harness::*;

fn watches(member: &Member) -> usize {
    let files = fs::read_dir(format!("/proc/{}/fdinfo", member.sidecar_id())).unwrap().flatten();
    files.map(|file| fs::read_to_string(file.path()).unwrap_or_default().matches("inotify wd:").count()).sum()
}

#[test]
fn tools_run_in_the_folder_and_only_their_sources_sync() {
    let world = World::start();
    let (ana, ben) = world.pair(&[]);
    let before = watches(&ana);
    ana.shell(
        "git init -q ../origin; echo source > ../origin/main.c; git -C ../origin add .
         git -C ../origin -c user.name=a -c user.email=a@example.com commit -qm first; git clone -q ../origin clone",
    );
    let mut expected = vec!["clone/main.c"];
    let has = |tool: &str| needs(std::process::Command::new(tool).arg("--version").output().is_ok(), tool);
    let run = |script: &str| {
        std::process::Command::new("sh")
            .current_dir(&ana.root)
            .args(["-ec", script])
            .env_remove("CARGO_TARGET_DIR")
            .run()
            .ok()
    };
    if has("python3") {
        run("python3 -m venv --without-pip env; echo 1 > m.py; python3 -m py_compile m.py");
        expected.push("m.py");
    }
    if has("npm") {
        run(
            r#"mkdir -p ../dep/lib; echo '{"name": "dep", "version": "1.0.0"}' > ../dep/package.json; touch ../dep/lib/a.js
            echo '{}' > package.json; npm install --offline --no-audit --no-package-lock --install-links --cache ../npm ../dep"#,
        );
        expected.push("package.json");
    }
    run("cargo init -q --vcs none --name app app; cd app; cargo build -q --offline");
    expected.extend(["app/Cargo.lock", "app/Cargo.toml", "app/src/main.rs"]);
    let repository = tree(&ana.path("clone/.git"));
    ana.sync();
    ben.sync();
    expected.sort();
    assert_eq!(ben.names(), expected);
    assert_eq!(watches(&ana), before + ["clone", "app", "app/src"].len());
    assert_eq!(disk_use(&world.data().join("blobs")), disk_use(&World::start().data().join("blobs")));

    ben.shell("rm -r clone");
    ben.sync();
    ana.sync();
    assert!(!ana.has("clone/main.c") && tree(&ana.path("clone/.git")) == repository);
}

#[test]
fn defaults_then_gitignore_then_wsignore() {
    let world = World::start();
    let (ana, ben) = world.pair(&[(".gitignore", b"\xef\xbb\xbf*.log\r\n"), ("d/.gitignore", b"!keep.log\n")]);
    ana.shell("touch .env .env.local .env.example id_rsa .DS_Store .a.swp a.log d/keep.log d/b.log; mkfifo pipe");
    ana.sync();
    ben.sync();
    assert_eq!(ben.names(), [".env.example", ".gitignore", "d/.gitignore", "d/keep.log"]);
    assert!(ana.ctl(&["status", "a.log"]).ok().contains("'*.log' in .gitignore"));
    assert!(ana.ctl(&["status"]).ok().contains(".env: by default, as a secret"));

    ana.write(".wsignore", "!.env\n!a.log\n");
    ana.sync();
    ben.sync();
    assert!(ben.has(".env") && ben.has("a.log") && !ben.has("d/b.log"));
}

#[test]
fn a_synced_path_that_becomes_ignored_stays_for_everyone() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("out/a.txt", b"old")]);
    ana.shell("echo out/ > .gitignore; touch out/new.txt");
    ana.sync();
    ana.write("out/a.txt", "edited");
    ana.terminate();
    ana.start(&[]);
    ben.sync();
    assert_eq!((ben.names().join(" "), ben.read("out/a.txt")), (".gitignore out/a.txt".into(), "edited".into()));
}
