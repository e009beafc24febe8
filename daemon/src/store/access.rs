//! Tokens and signing keys.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use ws_shared::proto::Token;

use super::{Order, PAGE, Records, Write};

pub(super) const SERVER: &str = "server";
const TOKENS: &str = "tokens";
const SIGNING_KEYS: &str = "signing-keys";

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredToken {
    pub token: Token,
    /// SHA-256 of the secret, which is stored nowhere.
    pub hash: String,
}

impl Records {
    /// Stores `first` if there is no key yet.
    pub async fn signing_keys(&self, first: String) -> Result<Vec<String>> {
        if let Some(keys) = self.get(SERVER, SIGNING_KEYS).await? {
            return Ok(keys.value);
        }
        self.0.transact(vec![Write::put(SERVER, SIGNING_KEYS, &[first])?.if_absent()]).await?;
        Ok(self.get(SERVER, SIGNING_KEYS).await?.context("the signing keys vanished")?.value)
    }

    pub async fn add_token(&self, stored: &StoredToken) -> Result<()> {
        ensure!(
            self.0.transact(vec![Write::put(TOKENS, &stored.token.id, stored)?.if_absent()]).await?,
            "a token's id is taken"
        );
        Ok(())
    }

    pub async fn token(&self, id: &str) -> Result<Option<StoredToken>> {
        Ok(self.get(TOKENS, id).await?.map(|stored| stored.value))
    }

    pub async fn tokens_after(&self, id: Option<&str>) -> Result<Vec<StoredToken>> {
        self.page(TOKENS, id, Order::Ascending, PAGE).await
    }

    pub async fn remove_token(&self, id: &str) -> Result<()> {
        self.0.transact(vec![Write::delete(TOKENS, id)]).await.map(drop)
    }
}
