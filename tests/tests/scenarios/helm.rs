//! The chart, against a real API server and the programs that it starts.

use std::collections::BTreeSet;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use serde_json::{Value, json};
use ws_tests::harness::kubernetes::*;
use ws_tests::harness::*;

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

/// Without the release's prefix.
fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap().trim_start_matches("workspaces-")
}

fn names<'a>(objects: &'a [Value], kind: &'a str) -> Vec<&'a str> {
    of_kind(objects, kind).map(name).collect()
}

#[track_caller]
fn find<'a>(objects: &'a [Value], kind: &'a str, wanted: &str) -> &'a Value {
    of_kind(objects, kind).find(|object| name(object) == wanted).unwrap_or_else(|| panic!("no {kind} {wanted}"))
}

/// Of a Deployment, or of a Pod itself.
fn pod(workload: &Value) -> &Value {
    workload["spec"].get("template").unwrap_or(workload)
}

fn variable<'a>(objects: &'a [Value], deployment: &str, name: &str) -> Option<&'a Value> {
    let found = named(&pod(find(objects, "Deployment", deployment))["spec"]["containers"][0]["env"], name)?;
    found.get("value").or(found.get("valueFrom"))
}

fn selects(labels: &Value, workload: &Value) -> bool {
    labels
        .as_object()
        .is_some_and(|all| all.iter().all(|(key, value)| &pod(workload)["metadata"]["labels"][key] == value))
}

fn selected<'a>(objects: &'a [Value], labels: &Value) -> Vec<&'a str> {
    of_kind(objects, "Deployment").filter(|deployment| selects(labels, deployment)).map(name).collect()
}

fn dynamodb() -> Values {
    Values::production().with("database.postgresSecret.name=,database.dynamodbTable=table,aws.keysSecret.name=keys")
}

fn with_everything(values: Values) -> Values {
    let secrets = "adminTokenSecret.name=admin,tlsSecret.name=tls,sandbox.caSecret.name=ca,publicUrl=https://w.test";
    let blobs = "blobs.url=s3://b/p,blobs.publicEndpoint=https://s3.test,aws.region=r,aws.endpoint=http://s3.test";
    values.with_sandbox().with(secrets).with(blobs).with("rateLimit=1000000,webhookAllow={127.0.0.0/8,::1}")
}

