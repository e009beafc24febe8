//! Tokens, and what the whole server shares: signing keys and cells.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ws_shared::problem::Problem;
use ws_shared::proto::Token;

use super::{Order, PAGE, Records, Write};

pub(super) const SERVER: &str = "server";
pub(super) const TOKENS: &str = "tokens";
const TOKEN_REQUESTS: &str = "token-requests";
const SIGNING_KEYS: &str = "signing-keys";

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredToken {
    pub token: Token,
    /// SHA-256 of the secret, which is stored nowhere.
    pub hash: String,
}

/// What was asked under an idempotency key.
#[derive(Clone, Serialize, Deserialize)]
pub struct TokenRequest {
    /// With the caller's own secret it gives the new one, which is so known again without being stored.
    pub salt: String,
    pub fingerprint: String,
    pub time: u64,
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

    pub async fn change_signing_keys(&self, change: impl Fn(&[String]) -> Vec<String>) -> Result<()> {
        let unused = || Problem::invalid("no server has used that database", "give the server's --database or --data");
        loop {
            let old = self.get::<Vec<String>>(SERVER, SIGNING_KEYS).await?.ok_or_else(unused)?;
            if self.0.transact(vec![Write::put(SERVER, SIGNING_KEYS, &change(&old))?.if_still(&old)]).await? {
                return Ok(());
            }
        }
    }

    pub async fn has_cell_folder(&self, cell: &str) -> Result<bool> {
        Ok(self.get::<u64>(SERVER, &format!("cell/{cell}")).await?.is_some())
    }

    pub async fn note_cell_folder(&self, cell: &str) -> Result<()> {
        self.write_all(vec![Write::put(SERVER, &format!("cell/{cell}"), &ws_shared::time::now())?]).await
    }

    pub async fn token_request(&self, key: &str) -> Result<Option<TokenRequest>> {
        Ok(self.get(TOKEN_REQUESTS, key).await?.map(|request| request.value))
    }

    /// False if the key was used meanwhile.
    pub async fn add_requested_token(&self, key: &str, request: &TokenRequest, stored: &StoredToken) -> Result<bool> {
        let writes = [Write::put(TOKEN_REQUESTS, key, request)?, Write::put(TOKENS, &stored.token.id, stored)?];
        self.0.transact(writes.map(Write::if_absent).into()).await
    }

    /// Drops the requests that were made, and the tokens that expired, before the given times.
    pub async fn forget_old_tokens(&self, requested_before: u64, expired_before: u64) -> Result<()> {
        self.remove_where(TOKEN_REQUESTS, |request: TokenRequest| request.time < requested_before).await?;
        self.remove_where(super::people::SIGNED_OUT, |expires: u64| expires < requested_before).await?;
        self.remove_where(TOKENS, |stored: StoredToken| stored.token.expires.is_some_and(|time| time < expired_before))
            .await
    }

    async fn remove_where<T: DeserializeOwned>(&self, partition: &str, is_old: impl Fn(T) -> bool) -> Result<()> {
        let mut page = self.0.scan(partition, None, Order::Ascending, PAGE).await?;
        while let Some(last) = page.last() {
            let old = page.iter().filter(|item| serde_json::from_str(&item.value).is_ok_and(&is_old));
            self.write_all(old.map(|item| Write::delete(partition, &item.key)).collect()).await?;
            page = self.0.scan(partition, Some(&last.key), Order::Ascending, PAGE).await?;
        }
        Ok(())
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

    /// It does nothing if the token was revoked meanwhile.
    pub async fn note_token_used(&self, id: &str, time: u64) -> Result<()> {
        if let Some(old) = self.get::<StoredToken>(TOKENS, id).await? {
            let new =
                StoredToken { token: Token { last_used: Some(time), ..old.token.clone() }, hash: old.hash.clone() };
            self.0.transact(vec![Write::put(TOKENS, id, &new)?.if_still(&old)]).await?;
        }
        Ok(())
    }

    pub async fn tokens_after(&self, id: Option<&str>) -> Result<Vec<StoredToken>> {
        self.page(TOKENS, id, Order::Ascending, PAGE).await
    }
}
