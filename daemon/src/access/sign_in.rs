//! A code for a link that signs a browser in, so that no token is ever in a URL.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{SignInCode, Token};
use ws_shared::time;

use super::Control;
use super::signer::Claims;

const LONGEST: u64 = 24 * 3600 * 1000;

#[derive(Serialize, Deserialize)]
struct Invitation {
    token_id: String,
    expires: u64,
}

impl Claims for Invitation {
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
            code: self.signer.sign(&Invitation { token_id: caller.id.clone(), expires: time::now() + ttl })?,
        })
    }

    pub async fn redeem(&self, code: &str) -> Result<Token> {
        let expired = || {
            Problem::new(
                Code::Unauthenticated,
                "the sign-in link is not valid or has expired",
                "get a new one with `wsctl web`, or use a token",
            )
        };
        self.token_by_id(&self.signer.verify::<Invitation>(code).ok_or_else(expired)?.token_id).await
    }
}
