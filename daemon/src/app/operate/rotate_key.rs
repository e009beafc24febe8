//! Every process must accept a new key before any signs with it, so it comes in two steps.

use anyhow::Result;

use crate::access::signer::{self, RELOAD};
use crate::storage::data_folder::DataFolder;
use crate::storage::database::Records;

#[derive(clap::Args)]
pub struct Options {
    /// The server's data folder, if the database is in it [default: your data folder]
    #[arg(long, env = "WSD_DATA", value_name = "DIR")]
    data: Option<std::path::PathBuf>,
    /// The server's database [default: in the data folder]
    #[arg(long, env = "WSD_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// After a leak: end what the old key signed now, not at the next rotation. Browsers are signed out
    #[arg(long)]
    revoke_old: bool,
}

pub async fn run(Options { data, database, revoke_old }: Options) -> Result<()> {
    let records = Records::connect(&match database {
        Some(url) => url,
        None => {
            format!("sqlite:{}", DataFolder::locate(data)?.require_existing()?.require_database()?.database().display())
        }
    })
    .await?;
    let new = signer::new_key()?;
    records.change_signing_keys(|keys| [keys, std::slice::from_ref(&new)].concat()).await?;
    tokio::time::sleep(3 * RELOAD).await;
    let kept = usize::from(!revoke_old);
    records.change_signing_keys(|keys| std::iter::once(&new).chain(keys.iter().take(kept)).cloned().collect()).await?;
    let old = if revoke_old { "no other is accepted" } else { "the one before it is still accepted" };
    println!("A new key signs from now on; {old}");
    Ok(())
}