#[test]
fn the_default_values_give_one_pod_whose_volume_outlives_the_release() {
    let Some(cluster) = Cluster::start() else { return };
    let objects = cluster.install(&Values::default());
    let server = find(&objects, "Deployment", "workspaces");
    assert_eq!(names(&objects, "Deployment"), ["workspaces"]);
    assert_eq!((&server["spec"]["replicas"], &server["spec"]["strategy"]["type"]), (&json!(1), &json!("Recreate")));
    let spec = &pod(server)["spec"];
    assert_eq!(named(&spec["volumes"], "data").unwrap()["persistentVolumeClaim"]["claimName"], "workspaces");
    assert_eq!(spec["containers"][0]["image"], concat!("localhost/workspaces-server:", env!("CARGO_PKG_VERSION")));
    let claim = &find(&objects, "PersistentVolumeClaim", "workspaces")["metadata"]["uid"];

    let upgraded = cluster.install(&with_everything(Values::default()).with("image.tag=next,ingress.enabled=true"));
    let container = &pod(find(&upgraded, "Deployment", "workspaces"))["spec"]["containers"][0];
    assert_eq!(container["image"], "localhost/workspaces-server:next");
    assert_eq!(container["readinessProbe"]["httpGet"]["scheme"], "HTTPS");
    assert_eq!(find(&upgraded, "Ingress", "workspaces")["spec"]["rules"][0]["host"], "w.test");

    cluster.helm.command("helm uninstall workspaces").run().ok();
    let left = cluster.objects();
    assert_eq!(left.iter().map(|object| &object["metadata"]["uid"]).collect::<Vec<_>>(), [claim]);
    assert!(left[0]["metadata"]["deletionTimestamp"].is_null());

    // The checks that all this passed can fail.
    let mut privileged = spec.clone();
    cluster.install(&Values::default());
    privileged["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = true.into();
    cluster.try_pod(&privileged).fails(1, &["violates PodSecurity", "allowPrivilegeEscalation"]);
    let invalid = Values::default().with("pods.volumeMounts[0].name=absent,pods.volumeMounts[0].mountPath=/absent");
    cluster.helm.run("lint --strict", &invalid).ok();
    cluster.helm.run("upgrade workspaces", &invalid).fails(1, &["volumeMounts", "Not found", "absent"]);
}

#[test]
fn the_production_values_give_a_fleet_on_either_database_and_take_a_new_cell() {
    let Some(cluster) = Cluster::start() else { return };
    let objects = cluster.install(&Values::production());
    let workloads = ["control", "git-a", "git-b", "parser-a", "parser-b", "proxy"];
    assert_eq!(names(&objects, "Deployment"), workloads);
    for workload in workloads {
        let budget = find(&objects, "PodDisruptionBudget", workload);
        assert_eq!(selected(&objects, &budget["spec"]["selector"]["matchLabels"]), [workload]);
        let secret = json!({"secretKeyRef": {"name": "workspaces-database", "key": "url"}});
        assert_eq!(variable(&objects, workload, "WSD_DATABASE"), Some(&secret));

        let (spec, cell) = (&pod(find(&objects, "Deployment", workload))["spec"], workload.split('-').nth(1));
        let claim = named(&spec["volumes"], "data").map(|volume| volume["persistentVolumeClaim"]["claimName"].clone());
        assert_eq!(claim, cell.map(|cell| format!("workspaces-cell-{cell}").into()), "{workload}");
        assert_eq!(variable(&objects, workload, "WSD_CELL").and_then(Value::as_str), cell);
        assert_eq!(named(&spec["volumes"], "admin").is_some(), workload == "control");
        let makes_links_or_cookies = workload == "control" || workload.starts_with("git");
        assert_eq!(variable(&objects, workload, "WSD_PUBLIC_URL").is_some(), makes_links_or_cookies);
        assert_eq!(named(&spec["volumes"], "tls").is_some(), workload == "proxy");
    }
    assert_eq!(find(&objects, "PersistentVolumeClaim", "cell-a")["spec"]["accessModes"], json!(["ReadWriteMany"]));
    assert_eq!(selected(&objects, &find(&objects, "Service", "workspaces")["spec"]["selector"]), ["proxy"]);

    let grown = "cells.a.closed=true,cells.a.parsers=0,cells.7.volume.claimName=own,cells.7.replicas=5";
    let objects = cluster.install(&dynamodb().with(grown));
    assert_eq!(names(&objects, "PersistentVolumeClaim"), ["cell-a", "cell-b"]);
    let replicas = |name| find(&objects, "Deployment", name)["spec"]["replicas"].as_u64().unwrap();
    assert_eq!(["git-7", "git-a", "parser-7", "parser-a"].map(replicas), [5, 2, 1, 0]);
    assert_eq!(variable(&objects, "control", "WSD_CLOSED_CELLS").unwrap(), "a");
    let cells = "7=workspaces-git-7:7420 a=workspaces-git-a:7420 b=workspaces-git-b:7420";
    for role in ["control", "proxy"] {
        assert_eq!(variable(&objects, role, "WSD_CELLS").unwrap(), cells);
        assert_eq!(variable(&objects, role, "WSD_DATABASE").unwrap(), "dynamodb://table");
        assert_eq!(variable(&objects, role, "AWS_SECRET_ACCESS_KEY").unwrap()["secretKeyRef"]["name"], "keys");
    }
    assert_eq!(variable(&objects, "proxy", "WSD_CONTROL").unwrap(), "workspaces-control:7420");
    for host in ["control", "git-7", "git-a", "git-b"] {
        let service = &find(&objects, "Service", host)["spec"];
        assert_eq!((selected(&objects, &service["selector"]), &service["clusterIP"]), (vec![host], &json!("None")));
    }
}

#[test]
fn a_sandboxs_agent_starts_after_the_files_and_stops_before_the_sidecar_and_holds_no_token() {
    let Some(cluster) = Cluster::start() else { return };
    let alone =
        Values::default().with_sandbox().with("mode=none,sandbox.server=https://w.test,sandbox.caSecret.name=ca");
    let objects = cluster.install(&alone);
    assert_eq!(names(&objects, "Deployment"), [""; 0]);
    let spec = &of_kind(&objects, "Pod").next().unwrap()["spec"];
    let ([sidecar], [agent]) = (items(&spec["initContainers"]), items(&spec["containers"])) else { panic!("{spec}") };

    assert_eq!(sidecar["restartPolicy"], "Always", "only a native sidecar starts first and stops last");
    assert_eq!(sidecar["startupProbe"]["httpGet"], json!({"path": "/readyz", "port": 7421, "scheme": "HTTP"}));
    assert_eq!(named(&sidecar["env"], "WS_HEALTH_LISTEN").unwrap()["value"], "0.0.0.0:7421");
    assert_eq!(named(&sidecar["env"], "WS_EXIT_PATIENCE").unwrap()["value"], "60s");
    assert!(spec["terminationGracePeriodSeconds"].as_u64() > Some(30 + 60), "the two share this time");

    assert_eq!(agent["volumeMounts"], json!([{"name": "workspace", "mountPath": "/workspace"}]));
    assert_eq!(agent["env"], json!([{"name": "LD_PRELOAD", "value": "/workspace/.ws-on-open.so"}]));
    assert!(agent["envFrom"].is_null() && spec["shareProcessNamespace"] == false);
    let mut careless = spec.clone();
    careless["automountServiceAccountToken"] = true.into();
    let mounts = &cluster.try_pod(&careless).json()["spec"]["containers"][0]["volumeMounts"];
    assert!(mounts.to_string().contains("serviceaccount"), "this server does add tokens where it may");

    let objects = cluster.install(&alone.with("sandbox.projects={notes,demo},sandbox.volume.emptyDir.sizeLimit=1Gi"));
    let [replacement] = of_kind(&objects, "Pod").collect::<Vec<_>>()[..] else { panic!("{objects:?}") };
    assert_eq!(replacement["spec"]["containers"][0]["workingDir"], "/workspace/notes");
}

#[test]
fn a_sandboxs_agent_keeps_its_own_preloaded_library_and_can_do_without_ours() {
    let Some(helm) = Helm::find() else { return };
    let own = "sandbox.agent.env[0].name=LD_PRELOAD,sandbox.agent.env[0].value=/own.so";
    for (is_on, libraries) in [(true, "/own.so:/workspace/.ws-on-open.so"), (false, "/own.so")] {
        let objects = helm.render(&Values::default().with_sandbox().with(own).with(&format!("sandbox.onOpen={is_on}")));
        let spec = &of_kind(&objects, "Pod").next().unwrap()["spec"];
        assert_eq!(spec["containers"][0]["env"], json!([{"name": "LD_PRELOAD", "value": libraries}]));
        assert_eq!(named(&spec["initContainers"][0]["env"], "WS_ON_OPEN").is_none(), is_on);
    }
}

#[test]
fn a_sandbox_under_gvisor_gets_mount_hints_or_does_without_events() {
    let Some(helm) = Helm::find() else { return };
    for (settings, has_hints, has_events) in [
        ("sandbox.runtimeClassName=gvisor", true, true),
        ("sandbox.runtimeClassName=gvisor,sandbox.volume.emptyDir.sizeLimit=1Gi", true, true),
        ("sandbox.runtimeClassName=gvisor,sandbox.volume.persistentVolumeClaim.claimName=own", false, false),
        ("sandbox.volume.persistentVolumeClaim.claimName=own", false, true),
    ] {
        let objects =
            helm.render(&Values::default().with_sandbox().with(settings).with("sandbox.annotations.own=kept"));
        let pod = of_kind(&objects, "Pod").next().unwrap();
        let annotations = &pod["metadata"]["annotations"];
        let hints =
            ["share", "type", "options"].map(|key| &annotations[format!("dev.gvisor.spec.mount.workspace.{key}")]);
        assert_eq!(
            json!(hints),
            if has_hints { json!(["pod", "tmpfs", "rw,rprivate"]) } else { json!([null, null, null]) }
        );
        let without = named(&pod["spec"]["initContainers"][0]["env"], "WS_WITHOUT").map(|variable| &variable["value"]);
        assert_eq!(
            (without, &annotations["own"]),
            ((!has_events).then_some(&json!("events")), &json!("kept")),
            "{settings}"
        );
    }
}

#[test]
fn network_policies_let_each_role_reach_only_those_that_it_calls() {
    let Some(helm) = Helm::find() else { return };
    let closed = "networkPolicy.clients[0].ipBlock.cidr=192.0.2.0/24,sandbox.egress[0].ports[0].port=443";
    let objects = helm.render(&Values::production().with_sandbox().with(closed));
    let allows = |own: &Value, rules: &str, peers: &str, other: &Value| {
        let is_own = |policy: &&Value| selects(&policy["spec"]["podSelector"]["matchLabels"], own);
        let policy = &of_kind(&objects, "NetworkPolicy").find(is_own).unwrap()["spec"];
        assert_eq!(policy["policyTypes"], json!(["Ingress", "Egress"]));
        items(&policy[rules]).iter().any(|rule| {
            let (ports, peers) = (items(&rule["ports"]), items(&rule[peers]));
            (ports.is_empty() || ports.iter().any(|port| port["port"] == 7420))
                && (peers.is_empty() || peers.iter().any(|peer| selects(&peer["podSelector"]["matchLabels"], other)))
        })
    };
    let workloads: Vec<_> = of_kind(&objects, "Deployment").chain(of_kind(&objects, "Pod")).collect();
    let role = |workload| pod(workload)["metadata"]["labels"]["app.kubernetes.io/component"].as_str().unwrap();
    let (mut sent, mut taken) = (BTreeSet::new(), BTreeSet::new());
    for (from, to) in workloads.iter().flat_map(|from| workloads.iter().map(move |to| (*from, *to))) {
        sent.extend(allows(from, "egress", "to", to).then(|| (role(from), role(to))));
        taken.extend(allows(to, "ingress", "from", from).then(|| (role(from), role(to))));
    }
    let calls = BTreeSet::from([("control", "git"), ("proxy", "control"), ("proxy", "git"), ("sandbox", "proxy")]);
    assert_eq!((&sent, &taken), (&calls, &calls));
}

#[test]
fn each_program_knows_every_variable_that_the_chart_gives_it() {
    let Some(helm) = Helm::find() else { return };
    let mut seen = BTreeSet::new();
    for values in [Values::default(), Values::production(), dynamodb().with("cells.a.closed=true")] {
        let objects = helm.render(&with_everything(values));
        let servers = of_kind(&objects, "Deployment").map(|one| ("wsd", &pod(one)["spec"]["containers"][0]));
        let sidecars = of_kind(&objects, "Pod").map(|one| ("ws-sidecar", &one["spec"]["initContainers"][0]));
        for (name, container) in servers.chain(sidecars) {
            let first = container["args"][0].as_str().unwrap();
            let help = Command::new(program(name)).args([first, "--help"]).run().ok();
            let words: BTreeSet<_> = help.split(|c: char| !c.is_ascii_uppercase() && c != '_').collect();
            for variable in items(&container["env"]).iter().map(|one| one["name"].as_str().unwrap()) {
                assert!(variable.starts_with("AWS_") || words.contains(variable), "{name} {first} has no {variable}");
            }
            seen.insert(first.to_owned());
        }
    }
    assert_eq!(Vec::from_iter(seen), ["control", "demo=/workspace/demo", "git", "parser", "proxy", "serve"]);
}

/// One process for each Deployment, with a loopback address for its pod's, and a folder for each claim or secret.
fn run_as_processes(world: &World, objects: &[Value]) -> Vec<Daemon> {
    let mut deployments: Vec<_> = of_kind(objects, "Deployment").collect();
    // A parser ends until a replica has set up the folder, and nothing here would restart it.
    deployments.sort_by_key(|deployment| name(deployment));
    let network = [fastrand::u8(1..), fastrand::u8(..)];
    let address = |wanted: &str| match deployments.iter().position(|one| name(one) == wanted).unwrap() {
        _ if ["workspaces", "proxy"].contains(&wanted) => world.address,
        place => SocketAddr::new(Ipv4Addr::new(127, network[0], network[1], place as u8 + 1).into(), 7420),
    };
    let start = |deployment: &&Value| {
        let (spec, own) = (&pod(deployment)["spec"], address(name(deployment)));
        let container = &spec["containers"][0];
        let mut stand_ins = vec![("0.0.0.0:7420".to_owned(), own.to_string())];
        for service in of_kind(objects, "Service") {
            let host = format!("{}:7420", service["metadata"]["name"].as_str().unwrap());
            stand_ins.push((host, address(selected(objects, &service["spec"]["selector"])[0]).to_string()));
        }
        for mount in items(&container["volumeMounts"]).iter().filter(|mount| mount["name"] != "tmp") {
            let volume = named(&spec["volumes"], mount["name"].as_str().unwrap()).unwrap();
            let source = volume["secret"].get("secretName").unwrap_or(&volume["persistentVolumeClaim"]["claimName"]);
            let folder = world.path(source.as_str().unwrap());
            stand_ins.push((mount["mountPath"].as_str().unwrap().into(), folder.display().to_string()));
        }
        let mut command = world.command(program("wsd"));
        for variable in items(&container["env"]) {
            let value = match ["name", "key"].map(|part| variable["valueFrom"]["secretKeyRef"][part].as_str()) {
                [Some(secret), Some(key)] => fs::read_to_string(world.path(secret).join(key)).unwrap(),
                _ => (stand_ins.iter())
                    .fold(variable["value"].as_str().unwrap().to_owned(), |text, (from, to)| text.replace(from, to)),
            };
            command.env(variable["name"].as_str().unwrap(), value);
        }
        let log = world.path(&format!("{}.log", name(deployment)));
        let mut process = Daemon::start(command.args(texts(&container["args"])), &log);
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            process.wait_until(probe, || passes(&container[probe], own));
        }
        process
    };
    deployments.iter().map(start).collect()
}

