//! All that a server stores, and opening it. Every command of `wsd` names it in the same way.

pub mod blobs;
pub mod chunked;
mod content;
pub mod data_folder;
pub mod database;
pub mod git;
pub mod reserve;
mod search;
mod texts;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use object_store::aws::AmazonS3Builder;
use ws_shared::problem::Problem;

use crate::support::scratch::Scratch;
use blobs::{Blobs, DiskBlobs, S3Blobs};
use chunked::HeadStarts;
use data_folder::DataFolder;
use database::{Measured, Records};
use reserve::Reserve;

pub const DEFAULT_CELL: &str = "default";

#[derive(Clone, Default, clap::Args)]
pub struct Locations {
    /// Folder for the database, repositories and large files [default: your data folder]
    #[arg(long, env = "WSD_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The cell that the folder is of [default: as first served, else "default"]
    #[arg(long, env = "WSD_CELL", value_name = "NAME", value_parser = parse_cell_name)]
    cell: Option<String>,
    /// The database, as sqlite:PATH, postgres://… or dynamodb://TABLE [default: in the data folder]
    #[arg(long, env = "WSD_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// A folder for large files, or s3://BUCKET/PREFIX with the usual AWS_* variables [default: as last served, else in the data folder]
    #[arg(long, env = "WSD_BLOBS", value_name = "URL")]
    pub blobs: Option<String>,
    /// Where clients reach S3, if not at AWS_ENDPOINT_URL
    #[arg(long, env = "WSD_BLOBS_PUBLIC_ENDPOINT", value_name = "URL", value_parser = parse_url)]
    blobs_public_endpoint: Option<String>,
}

impl Locations {
    pub fn names_database(&self) -> bool {
        self.database.is_some()
    }

    /// With everything in one folder.
    pub fn inside(data: PathBuf) -> Self {
        Self { data: Some(data), ..Self::default() }
    }
}

pub fn parse_url(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<axum::http::Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    uri.map(|_| text.trim_end_matches('/').to_owned()).ok_or("give a URL such as https://ws.example.com")
}

pub fn parse_cell_name(name: &str) -> Result<String, &'static str> {
    let is_valid =
        (1..=40).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_valid.then(|| name.to_owned()).ok_or("name a cell with up to 40 lowercase letters, digits and '-'")
}

pub async fn connect(database: &str) -> Result<Records> {
    Ok(Records(Arc::new(Measured(Records::connect(database).await?.0))))
}

/// One cell's.
#[derive(Clone)]
pub struct Storage {
    pub records: Records,
    pub cell: String,
    pub blobs: Arc<dyn Blobs>,
    pub repositories: PathBuf,
    /// On the same file system as the repositories.
    pub scratch: Scratch,
    pub reserve: Reserve,
    /// Tells this process from others that share the storage.
    pub process_name: String,
    pub head_starts: HeadStarts,
}

impl Storage {
    pub async fn open(data: &DataFolder, locations: &Locations, process_name: String) -> Result<Self> {
        data.reserve().spend_on(|| Self::open_once(data, locations, process_name.clone())).await
    }

    /// Also notes in the folder what later commands must find again.
    pub async fn open_to_serve(data: &DataFolder, locations: &Locations, process_name: String) -> Result<Self> {
        let storage = Self::open(data, locations, process_name).await?;
        data.reserve().spend_on(|| storage.adopt_folder(data)).await?;
        locations.blobs.iter().try_for_each(|url| data.remember_blobs(url))?;
        Ok(storage)
    }

    /// A cell has one folder. A replica that went on in an empty one would accept changes that no other can read.
    async fn adopt_folder(&self, data: &DataFolder) -> Result<()> {
        if !self.records.has_cell_folder(&self.cell).await? {
            data.remember_cell(&self.cell)?;
            return self.records.note_cell_folder(&self.cell).await;
        }
        data.cell().map(drop).ok_or_else(|| {
            let (cell, folder) = (&self.cell, data.path().display());
            let hint =
                format!("mount the cell's folder there; if it is lost for good, run `echo {cell} > {folder}/cell`");
            Problem::failed(format!("the database knows a folder of cell '{cell}', and {folder} is not it"), hint)
                .into()
        })
    }

    async fn open_once(data: &DataFolder, locations: &Locations, process_name: String) -> Result<Self> {
        let cell = locations.cell.clone().or_else(|| data.cell()).unwrap_or_else(|| DEFAULT_CELL.into());
        if let Some(other) = data.cell().filter(|own| *own != cell) {
            let message = format!("{} is the folder of cell '{other}', not of '{cell}'", data.path().display());
            return Err(Problem::invalid(message, "give each cell a --data of its own").into());
        }
        let scratch = Scratch::fresh(data.path(), &process_name)?;
        crate::support::durable::create_folders(&data.repositories())?;
        let database = locations.database.clone().unwrap_or_else(|| format!("sqlite:{}", data.database().display()));
        let records = connect(&database).await?;
        let blobs_url = locations.blobs.clone().or_else(|| data.last_blobs());
        let blobs: Arc<dyn Blobs> = match blobs_url.as_deref().and_then(|url| url.split_once("://")) {
            Some(("s3", location)) => Arc::new(
                S3Blobs::open(location, AmazonS3Builder::from_env(), locations.blobs_public_endpoint.as_deref())
                    .await?,
            ),
            Some((scheme, _)) => {
                return Err(Problem::invalid(
                    format!("wsd cannot keep large files in '{scheme}:'"),
                    "give --blobs a folder or s3://BUCKET/PREFIX",
                )
                .into());
            }
            None => {
                Arc::new(DiskBlobs::open(blobs_url.clone().map_or_else(|| data.blobs(), PathBuf::from), &process_name)?)
            }
        };
        Ok(Self {
            records,
            cell,
            blobs,
            repositories: data.repositories(),
            scratch,
            reserve: data.reserve(),
            process_name,
            head_starts: HeadStarts::default(),
        })
    }

    /// The names and ids of this cell's projects.
    pub async fn own_projects(&self) -> Result<Vec<(String, String)>> {
        let mut own = Vec::new();
        for (name, id) in self.records.all_projects().await? {
            if self.records.find_project(&id).await?.is_some_and(|record| record.project.cell == self.cell) {
                own.push((name, id));
            }
        }
        Ok(own)
    }
}
