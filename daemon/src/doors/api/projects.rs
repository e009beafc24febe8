use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use serde::Deserialize;
use serde_json::Value;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Project, ProjectState};

use super::{Answer, Caller, InBody, InPath, InQuery, conditions, created_or_found, page, page_size};
use crate::access::Control;
use crate::project::read::condition::{Condition, Tags};
use crate::storage::database::ProjectRecord;

pub(super) fn shown(record: ProjectRecord) -> Value {
    ProjectState::from(record).to_json()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listing {
    prefix: String,
    after: Option<String>,
    limit: Option<usize>,
}

pub async fn list(
    State(control): State<Arc<Control>>,
    Caller(caller): Caller,
    InQuery(asked): InQuery<Listing>,
) -> Answer {
    let (after, limit) = (asked.after.as_deref().filter(|name| !name.is_empty()), page_size(asked.limit)?);
    let (records, next) = control.project_page(&caller, &asked.prefix, after, limit).await?;
    Ok(page(records.into_iter().map(shown), next))
}

pub async fn show(State(control): State<Arc<Control>>, Caller(caller): Caller, InPath(name): InPath<String>) -> Answer {
    Ok(Json(shown(control.reach(&caller, &name).await?.0)))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wanted {
    kind: String,
    cell: String,
    settings: BTreeMap<String, String>,
}

pub async fn create(
    State(control): State<Arc<Control>>,
    Caller(caller): Caller,
    InPath(name): InPath<String>,
    condition: Condition,
    InBody(Wanted { kind, cell, settings }): InBody<Wanted>,
) -> Answer<(StatusCode, Json<Value>)> {
    let wanted = Project { name, kind, cell, settings, ..Project::default() };
    let (record, is_new) = match condition {
        Condition { one_of: Some(_), .. } => return Err(conditions::not_taken(&header::IF_MATCH).into()),
        Condition { none_of: Some(Tags::Any), .. } => {
            (control.create_project(&caller, wanted).await.map_err(as_unmet_condition)?, true)
        }
        _ => control.ensure_project(&caller, wanted).await?,
    };
    Ok((created_or_found(is_new), Json(shown(record))))
}

fn as_unmet_condition(mut error: anyhow::Error) -> anyhow::Error {
    if let Some(taken @ Problem { code: Code::Exists, .. }) = error.downcast_mut() {
        taken.code = Code::PreconditionFailed;
    }
    error
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    settings: BTreeMap<String, String>,
}

pub async fn set(
    State(control): State<Arc<Control>>,
    Caller(caller): Caller,
    InPath(name): InPath<String>,
    InBody(Setting { settings }): InBody<Setting>,
) -> Answer {
    Ok(Json(shown(control.set_project(&caller, &name, &settings).await?)))
}

pub async fn delete(
    State(control): State<Arc<Control>>,
    Caller(caller): Caller,
    InPath(name): InPath<String>,
) -> Answer<StatusCode> {
    control.delete_project(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