#[test]
fn the_charts_settings_give_a_server_that_saves_and_parses_over_tls() {
    let (Some(helm), Some(postgres), Some(store)) = (Helm::find(), Postgres::start(), S3::start(S3Kind::Minio)) else {
        return;
    };
    let fleet = Values::production().with("blobs.url=s3://test/fleet,aws.region=us-east-1,aws.keysSecret.name=keys");
    let fleet = fleet.with(&format!("drain.delaySeconds=0,aws.endpoint={}", store.endpoint()));
    let single = Values::default().with("adminTokenSecret.name=workspaces-admin,tlsSecret.name=workspaces-tls");
    for (values, placing) in [(single, &[][..]), (fleet, &["--cell", "b"])] {
        let (world, token) = (World::stopped(), "an-admin-token-of-over-32-characters");
        let identity = rcgen::generate_simple_self_signed([world.address.ip().to_string()]).unwrap();
        for (path, secret) in [
            ("workspaces-admin/token", token.into()),
            ("workspaces-tls/tls.crt", identity.cert.pem()),
            ("workspaces-tls/tls.key", identity.signing_key.serialize_pem()),
            ("workspaces-database/url", postgres.url()),
            ("keys/AWS_ACCESS_KEY_ID", s3::KEY.into()),
            ("keys/AWS_SECRET_ACCESS_KEY", s3::SECRET.into()),
        ] {
            fs::create_dir_all(world.path(path).parent().unwrap()).unwrap();
            fs::write(world.path(path), secret).unwrap();
        }
        let url = format!("https://{}", world.address);
        let processes = run_as_processes(&world, &helm.render(&values.with(&format!("publicUrl={url}"))));

        let client = |name: &str, arguments: &[&str]| {
            let mut command = world.command(program(name));
            command
                .env("WS_SERVER", &url)
                .env("WS_TOKEN", token)
                .env("WS_CA_FILE", world.path("workspaces-tls/tls.crt"));
            command.args(arguments).run().ok()
        };
        client("wsctl", &[&["project", "create", "demo"], placing].concat());
        fs::create_dir(world.path("work")).unwrap();
        fs::write(world.path("work/note.rtf"), r"{\rtf1 Quarterly figures}").unwrap();
        let wsctl = program("wsctl").display().to_string();
        client("ws-sidecar", &["demo=work", "--", &wsctl, "-C", "work", "sync", "--text"]);
        let text = fs::read_to_string(world.path("work/_workspace/text/note.rtf.md")).unwrap();
        assert!(text.contains("Quarterly figures"), "{text}");
        processes.into_iter().for_each(|process| assert_eq!(process.terminate(), 0));
    }
}

