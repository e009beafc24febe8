use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::future::try_join_all;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Change, Project, ProjectState, Token, role};
use ws_shared::settings::{KNOWLEDGE, PROJECT, STARTS_WITH, Settings};
use ws_shared::{random, time};

use super::Control;
use super::tokens::require_admin_of;
use crate::storage::database::ProjectRecord;
use crate::support::streams::Sink;

const PAGE: usize = 200;

impl Control {
    pub async fn create_project(&self, caller: &Token, wanted: Project) -> Result<ProjectRecord> {
        require_admin_of(caller, &wanted.name)?;
        check_name(&wanted.name)?;
        check_settings(&wanted.settings)?;
        let kind = match wanted.kind.as_str() {
            "" | PROJECT => PROJECT,
            KNOWLEDGE => KNOWLEDGE,
            other => {
                return Err(Problem::invalid(format!("there is no kind '{other}'"), "use project or knowledge").into());
            }
        };

        let project = Project {
            id: random::hex::<12>()?,
            kind: kind.into(),
            cell: self.placement.choose(&wanted.cell)?,
            created: time::now(),
            forked_from: None,
            settings: STARTS_WITH
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .chain(wanted.settings)
                .collect(),
            ..wanted
        };
        if !self.records.add_project(&project, &Default::default()).await? {
            return Err(name_taken(&project.name).into());
        }
        self.records.project(&project.id).await
    }

    /// Makes the project, unless there is one of that name that is as wanted. Also returns whether it is new.
    pub async fn ensure_project(&self, caller: &Token, wanted: Project) -> Result<(ProjectRecord, bool)> {
        let is_taken =
            |error: &anyhow::Error| error.downcast_ref::<Problem>().is_some_and(|problem| problem.code == Code::Exists);
        let (record, is_new) = match self.create_project(caller, wanted.clone()).await {
            Err(error) if is_taken(&error) => (self.reach(caller, &wanted.name).await?.0, false),
            created => (created?, true),
        };
        if !is_as_wanted(&record.project, &wanted) {
            let message = format!("project '{}' already exists, with another kind, cell or setting", wanted.name);
            return Err(
                Problem::new(Code::Exists, message, "choose another name, or change its settings with PATCH").into()
            );
        }
        Ok((record, is_new))
    }

    /// The record of the change that made its head, for a list of projects.
    pub async fn last_change(&self, record: &ProjectRecord) -> Result<Option<Change>> {
        self.records.change(&record.project.id, record.head.change).await
    }

    /// The project, and the caller's role in it. A caller without access does not learn whether it exists.
    pub async fn reach(&self, caller: &Token, name: &str) -> Result<(ProjectRecord, String)> {
        let (id, role) = match caller.grants.iter().find(|grant| grant.project == name) {
            _ if caller.administers(name) => (self.records.project_id(name).await?, role::WRITE),
            Some(grant) => (Some(grant.project_id.clone()), grant.role.as_str()),
            None => {
                let message = format!("project '{name}' does not exist, or this token has no access to it");
                let hint = "check the name with `wsctl project list`, or ask an admin for a token that covers it";
                return Err(Problem::new(Code::Forbidden, message, hint).into());
            }
        };
        let record = match id {
            Some(id) => self.records.find_project(&id).await?,
            None => None,
        };
        let problem = || match caller.administers(name) {
            true => {
                let hint = format!("create it with `wsctl project create {name}`, or see `wsctl project list`");
                Problem::new(Code::NotFound, format!("project '{name}' does not exist"), hint)
            }
            false => {
                let hint = "ask an admin for a new token: one made for a deleted project opens no other of that name";
                Problem::new(Code::NotFound, format!("project '{name}' was deleted"), hint)
            }
        };
        Ok((record.ok_or_else(problem)?, role.to_owned()))
    }

    /// One page of the projects that the caller reaches, and the name to go on after.
    pub async fn projects_after(
        &self,
        caller: &Token,
        name: Option<&str>,
    ) -> Result<(Vec<ProjectRecord>, Option<String>)> {
        self.project_page(caller, "", name, PAGE).await
    }

    /// The same, of at most `limit` names that start with `prefix`.
    pub async fn project_page(
        &self,
        caller: &Token,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<ProjectRecord>, Option<String>)> {
        let mut page = match caller.admin_scope() {
            Some(scope) => self.records.projects_starting(scope.max(prefix), after, limit + 1).await?,
            None => caller.grants.iter().map(|grant| (grant.project.clone(), grant.project_id.clone())).collect(),
        };
        let scope = caller.admin_scope().unwrap_or_default();
        page.retain(|(name, _)| name.starts_with(prefix) && name.starts_with(scope) && Some(name.as_str()) > after);
        let next = (page.len() > limit).then(|| page[limit - 1].0.clone());
        let records = page.iter().take(limit).map(|(_, id)| self.records.find_project(id));
        Ok((try_join_all(records).await?.into_iter().flatten().collect(), next))
    }

    pub async fn list_projects(&self, caller: &Token, replies: impl Sink<ProjectState>) -> Result<()> {
        let mut after = None;
        loop {
            let page;
            (page, after) = self.projects_after(caller, after.as_deref()).await?;
            for record in page {
                replies.send(record.into()).await?;
            }
            if after.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn set_project(
        &self,
        caller: &Token,
        name: &str,
        settings: &BTreeMap<String, String>,
    ) -> Result<ProjectRecord> {
        require_admin_of(caller, name)?;
        check_settings(settings)?;
        loop {
            let old = self.reach(caller, name).await?.0.project;
            let mut new = old.value.clone();
            new.settings.extend(settings.clone());
            if self.records.replace_project(&old, &new).await? {
                return self.records.project(&old.id).await;
            }
        }
    }

    pub async fn delete_project(&self, caller: &Token, name: &str) -> Result<()> {
        require_admin_of(caller, name)?;
        let remove = || async { self.records.remove_project(&self.reach(caller, name).await?.0.project).await };
        while !self.reserve.spend_on(remove).await? {}
        Ok(())
    }
}

/// What is left out may be anything.
fn is_as_wanted(project: &Project, wanted: &Project) -> bool {
    [(&wanted.kind, &project.kind), (&wanted.cell, &project.cell)]
        .iter()
        .all(|(asked, is)| asked.is_empty() || asked == is)
        && wanted.settings.iter().all(|(key, value)| project.settings.get(key) == Some(value))
}

pub fn name_taken(name: &str) -> Problem {
    Problem::new(
        Code::Exists,
        format!("project '{name}' already exists"),
        format!("choose another name, or use it: `wsctl attach {name} DIR`"),
    )
}

pub fn check_name(name: &str) -> Result<(), Problem> {
    let is_valid = name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !name.ends_with(".git");
    let hint = "use up to 100 letters, digits, '.', '_' and '-'; start with a letter or digit, and do not end in .git";
    if is_valid { Ok(()) } else { Err(Problem::invalid(format!("'{name}' cannot be a project's name"), hint)) }
}

fn check_settings(settings: &BTreeMap<String, String>) -> Result<(), Problem> {
    settings.iter().try_for_each(|(key, value)| match value.len() {
        ..=8192 => Settings::default().set(key, value),
        _ => Err(Problem::invalid(format!("the value for {key} is over 8KiB"), "shorten it")),
    })
}
