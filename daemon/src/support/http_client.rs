//! For the requests that the server makes itself.

use std::time::Duration;

use super::addresses::Allowed;

pub fn new() -> reqwest::Result<reqwest::Client> {
    builder().build()
}

/// It resolves names only to allowed addresses. It uses no proxy, which would resolve them itself.
pub fn confined_to(allowed: &Allowed) -> reqwest::Result<reqwest::Client> {
    builder().no_proxy().dns_resolver(allowed.clone()).build()
}

/// It follows no redirect: what it sends is signed for one address.
fn builder() -> reqwest::ClientBuilder {
    #[allow(deprecated, reason = "its successor can need cmake to build")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder()
        .http1_only()
        .connect_timeout(Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::none())
}