#[test]
fn values_that_cannot_work_are_refused_by_name() {
    let Some(helm) = Helm::find() else { return };
    let (single, fleet) = (Values::default(), Values::production());
    for (values, setting, words) in [
        (&single, "publicURL=https://w.test", "'publicURL' not allowed"),
        (&single, "mode=cluster", "/mode"),
        (&single, "pods.user=0", "/pods/user"),
        (&single, "database.url=postgres://u:secret@db/w", "'url' not allowed"),
        (&single, "cells.a.volume.size=1Gi", "set mode to fleet"),
        (&single, "ingress.enabled=true", "set publicUrl"),
        (&single, "blobs.url=s3://bucket", "set aws.region"),
        (&single, "sandbox.enabled=true", "sandbox.tokenSecret.name"),
        (&single, "mode=none", "sandbox.server"),
        (&single, "mode=fleet,database.dynamodbTable=table", "needs a cell"),
        (&fleet, "cells.Big_Cell.volume.size=1Gi", "Big_Cell"),
        (&fleet, "cells.c.replicas=2", "missing property 'volume'"),
        (&fleet, "cells.c.volume.storageClass=efs", "missing property 'size'"),
        (&fleet, "database.dynamodbTable=table", "two databases"),
        (&fleet, "database.postgresSecret.name=", "cannot use SQLite"),
        (&fleet, "adminTokenSecret.name=", "set adminTokenSecret.name"),
        (&fleet, "publicUrl=http://w.test", "start publicUrl with https://"),
    ] {
        helm.run("template workspaces", &values.clone().with(setting)).fails(1, &[words]);
    }
}
