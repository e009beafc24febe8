//! Delivering each project's outbox to its webhooks. Each has a task and a cursor of its own, so none waits for another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::CONTENT_TYPE;
use sha2::Sha256;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use ws_shared::proto::{Change, Webhook};
use ws_shared::time::millis;

use crate::project::Replica;
use crate::project::read::feed::Follower;
use crate::storage::Storage;
use crate::storage::database::Duty;
use crate::support::addresses::Allowed;
use crate::support::{http_client, lag};

const POLL: Duration = Duration::from_secs(1);
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// Longer than a delivery can take, so that two replicas do not deliver at once.
const LEASE: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
#[group(id = "webhooks")]
pub struct Options {
    /// Ranges such as 10.1.0.0/16 that the webhooks of a prefix's admin may reach, besides public addresses
    #[arg(long, env = "WSD_WEBHOOK_ALLOW", value_name = "RANGE,...", default_value = "", hide_default_value = true)]
    pub webhook_allow: Allowed,
}

/// The time of the change that a webhook's receiver has yet to acknowledge.
type Undelivered = watch::Sender<Option<u64>>;

pub async fn run(replica: Arc<Replica>, storage: Storage, allowed: Allowed) {
    let mut tasks = HashMap::new();
    loop {
        if let Ok(webhooks) = storage.records.webhooks().await {
            let start = |id: &String, project_id: String| {
                let undelivered = Undelivered::new(None);
                let task = tokio::spawn(keep_delivering(
                    replica.follow(&project_id),
                    storage.clone(),
                    allowed.clone(),
                    id.clone(),
                    undelivered.clone(),
                ));
                (AbortOnDropHandle::new(task), undelivered)
            };
            let keep = |Webhook { id, project_id, .. }| {
                let task = tasks.remove(&id).unwrap_or_else(|| start(&id, project_id));
                (id, task)
            };
            tasks = webhooks.into_iter().map(keep).collect();
        }
        lag::report("webhooks", tasks.values().filter_map(|(_, undelivered)| *undelivered.borrow()).min());
        tokio::time::sleep(POLL).await;
    }
}

async fn keep_delivering(
    mut follower: Follower,
    storage: Storage,
    allowed: Allowed,
    id: String,
    undelivered: Undelivered,
) {
    let (mut http, mut pause) = (None, FIRST_PAUSE);
    loop {
        match deliver_next(&storage, &allowed, &mut http, &id, &undelivered).await {
            Ok(Step::Over) => return undelivered.send_modify(|time| *time = None),
            Ok(Step::Delivered) => pause = FIRST_PAUSE,
            Ok(Step::Idle) => follower.until_news().await,
            Ok(Step::LeftToAnother) => tokio::time::sleep(POLL).await,
            Err(error) => {
                tracing::warn!(webhook = id, "a delivery failed: {error:#}");
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
    }
}

enum Step {
    Delivered,
    Idle,
    /// Another replica has the lease.
    LeftToAnother,
    /// The webhook or its project was removed, or is of another cell.
    Over,
}

async fn deliver_next(
    storage: &Storage,
    allowed: &Allowed,
    http: &mut Option<reqwest::Client>,
    id: &str,
    undelivered: &Undelivered,
) -> Result<Step> {
    let Storage { records, cell, process_name, .. } = storage;
    let Some(webhook) = records.webhook(id).await? else { return Ok(Step::Over) };
    match records.find_project(&webhook.project_id).await? {
        None => return records.remove_webhook(id).await.map(|()| Step::Over),
        Some(record) if record.project.cell != *cell => return Ok(Step::Over),
        Some(_) => {}
    }
    let change = records.change(&webhook.project_id, webhook.delivered + 1).await?;
    undelivered.send_replace(change.as_ref().map(|change| change.time));
    let Some(change) = change else { return Ok(Step::Idle) };
    let is_ours = records.hold_lease(&webhook.project_id, Duty::Webhooks, process_name, millis(LEASE)).await?;
    // The last holder may have delivered it since it was read.
    if !is_ours || records.webhook(id).await?.is_none_or(|now| now.delivered != webhook.delivered) {
        return Ok(Step::LeftToAnother);
    }
    let http = match http {
        Some(http) => http,
        None if webhook.public_only => http.insert(http_client::confined_to(allowed)?),
        None => http.insert(http_client::new()?),
    };
    let sent = send(http, allowed, &webhook, &change).await;
    let (delivered, failure) = match &sent {
        Ok(()) => (change.number, String::new()),
        Err(error) => (webhook.delivered, error.root_cause().to_string()),
    };
    records.replace_webhook(&webhook, &Webhook { delivered, failure, ..webhook.value.clone() }).await?;
    sent.map(|()| Step::Delivered)
}

async fn send(http: &reqwest::Client, allowed: &Allowed, webhook: &Webhook, change: &Change) -> Result<()> {
    let url = webhook.url.parse()?;
    if webhook.public_only {
        allowed.check_literal(&url).map_err(anyhow::Error::msg)?;
    }
    let mut event = change.to_json();
    event["project"] = webhook.project.clone().into();
    let body = event.to_string();
    let signature =
        Hmac::<Sha256>::new_from_slice(webhook.secret.as_bytes())?.chain_update(&body).finalize().into_bytes();
    let request = http
        .post(url)
        .header(CONTENT_TYPE, "application/json")
        .header("x-workspaces-signature", format!("sha256={}", hex::encode(signature)));
    // A URL often holds a secret, so it stays out of errors.
    let status = request.body(body).timeout(ANSWER_TIME).send().await.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "the receiver answered {status}");
    Ok(())
}
