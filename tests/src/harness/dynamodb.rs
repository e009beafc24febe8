//! moto as DynamoDB, behind a relay that adds what the real service does and moto does not.

use std::collections::{HashMap, VecDeque};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::oneshot;
use ws_daemon::storage::database::Records;

use super::s3::{KEY, SECRET};
use super::world::{free_address, isolated};
use super::{Daemon, World, has_tool};

const PYTHON: &str = "python-with-moto";
const WRITE: &str = "TransactWriteItems";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DynamoFault {
    Throttle,
    /// A transaction is cancelled for this reason.
    Cancel(&'static str),
    /// A batch reads only its first key.
    UnprocessedKeys,
    /// A query ends after one item.
    ShortPage,
    /// A query does not see its first item yet, as when that item's transaction is being applied.
    LateItem,
    /// A transaction is made, and the connection breaks.
    LostReply,
    /// A transaction is made, the answer is an internal error, and its token is forgotten.
    LostOutcome,
}

impl DynamoFault {
    fn hits(self, operation: &str) -> bool {
        match self {
            Self::Throttle => true,
            Self::Cancel(_) => operation.starts_with("Transact"),
            Self::UnprocessedKeys => operation == "BatchGetItem",
            Self::ShortPage | Self::LateItem => operation == "Query",
            Self::LostReply | Self::LostOutcome => operation == WRITE,
        }
    }
}

struct Relay {
    moto: SocketAddr,
    http: reqwest::Client,
    faults: Mutex<VecDeque<DynamoFault>>,
    /// Transactions that were made, by their token.
    made: Mutex<HashMap<String, Value>>,
}

pub struct DynamoDb {
    _moto: Daemon,
    relay: Arc<Relay>,
    address: SocketAddr,
    _stop: oneshot::Sender<()>,
    _scratch: TempDir,
}

impl DynamoDb {
    /// None if moto is not installed.
    pub fn start() -> Option<Self> {
        if !has_tool(PYTHON) {
            return None;
        }
        let (scratch, moto) = (tempfile::tempdir().unwrap(), free_address());
        let mut command = isolated(PYTHON, scratch.path());
        command.args([
            "-c",
            include_str!("../../clients/serve_moto.py"),
            &moto.ip().to_string(),
            &moto.port().to_string(),
        ]);
        let mut server = Daemon::start(&mut command, &scratch.path().join("log"));
        server.wait_until("moto listens", || TcpStream::connect(moto).is_ok());

        let http = ws_sidecar::lfs::api::client().unwrap();
        let relay = Arc::new(Relay { moto, http, faults: Mutex::default(), made: Mutex::default() });
        let routes = axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(relay.clone());
        let (listener, (stop, stopped)) = (TcpListener::bind(free_address()).unwrap(), oneshot::channel());
        let address = listener.local_addr().unwrap();
        listener.set_nonblocking(true).unwrap();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).into_future());
                stopped.await.ok();
            });
        });
        Some(Self { _moto: server, relay, address, _stop: stop, _scratch: scratch })
    }

    pub fn url(&self) -> String {
        "dynamodb://test".into()
    }

    /// What a process needs beside the URL.
    pub fn variables(&self) -> Vec<(String, String)> {
        let endpoint = format!("http://{}", self.address);
        let all = [
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ENDPOINT_URL_DYNAMODB", &endpoint),
        ];
        all.map(|(name, value)| (name.into(), value.into())).into()
    }

    /// Not started yet.
    pub fn world(&self) -> World {
        let mut world = World::stopped().with("WSD_DATABASE", &self.url());
        world.variables.extend(self.variables());
        world
    }

    pub async fn connect(&self) -> anyhow::Result<Records> {
        Ok(Records(Arc::new(ws_daemon::storage::database::dynamodb::DynamoDb::open("test", &self.variables()).await?)))
    }

    /// Each in turn hits the next request that it can. Returns those that were still waiting, and now never will.
    pub fn inject(&self, faults: &[DynamoFault]) -> Vec<DynamoFault> {
        std::mem::replace(&mut *self.relay.faults.lock(), faults.to_vec().into()).into()
    }
}

