//! What is kept of those who use the web page.

use anyhow::Result;
use ws_shared::time;

use super::{Records, Write};

const FIRST_SIGN_INS: &str = "first-sign-ins";
/// With the time at which each would have ended.
pub(super) const SIGNED_OUT: &str = "signed-out";

impl Records {
    pub async fn first_sign_in(&self, user: &str) -> Result<Option<u64>> {
        Ok(self.get(FIRST_SIGN_INS, user).await?.map(|time| time.value))
    }

    pub async fn note_sign_in(&self, user: &str) -> Result<()> {
        self.0.transact(vec![Write::put(FIRST_SIGN_INS, user, &time::now())?.if_absent()]).await.map(drop)
    }

    pub async fn sign_out(&self, sign_in: &str, expires: u64) -> Result<()> {
        self.write_all(vec![Write::put(SIGNED_OUT, sign_in, &expires)?]).await
    }

    pub async fn is_signed_out(&self, sign_in: &str) -> Result<bool> {
        Ok(self.get::<u64>(SIGNED_OUT, sign_in).await?.is_some())
    }
}
