//! Signing a browser in and out. A link has a code for it, so that no token is ever in a URL.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{SignInCode, Token};
use ws_shared::time;

use super::Control;
use super::signer::Claims;
use super::tokens::hash;

const LONGEST: u64 = 24 * 3600 * 1000;

#[derive(Serialize, Deserialize)]
struct SignInLink {
    token_id: String,
    expires: u64,
}

impl Claims for SignInLink {
    const PURPOSE: &'static str = "signin1";

    fn expires(&self) -> u64 {
        self.expires
    }
}

impl Control {
    pub fn create_sign_in_code(&self, caller: &Token, ttl: u64) -> Result<SignInCode> {
        if ttl > LONGEST {
            return Err(Problem::invalid("a sign-in link lasts at most 24 hours", "give a shorter --ttl").into());
        }
        Ok(SignInCode {
            code: self.signer.sign(&SignInLink { token_id: caller.id.clone(), expires: time::now() + ttl })?,
        })
    }

    /// Signing in must work on a full disk too.
    pub async fn note_sign_in(&self, token: &Token) {
        self.records.note_sign_in(&token.user).await.ok();
    }

    /// `sign_in` is its secret. No copy of its cookie works afterwards.
    pub async fn sign_out(&self, sign_in: &str, expires: u64) -> Result<()> {
        let key = hash(sign_in);
        self.reserve.spend_on(|| self.records.sign_out(&key, expires)).await
    }

    pub async fn is_signed_out(&self, sign_in: &str) -> Result<bool> {
        self.records.is_signed_out(&hash(sign_in)).await
    }

    pub async fn redeem(&self, code: &str) -> Result<Token> {
        let expired = || {
            Problem::new(
                Code::Unauthenticated,
                "the sign-in link is not valid or has expired",
                "get a new one with `wsctl web`, or use a token",
            )
        };
        self.token_by_id(&self.signer.verify::<SignInLink>(code).ok_or_else(expired)?.token_id).await
    }
}