fn error(status: StatusCode, name: &str, mut body: Value) -> Response {
    body["__type"] = format!("com.amazonaws.dynamodb.v20120810#{name}").into();
    (status, body.to_string()).into_response()
}

/// The rules of the real service that moto does not enforce, and one of ours.
fn breach(operation: &str, request: &Value) -> Option<&'static str> {
    fn has_bad_key(value: &Value) -> bool {
        let is_bad = |name| value[name]["S"].as_str().is_some_and(|key| !(1..=1024).contains(&key.len()));
        let mut inside =
            value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|all| all.values()));
        ["k", ":k", "p", ":p"].into_iter().any(is_bad) || inside.any(has_bad_key)
    }
    let writes = request["TransactItems"].as_array().into_iter().flatten();
    let bytes: usize = writes.filter_map(|write| write["Put"]["Item"]["v"]["S"].as_str()).map(str::len).sum();
    let read = if operation == "Query" { request } else { &request["RequestItems"]["test"] };
    [
        (has_bad_key(request), "a key is empty or too long"),
        (bytes > 4 << 20, "a transaction is over 4 MB"),
        (matches!(operation, "Query" | "BatchGetItem") && read["ConsistentRead"] != true, "a read may be stale"),
    ]
    .into_iter()
    .find_map(|(is_broken, rule)| is_broken.then_some(rule))
}

async fn answer(State(relay): State<Arc<Relay>>, mut headers: HeaderMap, body: String) -> Response {
    let operation = headers["x-amz-target"].to_str().unwrap().rsplit('.').next().unwrap().to_owned();
    let mut request: Value = serde_json::from_str(&body).unwrap();
    let refuse = |name, body| error(StatusCode::BAD_REQUEST, name, body);
    if let Some(rule) = breach(&operation, &request) {
        return refuse("ValidationException", json!({ "message": rule }));
    }
    let (fault, mut unread) = (relay.faults.lock().pop_front_if(|fault| fault.hits(&operation)), Vec::new());
    match fault {
        Some(DynamoFault::Throttle) => return refuse("ThrottlingException", json!({ "message": "too fast" })),
        Some(DynamoFault::Cancel(reason)) => {
            let mut reasons = vec![json!({ "Code": "None" }); request["TransactItems"].as_array().unwrap().len()];
            *reasons.last_mut().unwrap() = json!({ "Code": reason });
            return refuse("TransactionCanceledException", json!({ "CancellationReasons": reasons }));
        }
        Some(DynamoFault::UnprocessedKeys) => {
            unread = request["RequestItems"]["test"]["Keys"].as_array_mut().unwrap().split_off(1);
        }
        Some(DynamoFault::ShortPage) => request["Limit"] = 1.into(),
        _ => {}
    }
    let token = request["ClientRequestToken"].as_str().map(str::to_owned);
    match token.as_ref().and_then(|token| relay.made.lock().get(token).map(|made| *made == request)) {
        Some(true) => return "{}".into_response(),
        Some(false) => return refuse("IdempotentParameterMismatchException", json!({})),
        None => {}
    }
    headers.remove("content-length");
    let sent = relay.http.post(format!("http://{}", relay.moto)).headers(headers).body(request.to_string()).send();
    let Ok(reply) = sent.await else { return StatusCode::BAD_GATEWAY.into_response() };
    let (status, mut reply) = (reply.status(), reply.json::<Value>().await.unwrap_or_default());
    if status.is_success() && fault != Some(DynamoFault::LostOutcome) {
        relay.made.lock().extend(token.map(|token| (token, request)));
    }
    match fault {
        Some(DynamoFault::LostOutcome) => {
            return error(StatusCode::INTERNAL_SERVER_ERROR, "InternalServerError", json!({}));
        }
        Some(DynamoFault::LostReply) => {
            let broken = futures_util::stream::iter([Err::<String, _>(std::io::Error::other("lost"))]);
            return Body::from_stream(broken).into_response();
        }
        Some(DynamoFault::LateItem) => drop(reply["Items"].as_array_mut().unwrap().remove(0)),
        _ if !unread.is_empty() => reply["UnprocessedKeys"] = json!({ "test": { "Keys": unread } }),
        _ => {}
    }
    (status, reply.to_string()).into_response()
}
