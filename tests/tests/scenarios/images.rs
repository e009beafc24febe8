//! The sidecar's image, run as the chart's sandbox pod would run it.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;
use ws_tests::harness::kubernetes::*;
use ws_tests::harness::*;

const USER: u32 = 65532;

struct Image {
    root: PathBuf,
    config: Value,
}

impl Image {
    /// The recipe's last stage. A folder stands in for the first, whose base would have to be pulled.
    fn build(world: &World) -> Self {
        let shell = |script: &str, argument: &Path| {
            world.command("sh").args(["-ec", script, "sh"]).arg(argument).run().ok();
        };
        let stage = r#"mkdir -p stage/programs stage/empty sandbox
            cp "$1/ws-sidecar" "$1/wsctl" stage/programs
            cp --parents /etc/ssl/certs/ca-certificates.crt stage
            echo '{"default": [{"type": "insecureAcceptAnything"}]}' > policy.json"#;
        shell(stage, &static_programs());
        let buildah = |line: &str| {
            let mut command = world.command("buildah");
            command.arg("--root").arg(world.path("store")).arg("--runroot").arg(world.path("run"));
            command.args(["--storage-driver", "vfs"]).args(line.split(' '));
            command
        };
        let local = "--pull-never --signature-policy policy.json";
        let mut build = buildah(&format!("build {local} --isolation chroot --build-context build=stage -t sidecar -f"));
        build.arg(in_repository("helm/images/sidecar.Containerfile")).arg("sandbox").run().ok();

        let config = buildah("inspect --type image sidecar").run().json()["OCIv1"]["config"].take();
        buildah(&format!("from {local} --name container sidecar")).run().ok();
        // The store and the checkout may be closed to other users.
        shell(
            r#"mv "$1" root; chmod 755 root; cp "$(command -v bwrap)" ."#,
            buildah("mount container").run().ok().trim().as_ref(),
        );
        Self { root: world.path("root"), config }
    }

    /// As a runtime would: as the image's user, with no capabilities, a read-only root, and processes of its own.
    fn run(&self, world: &World, mounts: &[(PathBuf, &str)]) -> Command {
        let (user, group) = self.config["User"].as_str().unwrap().split_once(':').unwrap();
        let mut command = world.command("setpriv");
        command.args(["--reuid", user, "--regid", group, "--clear-groups", "--inh-caps=-all", "--bounding-set=-all"]);
        command.args(["--no-new-privs", "./bwrap", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--clearenv"]);
        command.arg("--ro-bind").arg(&self.root).args(["/", "--proc", "/proc", "--dev", "/dev"]);
        for folder in mounts.iter().map(|(_, inside)| *inside).chain(["/proc", "/dev"]) {
            fs::create_dir_all(self.root.join(&folder[1..])).unwrap();
        }
        for (outside, inside) in mounts {
            command.arg("--bind").arg(outside).arg(inside);
        }
        for (name, value) in texts(&self.config["Env"]).map(|pair| pair.split_once('=').unwrap()) {
            command.args(["--setenv", name, value]);
        }
        command
    }
}

/// The pod's volumes as folders, where the container wants them.
fn mounts<'a>(world: &World, container: &'a Value) -> Vec<(PathBuf, &'a str)> {
    let mount = |mount: &'a Value| {
        let folder = world.path("volumes").join(mount["name"].as_str().unwrap());
        fs::create_dir_all(&folder).unwrap();
        world.command("chown").arg(format!("0:{USER}")).arg(&folder).run().ok();
        world.command("chmod").arg("2777").arg(&folder).run().ok();
        (folder, mount["mountPath"].as_str().unwrap())
    };
    items(&container["volumeMounts"]).iter().map(mount).collect()
}

fn set_variables(bubblewrap: &mut Command, container: &Value) {
    for variable in items(&container["env"]) {
        bubblewrap.args(["--setenv", variable["name"].as_str().unwrap(), variable["value"].as_str().unwrap_or("uid")]);
    }
}

/// It knows one name, and asks nobody about others.
fn start_name_server(world: &World, name: &str) -> (Daemon, Ipv4Addr) {
    let own = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), 53);
    let mut command = world.command("dnsmasq");
    command.args([
        "--no-daemon",
        "--conf-file=/dev/null",
        "--no-resolv",
        "--no-hosts",
        "--bind-interfaces",
        "--local=/#/",
    ]);
    command.args([format!("--listen-address={own}"), format!("--host-record={name},{}", world.address.ip())]);
    let mut server = Daemon::start(&mut command, &world.path("dns.log"));
    server.wait_until("the name server listens", || std::net::TcpStream::connect((own, 53)).is_ok());
    (server, own)
}

