//! The web page, a request at a time.

use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, redirect};

use super::World;

pub struct Visitor {
    runtime: tokio::runtime::Runtime,
    http: reqwest::Client,
    url: String,
    pub cookie: String,
    pub csrf: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn is(&self, status: u16, words: &[&str]) -> &Self {
        assert!(
            self.status == status && words.iter().all(|word| self.body.contains(word)),
            "expected {status} and {words:?}, got {} {}",
            self.status,
            self.body
        );
        self
    }
}

impl Visitor {
    pub fn new(world: &World) -> Self {
        // It also sets up TLS, which a client needs even to speak plain HTTP.
        ws_daemon::support::http_client::new().unwrap();
        let http = reqwest::Client::builder().no_proxy().redirect(redirect::Policy::none()).build().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { runtime, http, url: world.url(), cookie: String::new(), csrf: String::new() }
    }

    pub fn signed_in(world: &World, token: &str) -> Self {
        let mut visitor = Self::new(world);
        visitor.cookie =
            visitor.post("/sign-in", &[("token", token)]).header("set-cookie").split(';').next().unwrap().into();
        visitor.csrf = visitor.get("/").body.split(r#"name="csrf" value=""#).nth(1).unwrap()[..32].into();
        visitor
    }

    pub fn send(&self, request: RequestBuilder) -> Reply {
        self.runtime.block_on(async {
            let reply = request.header("cookie", &self.cookie).send().await.unwrap();
            Reply {
                status: reply.status().as_u16(),
                headers: reply.headers().clone(),
                body: reply.text().await.unwrap(),
            }
        })
    }

    pub fn get(&self, route: &str) -> Reply {
        self.send(self.http.get(format!("{}{route}", self.url)))
    }

    pub fn form(&self, route: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let encoded =
            reqwest::Url::parse_with_params(&self.url, fields.iter().chain(&[("csrf", self.csrf.as_str())])).unwrap();
        let request =
            self.http.post(format!("{}{route}", self.url)).header("content-type", "application/x-www-form-urlencoded");
        request.body(encoded.query().unwrap().to_owned())
    }

    pub fn post(&self, route: &str, fields: &[(&str, &str)]) -> Reply {
        self.send(self.form(route, fields))
    }

    pub fn upload(&self, route: &str, at: u64, name: &str, content: &[u8]) -> Reply {
        let part = |name: &str| format!("\r\n--cut\r\nContent-Disposition: form-data; name={name}\r\n\r\n");
        let start =
            [part("csrf"), self.csrf.clone(), part("at"), at.to_string(), part(&format!("files; filename=\"{name}\""))]
                .concat();
        let request =
            self.http.post(format!("{}{route}", self.url)).header("content-type", "multipart/form-data; boundary=cut");
        self.send(request.body([start.trim_start().as_bytes(), content, b"\r\n--cut--\r\n"].concat()))
    }
}
