//! The last tokens to be revoked, so that a process learns of all with one read.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::access::{SERVER, TOKENS};
use super::{Format, Records, Write};

const REVOKED: &str = "revoked";
const KEPT: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Revoked {
    format: Format,
    /// Of all revocations so far.
    pub count: u64,
    /// Ids, newest first.
    latest: Vec<String>,
}

impl Revoked {
    /// Those that were revoked after the count was `earlier`. None if it no longer has them all.
    pub fn since(&self, earlier: u64) -> Option<&[String]> {
        self.latest.get(..usize::try_from(self.count.checked_sub(earlier)?).ok()?)
    }

    fn and(&self, id: &str) -> Self {
        let latest = [id.to_owned()].into_iter().chain(self.latest.iter().cloned()).take(KEPT).collect();
        Self { format: Format, count: self.count + 1, latest }
    }
}

impl Records {
    pub async fn revoked(&self) -> Result<Revoked> {
        Ok(self.get(SERVER, REVOKED).await?.map(|revoked| revoked.value).unwrap_or_default())
    }

    pub async fn remove_token(&self, id: &str) -> Result<()> {
        loop {
            let old = self.get::<Revoked>(SERVER, REVOKED).await?;
            let new = old.as_deref().unwrap_or(&Revoked::default()).and(id);
            let writes = vec![Write::delete(TOKENS, id), Write::put(SERVER, REVOKED, &new)?.if_as(old.as_ref())];
            if self.0.transact(writes).await? {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_names_the_tokens_since_a_count_or_says_that_it_cannot() {
        let revoked = (1..=150).fold(Revoked::default(), |revoked, id| revoked.and(&id.to_string()));
        assert_eq!(revoked.since(148).unwrap(), ["150", "149"]);
        assert_eq!(
            [150, 50, 49, 151].map(|earlier| revoked.since(earlier).map(<[_]>::len)),
            [Some(0), Some(100), None, None]
        );
    }
}
