//! Opening all that a server stores. Every command of `wsd` names it in the same way.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use object_store::aws::AmazonS3Builder;
use ws_shared::problem::Problem;

use crate::blobs::{Blobs, DiskBlobs, S3Blobs};
use crate::data_folder::DataFolder;
use crate::reserve::Reserve;
use crate::scratch::Scratch;
use crate::store::Records;

#[derive(Clone, Default, clap::Args)]
pub struct Locations {
    /// Folder for the database, repositories and large files [default: your data folder]
    #[arg(long, env = "WSD_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The database, as sqlite:PATH [default: in the data folder]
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
    /// With everything in one folder.
    pub fn inside(data: PathBuf) -> Self {
        Self { data: Some(data), ..Self::default() }
    }
}

pub fn parse_url(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<axum::http::Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    uri.map(|_| text.trim_end_matches('/').to_owned()).ok_or("give a URL such as https://ws.example.com")
}

#[derive(Clone)]
pub struct Storage {
    pub records: Records,
    pub blobs: Arc<dyn Blobs>,
    pub repositories: PathBuf,
    /// On the same file system as the repositories.
    pub scratch: Scratch,
    pub reserve: Reserve,
    /// Tells this process from others that share the storage.
    pub process_name: String,
}

impl Storage {
    pub async fn open(data: &DataFolder, locations: &Locations, process_name: String) -> Result<Self> {
        data.reserve().spend_on(|| Self::open_once(data, locations, process_name.clone())).await
    }

    async fn open_once(data: &DataFolder, locations: &Locations, process_name: String) -> Result<Self> {
        let scratch = Scratch::fresh(data.path(), &process_name)?;
        crate::durable::create_folders(&data.repositories())?;
        let database = locations.database.clone().unwrap_or_else(|| format!("sqlite:{}", data.database().display()));
        let records = Records::connect(&database).await?;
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
        Ok(Self { records, blobs, repositories: data.repositories(), scratch, reserve: data.reserve(), process_name })
    }
}
