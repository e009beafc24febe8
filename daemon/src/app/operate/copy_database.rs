//! How one machine grows into a fleet.

use std::path::PathBuf;

use anyhow::Result;
use ws_shared::problem::Problem;
use ws_shared::text::count;

use crate::storage::data_folder::DataFolder;
use crate::storage::database::Records;
use crate::storage::database::sqlite::{self, Stopped};

#[derive(clap::Args)]
pub struct Options {
    /// A database that holds no project, as postgres://… or dynamodb://TABLE
    #[arg(long, env = "WSD_TO", value_name = "URL", hide_env_values = true)]
    to: String,
    /// The server's data folder [default: your data folder]
    #[arg(long, env = "WSD_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The server's database, as sqlite:PATH [default: in the data folder]
    #[arg(long, env = "WSD_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
}

pub async fn run(Options { to, data, database }: Options) -> Result<()> {
    if sqlite::path_in(&to).is_some() {
        let hint = "give --to postgres://… or dynamodb://TABLE; `wsd backup` copies into SQLite";
        return Err(Problem::invalid("the target cannot be SQLite", hint).into());
    }
    let not_sqlite = || Problem::invalid("wsd copies only from SQLite", "leave out --database, and unset WSD_DATABASE");
    let file = match database {
        Some(url) => sqlite::path_in(&url).ok_or_else(not_sqlite)?.to_owned(),
        None => DataFolder::locate(data)?.require_existing()?.database(),
    };
    let copied = Records::copy(&mut Stopped::open(&file)?, &to).await?;
    println!("Copied {}. From now on, give every wsd command the new --database.", count(copied, "record"));
    println!("Move {} away: a server that started on it would discard newer work.", file.display());
    Ok(())
}
