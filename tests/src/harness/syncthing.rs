//! Two Syncthing devices that share a folder, on loopback and with all that would call out turned off.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::world::{free_address, isolated};
use super::{Daemon, Relay, Run, find_tool};

pub struct Syncthing {
    _devices: [Daemon; 2],
    pub folders: [PathBuf; 2],
    /// The first device calls the second through it.
    pub relay: Relay,
    _scratch: TempDir,
}

impl Syncthing {
    pub fn start() -> Self {
        let program = find_tool("syncthing").expect("syncthing is not on the PATH: scripts/bench installs it");
        let (scratch, addresses) = (tempfile::tempdir().unwrap(), [free_address(), free_address()]);
        let (homes, relay) = (["one", "two"].map(|name| scratch.path().join(name)), Relay::to(addresses[1]));
        let syncthing = |home: &Path, arguments: &str| {
            let mut command = isolated(&program, home);
            // Without this it would run itself as a child, which outlives a kill.
            command.env("STMONITORED", "1").args(arguments.split(' ')).arg("--home").arg(home);
            command
        };
        let ids = homes.each_ref().map(|home| {
            fs::create_dir_all(home.join("work/.stfolder")).unwrap();
            syncthing(home, "generate --no-port-probing").run().ok();
            syncthing(home, "device-id").run().ok().trim().to_owned()
        });
        let devices = [1, 0].map(|own: usize| {
            let other = if own == 0 { format!("tcp://{}", relay.address) } else { "dynamic".into() };
            let (home, ids) = (&homes[own], [ids[own].as_str(), &ids[1 - own]]);
            fs::write(home.join("config.xml"), settings(&home.join("work"), ids, addresses[own], &other)).unwrap();
            let mut device = Daemon::start(&mut syncthing(home, "serve --no-browser --no-upgrade"), &home.join("log"));
            device.wait_until("Syncthing listens", || std::net::TcpStream::connect(addresses[own]).is_ok());
            device
        });
        Self { _devices: devices, folders: homes.map(|home| home.join("work")), relay, _scratch: scratch }
    }
}

/// With the shortest delays that it takes.
fn settings(folder: &Path, [own, other]: [&str; 2], listen: SocketAddr, other_address: &str) -> String {
    let off = ["globalAnnounceEnabled", "localAnnounceEnabled", "relaysEnabled", "natEnabled", "crashReportingEnabled"];
    let off: String = off.iter().map(|name| format!("<{name}>false</{name}>")).collect();
    format!(
        r#"<configuration version="51">
<folder id="demo" path="{}" type="sendreceive" rescanIntervalS="3600" fsWatcherEnabled="true" fsWatcherDelayS="0.1">
<device id="{own}"/><device id="{other}"/><pullerDelayS>0.01</pullerDelayS></folder>
<device id="{own}"/><device id="{other}"><address>{other_address}</address><numConnections>1</numConnections></device>
<gui enabled="false"/>
<options><listenAddress>tcp://{listen}</listenAddress>{off}<stunKeepaliveStartS>0</stunKeepaliveStartS>
<urAccepted>-1</urAccepted><autoUpgradeIntervalH>0</autoUpgradeIntervalH><setLowPriority>false</setLowPriority>
<reconnectionIntervalS>5</reconnectionIntervalS></options>
</configuration>"#,
        folder.display()
    )
}
