//! Making a token once, however often a caller that lost the answer asks for it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use prost::Message;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{CreateTokenRequest, CreatedToken, Token};
use ws_shared::{random, time};

use super::Control;
use super::tokens::{PREFIX, hash, stored, token_id};
use crate::storage::database::TokenRequest;

const DAY: u64 = 24 * 3600 * 1000;
/// For so long an expired token is told that it expired, and listed.
const EXPIRED_KEPT: u64 = 30 * DAY;
const SWEEP_INTERVAL: Duration = Duration::from_secs(6 * 3600);

impl Control {
    /// Also returns whether this call made it.
    pub async fn create_token_once(
        &self,
        (caller, caller_secret): (&Token, &str),
        key: &str,
        wanted: CreateTokenRequest,
    ) -> Result<(CreatedToken, bool)> {
        let (key, fingerprint) = (hash(&format!("{} {key}", caller.id)), hash(&hex::encode(wanted.encode_to_vec())));
        let secret_of =
            |request: &TokenRequest| format!("{PREFIX}{}", &hash(&format!("{} {caller_secret}", request.salt))[..48]);
        let used =
            |what| Problem::new(Code::Exists, format!("that idempotency key {what}"), "use a new key for a new token");
        loop {
            if let Some(earlier) = self.records.token_request(&key).await? {
                if earlier.fingerprint != fingerprint {
                    return Err(used("was used for another request").into());
                }
                let secret = secret_of(&earlier);
                let found = self.records.token(&token_id(&secret)).await?;
                let token = found.ok_or_else(|| used("made a token that has been revoked"))?.token;
                return Ok((CreatedToken { secret, token: Some(token) }, false));
            }
            let request =
                TokenRequest { salt: random::hex::<16>()?, fingerprint: fingerprint.clone(), time: time::now() };
            let secret = secret_of(&request);
            let new = stored(self.token_as_asked(caller, wanted.clone()).await?, &secret);
            if self.records.add_requested_token(&key, &request, &new).await? {
                return Ok((CreatedToken { secret, token: Some(new.token) }, true));
            }
        }
    }

    /// A token for each sandbox adds up.
    pub async fn keep_forgetting_tokens(self: Arc<Self>) {
        loop {
            let ago = |time| time::now().saturating_sub(time);
            if let Err(error) = self.records.forget_old_tokens(ago(DAY), ago(EXPIRED_KEPT)).await {
                tracing::warn!("cannot drop old tokens: {error:#}");
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}
