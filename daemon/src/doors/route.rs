//! What a request's path says of it: who serves it, and how its caller wants to hear of a failure.

use axum::response::{IntoResponse, Response};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{control_server, repository_server};

use super::failure::{self, GitFailure, HttpFailure};
use super::web;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route<'a> {
    ControlRpc,
    ControlApi,
    /// Signing in, the list of projects, and all that is not known.
    ControlPage,
    /// With the method.
    RepositoryRpc(&'a str),
    /// These four have the project's name.
    Git(&'a str),
    Lfs(&'a str),
    ProjectApi(&'a str),
    ProjectPage(&'a str),
    /// With the signed permit.
    Content(&'a str),
}

impl<'a> Route<'a> {
    pub fn of(path: &'a str) -> Self {
        let repository = |name: &'a str| name.strip_suffix(".git").unwrap_or(name);
        match path.splitn(7, '/').skip(1).collect::<Vec<_>>()[..] {
            [control_server::SERVICE_NAME, ..] => Self::ControlRpc,
            [repository_server::SERVICE_NAME, method, ..] => Self::RepositoryRpc(method),
            ["git", name, "info", "lfs", ..] => Self::Lfs(repository(name)),
            ["git", name, ..] => Self::Git(repository(name)),
            ["api", "v1", "projects", name, _, ..] => Self::ProjectApi(name),
            ["api", ..] => Self::ControlApi,
            ["p", name, ..] => Self::ProjectPage(name),
            ["content", permit, ..] => Self::Content(permit),
            _ => Self::ControlPage,
        }
    }

    pub fn project(self) -> Option<&'a str> {
        match self {
            Self::Git(name) | Self::Lfs(name) | Self::ProjectApi(name) | Self::ProjectPage(name) => Some(name),
            _ => None,
        }
    }

    /// For metrics.
    pub fn kind(self) -> &'static str {
        match self {
            Self::ControlRpc | Self::RepositoryRpc(_) => "grpc",
            Self::ControlApi | Self::ProjectApi(_) => "api",
            Self::ControlPage | Self::ProjectPage(_) => "page",
            Self::Git(_) => "git",
            Self::Lfs(_) | Self::Content(_) => "lfs",
        }
    }

    pub fn refuse(self, error: impl Into<anyhow::Error>) -> Response {
        match self {
            Self::ControlRpc | Self::RepositoryRpc(_) => failure::status(error.into()).into_http(),
            Self::ControlPage | Self::ProjectPage(_) => web::refusal(error.into()),
            Self::Git(_) => GitFailure::from(error).into_response(),
            _ => HttpFailure::from(error).into_response(),
        }
    }

    pub fn not_found(self) -> Response {
        self.refuse(match self {
            Self::ControlApi | Self::ProjectApi(_) => {
                Problem::new(Code::NotFound, "the API has no such route", "see /api/v1/openapi.json")
            }
            _ => Problem::new(Code::NotFound, "there is no such page", "check the link"),
        })
    }
}
