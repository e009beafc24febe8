//! DynamoDB's protocol: signed JSON over HTTP, sent again while that may help.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting, AwsAuthorizer, AwsCredentialProvider};
use serde_json::Value;
use ws_shared::problem::Problem;
use ws_shared::random;

use crate::storage::blobs::require_credentials;
use crate::support::http_client;

const PATIENCE: Duration = Duration::from_secs(10);
const ATTEMPT_TIME: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Errors and reasons for a cancellation that say: nothing was done, so try later.
const BUSY: [&str; 8] = [
    "TransactionConflict",
    "ThrottlingError",
    "ProvisionedThroughputExceeded",
    "TransactionConflictException",
    "ThrottlingException",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "LimitExceededException",
];

/// An answer that sending the request again would not change.
#[derive(Debug)]
pub struct Refusal {
    /// The error's name, or the reason that a transaction was cancelled.
    kind: String,
    message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Refusal {}

impl Refusal {
    fn read(body: &Value) -> Self {
        let name = body["__type"].as_str().and_then(|name| name.rsplit('#').next()).unwrap_or("an unknown answer");
        let reasons = body["CancellationReasons"].as_array().into_iter().flatten();
        let reasons = reasons.filter_map(|reason| reason["Code"].as_str()).filter(|code| *code != "None");
        let kind = reasons.min_by_key(|code| BUSY.contains(code)).unwrap_or(name);
        Self { kind: kind.into(), message: body["message"].as_str().or(body["Message"].as_str()).unwrap_or("").into() }
    }

    /// None if the request was refused in that way.
    pub fn allow(kind: &str, result: Result<Value>) -> Result<Option<Value>> {
        match result {
            Err(error) if error.downcast_ref::<Self>().is_some_and(|refusal| refusal.kind == kind) => Ok(None),
            result => result.map(Some),
        }
    }
}

enum Failure {
    Refused(Refusal),
    NotDone(anyhow::Error),
    PerhapsDone(anyhow::Error),
}

/// Pauses that grow, at random so that rivals part.
pub struct Backoff {
    pause: Duration,
    deadline: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self::lasting(PATIENCE)
    }

    pub fn lasting(time: Duration) -> Self {
        Self { pause: Duration::from_millis(20), deadline: Instant::now() + time }
    }

    /// False once the time is up.
    pub async fn sleep(&mut self) -> bool {
        tokio::time::sleep(self.pause.mul_f64(fastrand::f64())).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Instant::now() < self.deadline
    }
}

pub struct Api {
    http: reqwest::Client,
    endpoint: reqwest::Url,
    region: String,
    credentials: AwsCredentialProvider,
}

impl Api {
    pub fn new(variables: &[(String, String)]) -> Result<Self> {
        let variable = |names: [&str; 2]| {
            let find = |name| variables.iter().find(|(key, value)| key == name && !value.is_empty());
            names.into_iter().find_map(find).map(|(_, value)| value.clone())
        };
        // A guess would make a new, empty table in another region.
        let region = variable(["AWS_REGION", "AWS_DEFAULT_REGION"])
            .ok_or_else(|| Problem::invalid("DynamoDB needs a region", "set AWS_REGION"))?;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint = variable(["AWS_ENDPOINT_URL_DYNAMODB", "AWS_ENDPOINT_URL"])
            .unwrap_or_else(|| format!("https://dynamodb.{region}.{domain}"));
        let endpoint = reqwest::Url::parse(&endpoint)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@'))
            .ok_or_else(|| {
                let hint = "check AWS_REGION, and give AWS_ENDPOINT_URL_DYNAMODB as https://HOST";
                Problem::invalid("DynamoDB's endpoint is malformed", hint)
            })?;
        let http = http_client::new()?;
        // The library offers its chain of credentials only as part of an S3 client.
        let settings = variables
            .iter()
            .filter(|(name, _)| name.starts_with("AWS_"))
            .filter_map(|(name, value)| Some((name.to_lowercase().parse::<Setting>().ok()?, value)))
            .fold(AmazonS3Builder::new(), |settings, (key, value)| settings.with_config(key, value));
        require_credentials("DynamoDB", &settings)?;
        let credentials = settings.with_region(&region).with_bucket_name("unused").build()?.credentials().clone();
        Ok(Self { http, endpoint, region, credentials })
    }

    pub async fn call(&self, operation: &str, mut request: Value) -> Result<Value> {
        let (mut backoff, mut is_in_doubt) = (Backoff::new(), false);
        loop {
            // Under the same token, a transaction that was made is acknowledged again, and not made twice.
            if operation == "TransactWriteItems" && !is_in_doubt {
                request["ClientRequestToken"] = random::hex::<16>()?.into();
            }
            let attempt = tokio::time::timeout(ATTEMPT_TIME, self.send(operation, request.to_string())).await;
            let cause = match attempt.unwrap_or_else(|late| Err(Failure::PerhapsDone(late.into()))) {
                Ok(reply) => return Ok(reply),
                // The condition may have failed on what the earlier attempt wrote.
                Err(Failure::Refused(refusal)) if is_in_doubt && refusal.kind == super::CONDITION_FAILED => {
                    anyhow::bail!("the answer to a transaction was lost, and its outcome is unknown")
                }
                Err(Failure::Refused(refusal)) => return Err(refusal.into()),
                Err(Failure::NotDone(cause)) => cause,
                Err(Failure::PerhapsDone(cause)) => {
                    is_in_doubt = true;
                    cause
                }
            };
            if !backoff.sleep().await {
                return Err(cause.context(format!("{operation} did not succeed in {PATIENCE:?}")));
            }
        }
    }

    async fn send(&self, operation: &str, body: String) -> Result<Value, Failure> {
        let request = self.sign(operation, body).await.map_err(Failure::NotDone)?;
        let broken = |error: reqwest::Error| {
            if error.is_connect() { Failure::NotDone(error.into()) } else { Failure::PerhapsDone(error.into()) }
        };
        let reply = request.send().await.map_err(broken)?;
        let (status, body) = (reply.status(), reply.bytes().await.map_err(broken)?);
        let body = serde_json::from_slice(&body);
        if status.is_success() {
            return body.context("the answer is not JSON").map_err(Failure::PerhapsDone);
        }
        let refusal = Refusal::read(&body.unwrap_or_else(|_| serde_json::json!({ "message": status.to_string() })));
        Err(if status.is_server_error() || refusal.kind == "TransactionInProgressException" {
            Failure::PerhapsDone(refusal.into())
        } else if BUSY.contains(&&*refusal.kind) || status == reqwest::StatusCode::TOO_MANY_REQUESTS {
            Failure::NotDone(refusal.into())
        } else {
            Failure::Refused(refusal)
        })
    }

    async fn sign(&self, operation: &str, body: String) -> Result<reqwest::RequestBuilder> {
        let body = bytes::Bytes::from(body);
        let mut request = axum::http::Request::post(self.endpoint.as_str())
            .header("content-type", "application/x-amz-json-1.0")
            .header("x-amz-target", format!("DynamoDB_20120810.{operation}"))
            .body(body.clone().into())?;
        let credential = self.credentials.get_credential().await?;
        AwsAuthorizer::new(&credential, "dynamodb", &self.region).try_authorize(&mut request, None)?;
        Ok(self.http.post(self.endpoint.clone()).headers(request.into_parts().0.headers).body(body))
    }
}
