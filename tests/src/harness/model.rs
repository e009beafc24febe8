//! An OpenAI-compatible endpoint that follows a script.

use std::net::TcpListener;
use std::sync::Arc;

use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

#[derive(Clone)]
pub enum Line {
    Says(Value),
    /// With `Retry-After` in seconds. Its message repeats the request's key.
    Refuses(u16, u64),
    Garbles,
    Hangs,
}

/// A message with these pairs of tool and arguments.
pub fn calls(calls: &[(&str, &str)]) -> Line {
    let call = |(id, (name, arguments)): (usize, &(&str, &str))| json!({"id": id.to_string(), "function": {"name": name, "arguments": arguments}});
    Line::Says(json!({"content": null, "tool_calls": Vec::from_iter(calls.iter().enumerate().map(call))}))
}

/// Gives the body of an endpoint's refusal of a request, if it breaks the endpoint's rule.
pub type Rule = fn(&Value) -> Option<Value>;

pub struct ScriptedModel {
    pub url: String,
    requests: Arc<Mutex<Vec<Value>>>,
    _runtime: Runtime,
}

impl ScriptedModel {
    /// The last line repeats. Each answer costs 1,000 tokens.
    pub fn start(script: Vec<Line>) -> Self {
        Self::enforcing(script, |_| None, u64::MAX)
    }

    /// A refused request is not counted. Like Ollama, it reads no more than its `context` in tokens, and goes on.
    pub fn enforcing(script: Vec<Line>, rule: Rule, context: u64) -> Self {
        let (listener, runtime) = (TcpListener::bind("127.0.0.1:0").unwrap(), Runtime::new().unwrap());
        let (url, requests) =
            (format!("http://{}/v1", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let noted = requests.clone();
        let answer = async move |headers: HeaderMap, Json(mut request): Json<Value>| {
            if let Some(refusal) = rule(&request) {
                return (StatusCode::BAD_REQUEST, Json(refusal)).into_response();
            }
            let usage =
                json!({"total_tokens": 1000, "prompt_tokens": context.min(request.to_string().len() as u64 / 4)});
            let key = headers.get(header::AUTHORIZATION).map(|key| key.to_str().unwrap().to_owned());
            request["authorization"] = json!(key);
            let line = script[noted.lock().len().min(script.len() - 1)].clone();
            noted.lock().push(request);
            match line {
                Line::Says(message) => Json(json!({"choices": [{"message": message}], "usage": usage})).into_response(),
                Line::Refuses(status, seconds) => {
                    let complaint = Json(json!({"error": {"message": format!("not for {key:?}")}}));
                    (StatusCode::from_u16(status).unwrap(), [(header::RETRY_AFTER, seconds.to_string())], complaint)
                        .into_response()
                }
                Line::Garbles => "<html>".into_response(),
                Line::Hangs => std::future::pending().await,
            }
        };
        let routes = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
        listener.set_nonblocking(true).unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await });
        Self { url, requests, _runtime: runtime }
    }

    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().clone()
    }

    /// What the tools answered, in order.
    pub fn answers(&self) -> Vec<String> {
        let last = self.requests().pop().unwrap();
        let answers = last["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
        answers.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
    }
}
