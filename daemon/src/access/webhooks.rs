use anyhow::Result;
use reqwest::Url;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{AddWebhookRequest, Token, Webhook};
use ws_shared::random;

use super::Control;
use super::tokens::require_admin_of;
use crate::support::errors::no_such_change;

const MAX_PER_PROJECT: usize = 20;
const MAX_URL_BYTES: usize = 2000;

impl Control {
    pub async fn add_webhook(
        &self,
        caller: &Token,
        AddWebhookRequest { project, url, after }: AddWebhookRequest,
    ) -> Result<Webhook> {
        if self.webhooks(caller, &project).await?.len() >= MAX_PER_PROJECT {
            return Err(Problem::invalid(
                format!("a project has at most {MAX_PER_PROJECT} webhooks"),
                "remove one with `wsctl webhook remove`",
            )
            .into());
        }
        let is_usable = |parsed: &Url| url.len() <= MAX_URL_BYTES && matches!(parsed.scheme(), "http" | "https");
        let unusable = || Problem::invalid("that is not a webhook's URL", "give one such as https://example.com/hook");
        let parsed = Url::parse(&url).ok().filter(is_usable).ok_or_else(unusable)?;
        // An admin of a prefix is a tenant, and the server's private network is not theirs to call.
        let public_only = !caller.admin;
        if public_only {
            self.webhook_addresses.check_literal(&parsed).map_err(|why| {
                let hint = "give a public URL, or ask the server's operator to allow the range with --webhook-allow";
                Problem::new(Code::Forbidden, format!("this token's webhooks cannot go there: {why}"), hint)
            })?;
        }
        let (record, _) = self.reach(caller, &project).await?;
        let delivered = after.unwrap_or(record.head.change);
        if delivered > record.head.change {
            return Err(no_such_change(delivered, record.head.change).into());
        }
        let webhook = Webhook {
            id: random::hex::<6>()?,
            project,
            project_id: record.project.value.id,
            url,
            secret: random::hex::<24>()?,
            delivered,
            failure: String::new(),
            public_only,
        };
        self.records.add_webhook(&webhook).await?;
        Ok(webhook)
    }

    /// Without their secrets.
    pub async fn webhooks(&self, caller: &Token, project: &str) -> Result<Vec<Webhook>> {
        require_admin_of(caller, project)?;
        let id = self.reach(caller, project).await?.0.project.value.id;
        let own = self.records.webhooks().await?.into_iter().filter(|webhook| webhook.project_id == id);
        Ok(own.map(|webhook| Webhook { secret: String::new(), ..webhook }).collect())
    }

    pub async fn remove_webhook(&self, caller: &Token, project: &str, id: &str) -> Result<()> {
        if !self.webhooks(caller, project).await?.iter().any(|webhook| webhook.id == id) {
            return Err(Problem::new(
                Code::NotFound,
                format!("project '{project}' has no webhook '{id}'"),
                "see the ids with `wsctl webhook list`",
            )
            .into());
        }
        self.records.remove_webhook(id).await
    }
}
