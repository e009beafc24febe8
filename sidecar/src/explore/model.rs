//! A model behind an OpenAI-compatible endpoint.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::RETRY_AFTER;
use serde_json::{Value, json};
use ws_shared::problem::Problem;
use ws_shared::text::truncate;

const ROUTE: &str = "/chat/completions";
const MAX_REPLY_BYTES: usize = 4 << 20;
/// The two names for the longest reply. Older endpoints know only the first, and some newer models only the second.
const LIMITS: [&str; 2] = ["max_tokens", "max_completion_tokens"];
const CHECK: &str = "check WS_MODEL_URL, WS_MODEL and WS_MODEL_KEY; `wsctl search` needs no model";

pub struct Model {
    url: reqwest::Url,
    name: String,
    key: Option<String>,
    http: reqwest::Client,
    wants_newer_limit: AtomicBool,
}

pub struct Reply {
    pub message: Value,
    /// Sent and received, if the endpoint says.
    pub tokens: Option<u64>,
    /// Of those, what the model was given to read.
    pub tokens_read: Option<u64>,
}

pub enum Trouble {
    /// Asking again may work, after the time if there is one.
    Passing(String, Option<Duration>),
    Lasting(Problem),
}

impl Model {
    pub fn from_environment() -> Result<Self, Problem> {
        let variable =
            |name| std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let (Some(base), Some(name)) = (variable("WS_MODEL_URL"), variable("WS_MODEL")) else {
            let hint = "set WS_MODEL_URL to an OpenAI-compatible endpoint and WS_MODEL to a model; or use `wsctl search`, which needs none";
            return Err(Problem::failed("no model is set", hint));
        };
        let mut url =
            reqwest::Url::parse(&base).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(
                || Problem::invalid("WS_MODEL_URL is not a URL", "give one such as http://127.0.0.1:11434/v1"),
            )?;
        url.set_path(&format!("{}{ROUTE}", url.path().trim_end_matches('/').trim_end_matches(ROUTE)));
        Ok(Self {
            url,
            name,
            key: variable("WS_MODEL_KEY"),
            http: crate::lfs::api::client()?,
            wants_newer_limit: false.into(),
        })
    }

    /// `request` has the messages, and the tools if there are any.
    pub async fn complete(&self, request: &Value, most_tokens: u64, patience: Duration) -> Result<Reply, Trouble> {
        let is_newer = self.wants_newer_limit.load(Ordering::Relaxed);
        let with_limit = |name: &str| {
            let mut request = request.clone();
            request[name] = json!(most_tokens);
            request
        };
        match self.call(with_limit(LIMITS[usize::from(is_newer)]), patience).await {
            Err(Trouble::Lasting(problem)) if !is_newer && problem.message.contains(LIMITS[1]) => {
                self.wants_newer_limit.store(true, Ordering::Relaxed);
                self.call(with_limit(LIMITS[1]), patience).await
            }
            answered => answered,
        }
    }

    async fn call(&self, mut request: Value, patience: Duration) -> Result<Reply, Trouble> {
        request["model"] = json!(self.name);
        let mut call = self.http.post(self.url.clone()).json(&request).timeout(patience);
        if let Some(key) = &self.key {
            call = call.bearer_auth(key);
        }
        let mut response = call.send().await.map_err(lost)?;
        let (status, mut body) = (response.status(), Vec::new());
        let pause = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
            .map(Duration::from_secs);
        while let Some(piece) = response.chunk().await.map_err(lost)?.filter(|_| body.len() < MAX_REPLY_BYTES) {
            body.extend(piece);
        }
        let mut reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let [tokens, tokens_read] = ["total_tokens", "prompt_tokens"].map(|kind| reply["usage"][kind].as_u64());
        if let Some(message) =
            reply.pointer_mut("/choices/0/message").filter(|message| status.is_success() && message.is_object())
        {
            return Ok(Reply { message: message.take(), tokens, tokens_read });
        }
        // Some endpoints repeat the key in their complaint.
        let said = complaint_in(&reply).unwrap_or("it gave no message");
        let said = self.key.as_ref().map_or(said.to_owned(), |key| said.replace(key, "KEY"));
        let cause = format!("the model's endpoint answered {status}: {}", truncate(&said, 300));
        Err(match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => Trouble::Passing(cause, pause),
            _ if status.is_server_error() || status.is_success() => Trouble::Passing(cause, pause),
            _ => Trouble::Lasting(Problem::failed(cause, CHECK)),
        })
    }
}

/// Endpoints nest it in lists and under several names.
fn complaint_in(reply: &Value) -> Option<&str> {
    match reply {
        Value::Array(all) => all.iter().find_map(complaint_in),
        Value::Object(fields) => {
            ["error", "message", "detail", "msg"].iter().find_map(|name| complaint_in(fields.get(*name)?))
        }
        other => other.as_str(),
    }
}

/// The URL may hold a key, so it stays out.
fn lost(error: reqwest::Error) -> Trouble {
    let (is_late, is_absent, error) =
        (error.is_timeout(), error.is_connect() || error.is_builder(), anyhow::Error::from(error.without_url()));
    match (is_late, is_absent) {
        (true, _) => Trouble::Passing("the model did not answer in time".into(), None),
        (_, true) => {
            Trouble::Lasting(Problem::failed(format!("cannot reach the model: {}", error.root_cause()), CHECK))
        }
        _ => Trouble::Passing(format!("the model's answer broke off: {}", error.root_cause()), None),
    }
}
