//! A ticket: a few minutes of access to one project, and all that a replica trusts.

use serde::{Deserialize, Serialize};
use ws_shared::path_rules::PathRules;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Actor, Origin, role};
use ws_shared::settings::Settings;

use super::signer::{Claims, Signer};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub project_id: String,
    pub project: String,
    pub cell: String,
    pub role: String,
    pub actor: Actor,
    pub is_admin: bool,
    /// What the names of the projects that this admin may make start with.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub admin_prefix: String,
    pub token_id: String,
    pub expires: u64,
    /// If there are any, it may change only what these globs cover.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// For a fork: the token's rights in the project that it was forked from, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_source: Option<Rights>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rights {
    pub role: String,
    pub is_admin: bool,
}

impl Claims for Ticket {
    const PURPOSE: &'static str = "ticket1";

    fn expires(&self) -> u64 {
        self.expires
    }
}

impl Ticket {
    pub fn verify(signer: &Signer, signed: &str) -> Result<Self, Problem> {
        signer.verify(signed).ok_or_else(|| {
            Problem::new(Code::Unauthenticated, "the ticket is not valid or has expired", "call Locate for a new one")
        })
    }

    /// If the request names a project, it must be this one.
    pub fn require_project(&self, named: Option<&str>) -> Result<(), Problem> {
        if named.is_none_or(|name| name == self.project) {
            return Ok(());
        }
        Err(Problem::new(Code::Forbidden, "the ticket is for another project", "call Locate for this one"))
    }

    pub fn path_rules(&self, settings: &Settings) -> Result<PathRules, Problem> {
        PathRules::new(&self.paths, self.is_admin, settings)
    }

    /// From a fork's ticket.
    pub fn for_source(&self, origin: &Origin) -> Result<Self, Problem> {
        let Some(Rights { role, is_admin }) = self.in_source.clone() else {
            let message =
                format!("this token has no access to '{}', which '{}' was forked from", origin.project, self.project);
            return Err(Problem::new(
                Code::Forbidden,
                message,
                "use a token that may read the fork and write its source",
            ));
        };
        let (project_id, project) = (origin.project_id.clone(), origin.project.clone());
        Ok(Self { project_id, project, role, is_admin, in_source: None, ..self.clone() })
    }

    pub fn require_admin(&self) -> Result<(), Problem> {
        if self.is_admin { Ok(()) } else { Err(only_for_admins()) }
    }

    pub fn require_write(&self) -> Result<(), Problem> {
        if self.role == role::WRITE {
            return Ok(());
        }
        Err(Problem::read_only(&self.project))
    }
}

pub fn require_cell(meant: &str, own: &str) -> Result<(), Problem> {
    if meant == own {
        return Ok(());
    }
    let message = format!("the project is in cell '{meant}', and this server is of cell '{own}'");
    Err(Problem::new(Code::Forbidden, message, "go through the proxy, and check its WSD_CELLS"))
}

pub fn require_within(prefix: &str, name: &str) -> Result<(), Problem> {
    if name.starts_with(prefix) {
        return Ok(());
    }
    let message = format!("this token is an admin only of the names that start with '{prefix}'");
    Err(Problem::new(Code::Forbidden, message, "choose such a name, or use another token"))
}

pub fn only_for_admins() -> Problem {
    Problem::new(
        Code::Forbidden,
        "only an admin token may do this",
        "use the token in admin.token, in the server's data folder",
    )
}
