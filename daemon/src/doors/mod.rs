//! What a request meets. A door translates it into calls of `access` and `project`, and their answers back.

pub mod api;
pub mod credentials;
pub mod failure;
pub mod git_http;
pub mod grpc;
pub mod lfs;
pub mod proxy;
mod ranges;
mod reply_stream;
mod request_body;
pub mod route;
pub mod web;
