//! The other processes of a fleet, as this one finds them.

mod group;
mod peer;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;

use crate::storage::parse_cell_name;
pub use group::{Group, parse_addresses};
pub use peer::{SHARED_WINDOW, STREAM_WINDOW};

#[derive(clap::Args)]
#[group(id = "fleet")]
pub struct Options {
    /// Each cell and its replicas. A host name stands for all its addresses; in the variable, put spaces between cells
    #[arg(long, env = "WSD_CELLS", value_name = "CELL=HOST:PORT,...", required = true, num_args = 1.., value_delimiter = ' ', value_parser = parse_cell)]
    cells: Vec<(String, Vec<String>)>,
}

fn parse_cell(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (name, addresses) = text.split_once('=').ok_or("give a cell as a=git-1:7420,git-2:7420")?;
    Ok((parse_cell_name(name)?, parse_addresses(addresses)?))
}

/// The replicas of each cell.
pub type Cells = BTreeMap<String, Arc<Group>>;

pub async fn find_cells(options: Options) -> Cells {
    let mut hosts = BTreeMap::<_, Vec<_>>::new();
    options.cells.into_iter().for_each(|(name, addresses)| hosts.entry(name).or_default().extend(addresses));
    let find = async |(name, hosts): (String, _)| (name.clone(), Group::find(Some(name), hosts).await);
    join_all(hosts.into_iter().map(find)).await.into_iter().collect()
}
