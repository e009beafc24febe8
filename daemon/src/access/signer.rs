//! Claims that any server process can check without asking another.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;

use crate::storage::database::Records;

/// How soon a process takes up a rotation.
pub const RELOAD: Duration = Duration::from_secs(1);

pub trait Claims: Serialize + DeserializeOwned {
    /// Opens the signed text, so that claims of one kind never pass for another.
    const PURPOSE: &'static str;

    /// Milliseconds since 1970.
    fn expires(&self) -> u64;
}

/// Signs with the first key, and accepts any.
#[derive(Clone)]
pub struct Signer(Arc<RwLock<Vec<Hmac<Sha256>>>>);

pub fn new_key() -> std::io::Result<String> {
    ws_shared::random::hex::<32>()
}

async fn stored_keys(records: &Records) -> Result<Vec<Hmac<Sha256>>> {
    records.signing_keys(new_key()?).await?.iter().map(|key| Ok(Hmac::new_from_slice(key.as_bytes())?)).collect()
}

impl Signer {
    /// It follows the database's keys for as long as it is in use.
    pub async fn load(records: &Records) -> Result<Self> {
        let keys = Arc::new(RwLock::new(stored_keys(records).await?));
        let (records, followed) = (records.clone(), Arc::downgrade(&keys));
        tokio::spawn(async move {
            while let Some(keys) = followed.upgrade() {
                tokio::time::sleep(RELOAD).await;
                if let Ok(stored) = stored_keys(&records).await {
                    *keys.write() = stored;
                }
            }
        });
        Ok(Self(keys))
    }

    pub fn sign<C: Claims>(&self, claims: &C) -> Result<String> {
        let text = format!("{}.{}", C::PURPOSE, BASE64.encode(serde_json::to_vec(claims)?));
        let signature =
            self.0.read().first().context("there is no signing key")?.clone().chain_update(&text).finalize();
        Ok(format!("{text}.{}", BASE64.encode(signature.into_bytes())))
    }

    /// None if the text is forged or has expired.
    pub fn verify<C: Claims>(&self, signed: &str) -> Option<C> {
        let (text, signature) = signed.rsplit_once('.')?;
        let signature = BASE64.decode(signature).ok()?;
        self.0.read().iter().find_map(|key| key.clone().chain_update(text).verify_slice(&signature).ok())?;
        let claims = BASE64.decode(text.strip_prefix(C::PURPOSE)?.strip_prefix('.')?).ok()?;
        serde_json::from_slice::<C>(&claims).ok().filter(|claims| claims.expires() > ws_shared::time::now())
    }
}
