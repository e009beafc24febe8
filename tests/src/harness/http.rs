//! HTTP/1 by hand, for what no client would send and to see all that comes back.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

/// The whole response, or nothing.
pub fn http_get(address: SocketAddr, route: &str) -> String {
    http_send(address, &format!("GET {route}"), &[], "")
}

pub fn http_send(address: SocketAddr, method_and_route: &str, headers: &[(&str, &str)], body: &str) -> String {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let request = format!("{method_and_route} HTTP/1.0\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
    let mut response = Vec::new();
    if let Ok(mut stream) = TcpStream::connect(address) {
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_end(&mut response)).ok();
    }
    String::from_utf8_lossy(&response).into()
}

/// `name` includes the labels, or their start.
#[track_caller]
pub fn metric_in(metrics: &str, name: &str) -> f64 {
    let line = metrics.lines().find(|line| line.starts_with(name)).unwrap_or_else(|| panic!("no {name} in {metrics}"));
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

/// Over all of a metric's lines that have the `label`.
pub fn metric_sum(metrics: &str, name: &str, label: &str) -> f64 {
    let lines = metrics.lines().filter(|line| line.starts_with(name) && line.contains(label));
    lines.map(|line| metric_in(line, name)).sum()
}
