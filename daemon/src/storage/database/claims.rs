//! A project's claims: one record for each name, which changes only by a conditional write.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::proto::Claim;

use super::{Format, Records, Stored, Write};

fn partition(project_id: &str) -> String {
    format!("claims/{project_id}")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClaimRecord {
    pub format: Format,
    /// It stays here after its time, until another takes its place.
    pub holder: Option<Claimant>,
    /// In the order that they came.
    pub waiting: Vec<Claimant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claimant {
    /// Whoever knows it may renew or release the claim, so it is never listed.
    pub id: String,
    pub claim: Claim,
}

impl ClaimRecord {
    /// Fails a transaction if the record is no longer as it was read.
    pub fn guard(read: &Stored<Self>, project_id: &str, name: &str) -> Write {
        Write::check(&partition(project_id), name, read)
    }
}

impl Records {
    pub async fn claim(&self, project_id: &str, name: &str) -> Result<Option<Stored<ClaimRecord>>> {
        self.get(&partition(project_id), name).await
    }

    pub async fn claims_among(
        &self,
        project_id: &str,
        names: &[String],
    ) -> Result<HashMap<String, Stored<ClaimRecord>>> {
        Ok(self.get_many(&partition(project_id), names).await?.into_iter().collect())
    }

    /// By name.
    pub async fn claims(&self, project_id: &str) -> Result<Vec<(String, Stored<ClaimRecord>)>> {
        self.all(&partition(project_id)).await
    }

    /// An empty record is removed. False if someone else changed it meanwhile.
    pub async fn replace_claim(
        &self,
        project_id: &str,
        name: &str,
        old: Option<&Stored<ClaimRecord>>,
        new: &ClaimRecord,
    ) -> Result<bool> {
        let partition = partition(project_id);
        let write = if *new == ClaimRecord::default() {
            Write::delete(&partition, name)
        } else {
            Write::put(&partition, name, new)?
        };
        self.0
            .transact(vec![match old {
                Some(old) => write.if_still(old),
                None => write.if_absent(),
            }])
            .await
    }
}
