//! The one shape of every error that a user sees: its cause and the next step.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    /// No credential, or a wrong, revoked or expired one.
    Unauthenticated,
    Forbidden,
    NotFound,
    Exists,
    Invalid,
    TooLarge,
    /// What the request's `If-Match` or `If-None-Match` asks for is not so.
    PreconditionFailed,
    /// The server cannot be reached or cannot serve now. Trying again may work.
    Unavailable,
    #[serde(other)]
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub code: Code,
    pub message: String,
    pub hint: String,
    /// From a rate limit: how long to send nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

impl Problem {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into(), retry_after_ms: None }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message, hint)
    }

    pub fn failed(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::Failed, message, hint)
    }

    pub fn read_only(project: &str) -> Self {
        let hint = format!("get a token that may write: `wsctl token create --user NAME --project {project}:write`");
        Self::new(Code::Forbidden, format!("this token is read-only for project '{project}'"), hint)
    }

    /// The problem that a server put in this status; none if the transport made the status up.
    pub fn in_status(status: &tonic::Status) -> Option<Self> {
        serde_json::from_slice(status.details()).ok()
    }

    /// For standard error.
    pub fn report(&self) -> String {
        let message = format!("error: {}", crate::text::one_line(&self.message));
        match self.hint.as_str() {
            "" => message,
            hint => format!("{message}\nhint: {}", crate::text::one_line(hint)),
        }
    }
}

impl From<Problem> for tonic::Status {
    fn from(problem: Problem) -> Self {
        let code = match problem.code {
            Code::Unauthenticated => tonic::Code::Unauthenticated,
            Code::Forbidden => tonic::Code::PermissionDenied,
            Code::NotFound => tonic::Code::NotFound,
            Code::Exists => tonic::Code::AlreadyExists,
            Code::Invalid => tonic::Code::InvalidArgument,
            Code::TooLarge => tonic::Code::ResourceExhausted,
            Code::PreconditionFailed => tonic::Code::FailedPrecondition,
            Code::Unavailable => tonic::Code::Unavailable,
            Code::Failed => tonic::Code::Internal,
        };
        let details = serde_json::to_vec(&problem).unwrap_or_default();
        Self::with_details(code, problem.message, details.into())
    }
}
