//! What to tell a user when a call got no answer of the server's own.

use std::error::Error;
use std::io;

use rustls::AlertDescription;
use ws_shared::problem::{Code, Problem};

/// What an AWS load balancer answers when a request's version of HTTP is not its target group's.
const WRONG_VERSION: u16 = 464;
const PASS_HTTP2: &str = "make the proxy or load balancer take HTTP/2 and pass it on to wsd, as for any gRPC service \
                          (in nginx: http2 and grpc_pass), or set WS_SERVER to wsd's own address";

pub fn problem(server: &str, error: &(dyn Error + 'static)) -> Problem {
    let causes = || std::iter::successors(Some(error), |error| (*error).source());
    let root = causes().last().unwrap_or(error).to_string();
    let (cause, hint) = match causes().find_map(lack_of_http2) {
        Some(cause) => (cause, PASS_HTTP2),
        // If it ends before the first call is sent, hyper drops the reason.
        None if root == "connection closed" => (
            "the connection closed at once: the server is stopping, or what answers there does not speak HTTP/2",
            "check that `wsd serve` runs; a proxy before it must pass HTTP/2 on (in nginx: http2 and grpc_pass)",
        ),
        None if root.contains("certificate") => (
            root.as_str(),
            "if its CA is private, name the CA's PEM file in WS_CA_FILE; use a host name that the certificate has",
        ),
        None => (root.as_str(), "start it with `wsd serve`, or set WS_SERVER to where it runs"),
    };
    Problem::new(Code::Unavailable, format!("cannot reach the server at {server}: {cause}"), hint)
}

fn lack_of_http2(error: &(dyn Error + 'static)) -> Option<&'static str> {
    let tls = error.downcast_ref::<io::Error>().and_then(|error| error.get_ref()?.downcast_ref::<rustls::Error>());
    let is_declined = tls == Some(&rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol));
    // Read as a frame of HTTP/2, an answer that starts with "HTTP/1.1" claims to be 4 MB long.
    let is_text = error.downcast_ref::<h2::Error>().and_then(h2::Error::reason) == Some(h2::Reason::FRAME_SIZE_ERROR);
    // tonic has only words for these two.
    let grpc = error.downcast_ref::<tonic::Status>().map_or("", tonic::Status::message);
    if is_declined || is_text {
        Some("what answers there does not speak HTTP/2")
    } else if grpc.ends_with(&format!("HTTP status code {WRONG_VERSION}")) {
        Some("a load balancer answered 464: it does not speak HTTP/2 to the server")
    } else if grpc.contains("missing grpc-status trailer") {
        Some("the answer lacks its end, as it does when a proxy does not speak HTTP/2 to the server")
    } else {
        None
    }
}
