//! The Git LFS API, a request at a time.

use prost::Message;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use ws_shared::lfs::pointer::Pointer;

use super::World;

pub struct LfsClient {
    runtime: tokio::runtime::Runtime,
    http: reqwest::Client,
    url: String,
    token: String,
}

impl LfsClient {
    pub fn new(world: &World, project: &str) -> Self {
        Self {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            http: ws_sidecar::lfs::api::client().unwrap(),
            url: format!("{}/git/{project}.git/info/lfs/objects/batch", world.url()),
            token: world.token("raw", &["--project", project]),
        }
    }

    fn send(&self, request: RequestBuilder) -> (u16, Vec<u8>) {
        self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.bytes().await.unwrap().into())
        })
    }

    pub fn post(&self, body: &Value) -> (u16, Value) {
        let (status, body) = self.send(self.http.post(&self.url).basic_auth("any", Some(&self.token)).json(body));
        (status, serde_json::from_slice(&body).unwrap())
    }

    /// To Git's own route, beside the batch API.
    pub fn push(&self, body: &str) -> (u16, String) {
        let request = self.http.post(self.url.replace("info/lfs/objects/batch", "git-receive-pack"));
        let (status, body) = self.send(request.basic_auth("any", Some(&self.token)).body(body.to_owned()));
        (status, String::from_utf8_lossy(&body).into())
    }

    /// The answer for one content.
    pub fn batch(&self, operation: &str, content: &[u8]) -> Value {
        self.post(&json!({"operation": operation, "objects": [Pointer::of_bytes(content)]})).1["objects"][0].take()
    }

    /// The same, as a sidecar asks.
    pub fn batch_for_chunks(&self, operation: &str, content: &[u8]) -> Value {
        let Pointer { oid, size } = Pointer::of_bytes(content);
        self.post(&json!({"operation": operation, "objects": [{"oid": oid, "size": size, "ws-chunks": 1}]})).1["objects"][0].take()
    }

    pub fn step<T: Message + Default>(&self, link: &Value, name: &str, message: impl Message) -> T {
        let request = self.http.post(format!("{}/{name}", link["href"].as_str().unwrap()));
        let (status, answer) = self.send(request.body(message.encode_to_vec()));
        assert_eq!(status, 200, "{}", String::from_utf8_lossy(&answer));
        T::decode(&answer[..]).unwrap()
    }

    fn follow(&self, method: Method, link: &Value) -> RequestBuilder {
        let request = self.http.request(method, link["href"].as_str().unwrap());
        let headers = link["header"].as_object().into_iter().flatten();
        headers.fold(request, |request, (name, value)| request.header(name, value.as_str().unwrap()))
    }

    pub fn put(&self, link: &Value, content: &[u8]) -> u16 {
        self.send(self.follow(Method::PUT, link).body(content.to_vec())).0
    }

    pub fn verify(&self, link: &Value) -> u16 {
        self.send(self.follow(Method::POST, link)).0
    }

    pub fn get(&self, link: &Value) -> (u16, Vec<u8>) {
        self.send(self.follow(Method::GET, link))
    }
}
