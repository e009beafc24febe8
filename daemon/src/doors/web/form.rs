//! Forms that change files. Each is done once, however often it is sent, and merges with what happened since it was shown.

use anyhow::Result;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use ws_shared::merge::Repeats;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::Undone;
use ws_shared::rebase::Edit;

use super::page_request::{PageRequest, with};
use crate::project::edit::{Brought, Editing, Instruction, OnConflict, Safeguards, refusal};

/// Of any form. Paths that exist travel in the URL instead, where a browser leaves line breaks alone.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Fields {
    pub csrf: String,
    /// The change whose files it is about.
    pub at: u64,
    /// The head when it was shown, if that is another.
    #[serde(skip_serializing)]
    pub seen: Option<u64>,
    /// Names one opening of the editor.
    pub draft: String,
    pub name: String,
    pub text: String,
    pub message: String,
    pub keeps_copy: bool,
    /// The name is a folder's, even if there is none such yet.
    pub is_folder: bool,
    /// It comes from a page that showed what it would replace or leave out.
    pub confirmed: bool,
}

pub enum Step {
    Done(Undone),
    /// The URL of a page that shows what would happen.
    Ask(String),
}

/// Edits to make, and how.
pub struct Writing {
    pub edits: Vec<Edit>,
    pub brought: Brought,
    pub on_conflict: OnConflict,
    pub repeats: Option<Repeats>,
    /// As in `Safeguards`.
    pub as_seen: Option<Vec<String>>,
    pub is_dry_run: bool,
}

impl From<Vec<Edit>> for Writing {
    fn from(edits: Vec<Edit>) -> Self {
        let (brought, on_conflict) = (Brought::default(), OnConflict::ChangeNothing);
        Self { edits, brought, on_conflict, repeats: None, as_seen: None, is_dry_run: false }
    }
}

impl PageRequest {
    /// What a form needs: the sign-in's secret, and the change that it builds on.
    pub fn fields(&self, at: u64) -> Markup {
        html! { (self.person.csrf_field()) input type="hidden" name="at" value=(at); }
    }

    /// A button that posts at once. `at` is an earlier change that it is about.
    pub fn action(&self, url: &str, at: u64, label: &str) -> Markup {
        html! { form method="post" action=(url) { (self.fields(at)) input type="hidden" name="seen" value=(self.head()); button { (label) } } }
    }

    /// The buttons under a preview.
    pub fn confirmation(&self, url: &str, at: u64, label: &str, back: &str, more: Markup) -> Markup {
        html! { form .tools.confirm method="post" action=(url) {
         (self.fields(at)) (more)
         input type="hidden" name="seen" value=(self.head());
         input type="hidden" name="confirmed" value="true";
         @if self.may_write() { button .primary { (label) } }
         a .button href=(back) { "Cancel" }
        } }
    }

    pub fn admit(&self, fields: &Fields) -> Result<(), Problem> {
        self.person.check_csrf(&fields.csrf).and_then(|()| self.ticket.require_write())
    }

    pub fn safeguards(&self, fields: &Fields, as_seen: Option<Vec<String>>) -> Result<Safeguards> {
        let digest = Sha256::new().chain_update(&self.address).chain_update(serde_json::to_vec(fields)?).finalize();
        let draft = fields.draft.chars().filter(char::is_ascii_alphanumeric).take(32);
        let unit = format!("{}-{}", String::from_iter(draft), hex::encode(&digest[..12]));
        Ok(Safeguards { seen: fields.seen.unwrap_or(fields.at), unit: Some(unit), as_seen })
    }

    /// If a double click sent it twice, the work of the second fails or finds nothing to do. It then gets the first's answer.
    pub async fn once(&self, fields: &Fields, work: impl Future<Output = Result<Step>>) -> Result<Step> {
        self.admit(fields)?;
        match work.await {
            Ok(Step::Done(outcome)) if outcome.change > 0 => Ok(Step::Done(outcome)),
            other => self
                .web
                .replica
                .done_before(&self.ticket, &self.safeguards(fields, None)?)
                .await?
                .map(Step::Done)
                .map_or(other, Ok),
        }
    }

    /// The edits are of the files as they were after change `at`.
    pub async fn write(&self, fields: &Fields, at: u64, writing: Writing) -> Result<Undone> {
        let (Writing { edits, brought, on_conflict, repeats, as_seen, is_dry_run }, session) =
            (writing, self.person.session());
        let repeats = match repeats {
            Some(repeats) => repeats,
            None => self.web.replica.repeats_since(&self.ticket, &session, at).await?,
        };
        let (instruction, safeguards) = (Instruction::Write { at, edits, repeats }, self.safeguards(fields, as_seen)?);
        let message = fields.message.trim().into();
        let editing = Editing { instruction, brought, on_conflict, is_dry_run, message, session, safeguards };
        let outcome = self.web.replica.edit(&self.ticket, editing).await?;
        if outcome.change > 0 || outcome.conflicts.is_empty() {
            return Ok(outcome);
        }
        Err(Problem {
            hint: "look at that file as it is now, and at its history".into(),
            ..refusal(&outcome.conflicts)
        }
        .into())
    }
}

/// Back to the preview, if what it showed is no longer so.
pub fn or_ask_again(outcome: Result<Undone>, preview: &str) -> Result<Step> {
    match outcome {
        Err(error)
            if error.downcast_ref::<Problem>().is_some_and(|problem| problem.code == Code::PreconditionFailed) =>
        {
            Ok(Step::Ask(with(preview, "changed", true)))
        }
        outcome => outcome.map(Step::Done),
    }
}

impl Step {
    /// `url` gives the page that says that it is done.
    pub fn then(self, url: impl FnOnce(&Undone) -> String) -> Response {
        match self {
            Self::Done(outcome) => Redirect::to(&with(&url(&outcome), "saved", outcome.change)).into_response(),
            Self::Ask(preview) => Redirect::to(&preview).into_response(),
        }
    }
}
