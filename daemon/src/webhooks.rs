//! Delivering each project's outbox to its webhooks. Each has a task and a cursor of its own, so none waits for another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::CONTENT_TYPE;
use sha2::Sha256;
use tokio::task::JoinHandle;
use ws_shared::proto::{Change, Webhook};

use crate::git::Replica;
use crate::http_client;

const POLL: Duration = Duration::from_secs(1);
const ANSWER_TIME: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub async fn run(replica: Arc<Replica>) {
    let mut tasks = HashMap::<String, JoinHandle<()>>::new();
    loop {
        tasks.retain(|_, task| !task.is_finished());
        for Webhook { id, project_id, .. } in replica.storage.records.webhooks().await.unwrap_or_default() {
            tasks.entry(id.clone()).or_insert_with(|| tokio::spawn(keep_delivering(replica.clone(), id, project_id)));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Until the webhook or its project is removed.
async fn keep_delivering(replica: Arc<Replica>, id: String, project_id: String) {
    let (mut follower, mut http, mut pause) = (replica.follow(&project_id), None, FIRST_PAUSE);
    loop {
        match deliver_next(&replica, &mut http, &id).await {
            Ok(Step::Removed) => return,
            Ok(Step::Delivered) => pause = FIRST_PAUSE,
            Ok(Step::Idle) => follower.wait().await,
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
    Removed,
}

async fn deliver_next(replica: &Replica, http: &mut Option<reqwest::Client>, id: &str) -> Result<Step> {
    let records = &replica.storage.records;
    let Some(webhook) = records.webhook(id).await? else { return Ok(Step::Removed) };
    if records.find_project(&webhook.project_id).await?.is_none() {
        return records.remove_webhook(id).await.map(|()| Step::Removed);
    }
    let Some(change) = records.change(&webhook.project_id, webhook.delivered + 1).await? else { return Ok(Step::Idle) };
    let http = match http {
        Some(http) => http,
        None => http.insert(http_client::new()?),
    };
    let sent = send(http, &webhook, &change).await;
    let (delivered, failure) = match &sent {
        Ok(()) => (change.number, String::new()),
        Err(error) => (webhook.delivered, error.root_cause().to_string()),
    };
    records.replace_webhook(&webhook, &Webhook { delivered, failure, ..webhook.value.clone() }).await?;
    sent.map(|()| Step::Delivered)
}

async fn send(http: &reqwest::Client, webhook: &Webhook, change: &Change) -> Result<()> {
    let mut event = change.to_json();
    event["project"] = webhook.project.clone().into();
    let body = event.to_string();
    let signature =
        Hmac::<Sha256>::new_from_slice(webhook.secret.as_bytes())?.chain_update(&body).finalize().into_bytes();
    let request = http
        .post(&webhook.url)
        .header(CONTENT_TYPE, "application/json")
        .header("x-workspaces-signature", format!("sha256={}", hex::encode(signature)));
    // A URL often holds a secret, so it stays out of errors.
    let status = request.body(body).timeout(ANSWER_TIME).send().await.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "the receiver answered {status}");
    Ok(())
}
