use anyhow::Result;
use ws_shared::proto::Webhook;

use super::{Records, Stored, Write};

const WEBHOOKS: &str = "webhooks";

impl Records {
    pub async fn add_webhook(&self, webhook: &Webhook) -> Result<()> {
        self.write_all(vec![Write::put(WEBHOOKS, &webhook.id, webhook)?]).await
    }

    pub async fn webhook(&self, id: &str) -> Result<Option<Stored<Webhook>>> {
        self.get(WEBHOOKS, id).await
    }

    pub async fn webhooks(&self) -> Result<Vec<Webhook>> {
        Ok(self.all(WEBHOOKS).await?.into_iter().map(|(_, webhook)| webhook.value).collect())
    }

    /// It does nothing if the webhook was removed or changed meanwhile.
    pub async fn replace_webhook(&self, old: &Stored<Webhook>, new: &Webhook) -> Result<()> {
        self.0.transact(vec![Write::put(WEBHOOKS, &old.id, new)?.if_still(old)]).await.map(drop)
    }

    pub async fn remove_webhook(&self, id: &str) -> Result<()> {
        self.write_all(vec![Write::delete(WEBHOOKS, id)]).await
    }
}
