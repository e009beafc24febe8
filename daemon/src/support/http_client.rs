//! For the requests that the server makes itself.

use std::time::Duration;

/// It follows no redirect: what it sends is signed for one address.
pub fn new() -> reqwest::Result<reqwest::Client> {
    #[allow(deprecated, reason = "its successor can need cmake to build")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::none())
        .build()
}
