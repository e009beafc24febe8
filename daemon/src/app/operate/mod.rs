//! `wsd gc`, `check` and `backup`. They work on the storage itself, whether or not a server is running on it.

pub mod backup;
pub mod check;
mod check_chunks;
pub mod copy_database;
pub mod gc;
pub mod rotate_key;

use anyhow::Result;

use crate::storage::data_folder::DataFolder;
use crate::storage::{Locations, Storage};
use crate::support::scratch;

pub(crate) async fn open(locations: &Locations) -> Result<(DataFolder, Storage)> {
    crate::storage::git::command::check_installed()?;
    let data = DataFolder::locate(locations.data.clone())?.require_existing()?.open()?;
    let data = if locations.names_database() { data } else { data.require_database()? };
    let storage = Storage::open(&data, locations, scratch::command_name()).await?;
    Ok((data, storage))
}
