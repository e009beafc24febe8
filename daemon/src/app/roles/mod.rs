//! `wsd control`, `proxy`, `git` and `parser`: one role each, all configured by one set of variables.

pub mod control;
pub mod git;
pub mod parser;
pub mod proxy;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::access::Control;
use crate::storage::data_folder::DataFolder;
use crate::storage::parse_url;

#[derive(clap::Args)]
pub(crate) struct SharedDatabase {
    /// The fleet's database, as postgres://… or dynamodb://TABLE
    #[arg(long, env = "WSD_DATABASE", value_name = "URL", hide_env_values = true)]
    pub database: String,
}

#[derive(clap::Args)]
pub(crate) struct PublicUrl {
    /// The URL that clients use, if a proxy or another name stands between
    #[arg(long, env = "WSD_PUBLIC_URL", value_name = "URL", value_parser = parse_url)]
    pub public_url: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Tickets {
    /// How long a ticket lasts before its holder must renew it
    #[arg(long, env = "WSD_TICKET_TTL", value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    pub ticket_ttl: Duration,
    /// How long a browser stays signed in
    #[arg(long, env = "WSD_SIGN_IN_TTL", value_name = "TIME", default_value = "14d", value_parser = humantime::parse_duration)]
    pub sign_in_ttl: Duration,
}

#[derive(clap::Args)]
pub(crate) struct FirstAdmin {
    /// A file with a secret of your own, which becomes an admin token [default: write admin.token in the data folder]
    #[arg(long, env = "WSD_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,
}

impl FirstAdmin {
    pub async fn ensure(&self, control: &Control, data: Option<PathBuf>) -> Result<()> {
        if let Some(file) = &self.admin_token_file {
            return control.adopt_admin_token(file).await;
        }
        let data = DataFolder::locate(data)?;
        if !data.has_admin_token()? {
            data.write_admin_token(&control.create_admin_token().await?)?;
        }
        Ok(())
    }
}

pub(crate) async fn not_found(uri: axum::http::Uri) -> axum::response::Response {
    crate::doors::route::Route::of(uri.path()).not_found()
}