#[test]
fn the_scratch_image_keeps_a_sandbox_in_step_without_privileges_or_git() {
    let is_root = needs(rustix::process::geteuid().is_root(), "root, to build an image and act as another user");
    let has_tools = || ["buildah", "bwrap", "dnsmasq", "setpriv"].into_iter().all(has_tool);
    let Some(helm) = Helm::find().filter(|_| is_root && has_tools()) else { return };
    let world = World::start();
    let (ben, _) = world.pair(&[("plan.md", b"one\n"), ("large.bin", &[0; 5000]), ("opened.bin", &[0; 6000])]);
    let image = Image::build(&world);
    let files: Vec<_> = tree(&image.root).into_keys().collect();
    assert_eq!(files, ["etc/ssl/certs/ca-certificates.crt", "usr/local/bin/ws-sidecar", "usr/local/bin/wsctl"]);
    assert_eq!(["workspace", "tmp"].map(|folder| image.root.join(folder).metadata().unwrap().uid()), [USER; 2]);

    let port = world.address.port();
    let objects = helm.render(&Values::default().with_sandbox().with(&format!("service.port={port}")));
    let pod = &objects.iter().find(|object| object["kind"] == "Pod").unwrap()["spec"];
    let (sidecar, agent) = (&pod["initContainers"][0], &pod["containers"][0]);
    let (own_mounts, agent_mounts) = (mounts(&world, sidecar), mounts(&world, agent));
    fs::write(world.path("volumes/token/token"), world.token("ana", &[])).unwrap();

    // As in a cluster, the chart's name for the server is found only with the search path.
    let (_name_server, dns) = start_name_server(&world, "workspaces.test.svc.cluster.local");
    fs::write(image.root.join("etc/resolv.conf"), format!("nameserver {dns}\nsearch cluster.local\noptions ndots:5\n"))
        .unwrap();
    let health = SocketAddr::new(dns.into(), 7421);
    let mut command = image.run(&world, &own_mounts);
    set_variables(&mut command, sidecar);
    // Only the last save can save anything.
    command.args(["--setenv", "WS_SETTLE", "1h", "--setenv", "WS_HEALTH_LISTEN", &health.to_string()]);
    command.args(texts(&image.config["Entrypoint"])).args(texts(&sidecar["args"]));
    let mut running = Daemon::start(&mut command, &world.path("sidecar.log"));
    running.wait_until("the startup probe passes", || passes(&sidecar["startupProbe"], health));
    let folder = world.path("volumes/workspace/demo");
    assert_eq!(fs::read_to_string(folder.join("plan.md")).unwrap(), "one\n");

    let process = fs::read_to_string(format!("/proc/{0}/task/{0}/children", running.id())).unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", process.trim())).unwrap();
    for line in ["Name:\tws-sidecar", &format!("Uid:\t{USER}\t{USER}"), "CapPrm:\t0000000000000000", "NoNewPrivs:\t1"] {
        assert!(status.contains(line), "{line} is not in {status}");
    }

    let as_agent = |arguments: &[&str]| {
        image.run(&world, &agent_mounts).args(["--chdir", agent["workingDir"].as_str().unwrap()]).args(arguments).run()
    };
    as_agent(&["wsctl", "hydrate", "large.bin"]).ok();
    assert_eq!(fs::read(folder.join("large.bin")).unwrap(), [0; 5000]);
    // The agent's own image has a C library, and nothing of ours.
    let mut counting = image.run(&world, &agent_mounts);
    for folder in ["/usr/bin", "/usr/lib", "/lib", "/lib64"].into_iter().filter(|folder| Path::new(folder).exists()) {
        fs::create_dir_all(image.root.join(&folder[1..])).unwrap();
        counting.args(["--ro-bind", folder, folder]);
    }
    set_variables(&mut counting, agent);
    assert_eq!(
        counting.args(["/usr/bin/wc", "-m", "/workspace/demo/opened.bin"]).run().ok().split(' ').next(),
        Some("6000")
    );
    assert_eq!(fs::read(folder.join("opened.bin")).unwrap(), [0; 6000]);
    assert!(as_agent(&["wsctl", "search", "one"]).ok().contains("plan.md"));

    let list_at = |host: &str| {
        let mut command = image.run(&world, &own_mounts);
        command.args(["--setenv", "WS_TOKEN_FILE", "/secrets/token/token", "wsctl", "log", "--project", "demo"]);
        command.arg(format!("--server=http://{host}:{port}")).run()
    };
    list_at("listed").fails(1, &["listed"]);
    fs::write(image.root.join("etc/hosts"), format!("{} listed\n", world.address.ip())).unwrap();
    assert!(list_at("listed").ok().contains("plan.md"));

    fs::write(folder.join("last.md"), "words").unwrap();
    fs::write(folder.join("last.bin"), [0; 7000]).unwrap();
    signal(process.trim().parse().unwrap(), Signal::TERM);
    assert_eq!(running.exit_code(), 0);
    ben.sync();
    ben.ctl(&["hydrate", "last.bin"]).ok();
    assert_eq!((ben.read("last.md"), ben.bytes("last.bin")), ("words".into(), vec![0; 7000]));
    assert_eq!([&world.log()[0]["user"], &world.log()[0]["session"]], ["ana", "uid"]);
}
