//! A real nginx, on loopback.

use std::fs;
use std::net::TcpStream;

use super::{Authority, Daemon, World, free_address, has_tool};

pub struct Nginx {
    _process: Daemon,
    pub url: String,
    pub ca_file: String,
}

impl Nginx {
    /// `listen` has the words after the address, such as "ssl http2". In `rules`, WSD stands for the server's address.
    pub fn before(world: &World, listen: &str, rules: &str) -> Option<Self> {
        has_tool("nginx").then_some(())?;
        let address = free_address();
        let folder = world.path(&format!("nginx-{}", address.ip()));
        fs::create_dir(&folder).unwrap();
        let authority = Authority::new(&folder.join("ca.pem"));
        authority.issue(&[address.ip().to_string()], &folder);
        let scratch =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
        let (scratch, rules) = (scratch.concat(), rules.replace("WSD", &world.address.to_string()));
        let settings = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{
                 access_log off; {scratch}
                 server {{ listen {address} {listen}; ssl_certificate cert.pem; ssl_certificate_key key.pem; {rules} }}
             }}"
        );
        fs::write(folder.join("nginx.conf"), settings).unwrap();
        let mut command = world.command("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(&folder);
        let mut process = Daemon::start(&mut command, &folder.join("log"));
        process.wait_until("nginx listens", || TcpStream::connect(address).is_ok());
        let scheme = if listen.contains("ssl") { "https" } else { "http" };
        Some(Self { _process: process, url: format!("{scheme}://{address}"), ca_file: authority.file })
    }
}
