use std::fs;

use ws_tests::harness::*;

#[test]
fn the_release_archive_does_the_main_job_outside_the_checkout() {
    let world = World::stopped();
    let shell = |script: &str| {
        let path = format!("{}:{}", world.path("local/bin").display(), std::env::var("PATH").unwrap());
        let mut shell = world.command("bash");
        shell.env("PATH", path).env("WSD_LISTEN", world.address.to_string()).args(["-ec", script]);
        shell
    };
    let mut release = world.command(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/release"));
    // The programs of a debug build are large, and packing them well takes long.
    release.env("GZIP", "-1").arg("--programs").arg(program("wsd").parent().unwrap()).args(["--out", "."]).run().ok();
    let unpack = "sha256sum --check workspaces-*.tar.gz.sha256; mkdir local
        tar --extract --file workspaces-*.tar.gz --strip-components 1 --no-overwrite-dir --directory local";
    shell(unpack).run().ok();

    let versions = shell("for name in wsd wsctl ws-sidecar; do local/bin/$name --version; done").run().ok();
    assert_eq!(versions, format!("wsd {0}\nwsctl {0}\nws-sidecar {0}\n", env!("CARGO_PKG_VERSION")));
    world.start_server_as(&mut shell("exec wsd serve"));
    let job = "wsctl project create demo >&2
        ws-sidecar demo=ana -- sh -c 'echo hello > ana/plan.md'
        ws-sidecar demo=ben -- cat ben/plan.md";
    assert_eq!(shell(job).run().ok(), "hello\n");

    let complete = "source local/share/bash-completion/completions/wsctl
        COMP_WORDS=(wsctl hyd) COMP_CWORD=1; _wsctl wsctl hyd wsctl; echo $COMPREPLY";
    assert_eq!(shell(complete).run().ok(), "hydrate\n");
    for (file, words) in [
        ("share/zsh/site-functions/_wsctl", "#compdef wsctl"),
        ("share/fish/vendor_completions.d/wsctl.fish", "complete -c wsctl"),
        ("share/doc/workspaces/LICENSE", "MIT"),
        ("share/doc/workspaces/README.md", "# Workspaces"),
        ("lib/systemd/system/wsd.service", "ExecStart=/usr/local/bin/wsd serve"),
    ] {
        assert!(fs::read_to_string(world.path("local").join(file)).unwrap().contains(words), "{file}");
    }
}
