//! S3, or a store that speaks its protocol. Clients move content over presigned links.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::path::Path;
use object_store::{ClientConfigKey, GetOptions, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ws_shared::lfs::batch::Link;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::Problem;

use super::keys::{is_staged, staged};
use super::{Blob, Blobs, Direct, Expected, Pieces, Tally, holds};
use crate::support::http_client;

const CHECKSUM: &str = "x-amz-checksum-sha256";
const LARGEST_PUT: u64 = 5 << 30;
const LONGEST_LINK: Duration = Duration::from_secs(7 * 24 * 3600);
const PARTS_AT_ONCE: usize = 4;
const SETUP_HINT: &str = "check that the bucket exists, and AWS_ENDPOINT_URL, AWS_REGION and the credentials";

pub struct S3Blobs {
    store: AmazonS3,
    prefix: String,
    /// The bucket as clients reach it.
    public: Bucket,
    /// Whether the store refuses bytes that do not match a link's signed checksum.
    enforces_checksums: bool,
}

impl S3Blobs {
    /// `location` is `BUCKET/PREFIX`, and `settings` are the `AWS_*` variables.
    pub async fn open(location: &str, settings: AmazonS3Builder, public_endpoint: Option<&str>) -> Result<Self> {
        let opened = Self::connect(location, settings, public_endpoint).await;
        Ok(opened.map_err(|error| {
            error.downcast().unwrap_or_else(|error| {
                Problem::failed(format!("cannot use s3://{location}: {}", error.root_cause()), SETUP_HINT)
            })
        })?)
    }

    async fn connect(location: &str, settings: AmazonS3Builder, public_endpoint: Option<&str>) -> Result<Self> {
        let (name, prefix) = location.split_once('/').unwrap_or((location, ""));
        require_credentials("S3", &settings)?;
        let region = settings.get_config_value(&Setting::Region).unwrap_or("us-east-1".into());
        let endpoint = [Setting::S3Endpoint, Setting::Endpoint].iter().find_map(|key| settings.get_config_value(key));
        let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let bucket = |endpoint: &str| -> Result<_> {
            Ok(Bucket::new(
                format!("{}/", endpoint.trim_end_matches('/')).parse()?,
                UrlStyle::Path,
                name.to_owned(),
                region.clone(),
            )?)
        };
        let http = http_client::new()?;
        let store = settings
            .with_bucket_name(name)
            .with_allow_http(true)
            .with_virtual_hosted_style_request(false)
            // The default of 30 s covers a whole download.
            .with_config(Setting::Client(ClientConfigKey::Timeout), "6h")
            .with_config(Setting::Client(ClientConfigKey::ReadTimeout), "5m")
            .with_retry(RetryConfig { max_retries: 4, ..RetryConfig::default() })
            .build()?;
        let prefix = Path::parse(prefix)?.to_string();
        let mut blobs =
            Self { store, prefix, public: bucket(public_endpoint.unwrap_or(&endpoint))?, enforces_checksums: false };
        blobs.enforces_checksums = blobs.probe(&http, &bucket(&endpoint)?).await?;
        if !blobs.enforces_checksums {
            tracing::info!("s3://{location} ignores signed checksums, so wsd verifies each upload itself");
        }
        Ok(blobs)
    }

    /// Sends the right bytes over a link, then wrong ones.
    async fn probe(&self, http: &reqwest::Client, bucket: &Bucket) -> Result<bool> {
        let (right, wrong) = ("right", "wrong");
        let key = format!("probe-{}", ws_shared::random::hex::<8>()?);
        let link = self.put_link(bucket, &key, Pointer::of_bytes(right.as_bytes()), Duration::from_secs(300)).await?;
        let put = async |body| {
            let request =
                link.header.iter().fold(http.put(&link.href), |request, (name, value)| request.header(name, value));
            request
                .body(body)
                .timeout(Duration::from_secs(30))
                .send()
                .await
                .map(|reply| reply.status())
                .map_err(reqwest::Error::without_url)
        };
        let status = put(right).await?;
        ensure!(status.is_success(), "it answered {status} to a test upload");
        let is_refused = put(wrong).await?.is_client_error();
        let is_intact = self.store.get(&self.path(&key)?).await?.bytes().await? == right;
        self.delete(vec![key]).await?;
        Ok(is_refused && is_intact)
    }

    fn path(&self, key: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{key}", self.prefix))?)
    }

    async fn credentials(&self) -> Result<Credentials> {
        let now = self.store.credentials().get_credential().await?;
        Ok(match &now.token {
            Some(token) => Credentials::new_with_token(&now.key_id, &now.secret_key, token),
            None => Credentials::new(&now.key_id, &now.secret_key),
        })
    }

    /// The checksum is signed as a header: in the query, stores ignore it.
    async fn put_link(&self, bucket: &Bucket, key: &str, pointer: Pointer, ttl: Duration) -> Result<Link> {
        let (credentials, path, checksum) = (self.credentials().await?, self.path(key)?, BASE64.encode(pointer.oid.0));
        let mut put = bucket.put_object(Some(&credentials), path.as_ref());
        put.headers_mut().insert(CHECKSUM, checksum.clone());
        put.headers_mut().insert("content-length", pointer.size.to_string());
        Ok(link(&put, ttl, BTreeMap::from([(CHECKSUM.into(), checksum)])))
    }
}

fn link<'a>(action: &impl S3Action<'a>, ttl: Duration, header: BTreeMap<String, String>) -> Link {
    let ttl = ttl.min(LONGEST_LINK);
    Link { href: action.sign(ttl).into(), header, expires_in: ttl.as_secs() }
}

/// The library would ask the instance's metadata service, whatever the variable says.
pub fn require_credentials(service: &str, settings: &AmazonS3Builder) -> Result<(), Problem> {
    let has = |key| settings.get_config_value(&key).is_some();
    let has_source = has(Setting::AccessKeyId)
        || has(Setting::ContainerCredentialsRelativeUri)
        || has(Setting::WebIdentityTokenFile) && has(Setting::RoleArn)
        || has(Setting::ContainerCredentialsFullUri) && has(Setting::ContainerAuthorizationTokenFile);
    if has_source || !std::env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(());
    }
    Err(Problem::failed(
        format!("there are no credentials for {service}"),
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the process a role",
    ))
}

fn unless_absent<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}

#[async_trait]
impl Blobs for S3Blobs {
    async fn write(&self, key: &str, expected: Expected, mut content: Pieces) -> Result<bool> {
        let (mut upload, mut tally) =
            (WriteMultipart::new(self.store.put_multipart(&self.path(key)?).await?), Tally::new(expected));
        let sent = async {
            while let Some(piece) = content.try_next().await?.filter(|_| tally.size <= expected.size) {
                tally.add(&piece);
                upload.wait_for_capacity(PARTS_AT_ONCE).await?;
                upload.put(piece);
            }
            anyhow::Ok(tally.end())
        };
        match sent.await {
            Ok(true) => Ok(upload.finish().await.map(|_| true)?),
            other => {
                upload.abort().await.ok();
                other
            }
        }
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Option<Pieces>> {
        let options = GetOptions { range: (!range.is_empty()).then(|| range.into()), ..GetOptions::default() };
        let object = unless_absent(self.store.get_opts(&self.path(key)?, options).await)?;
        Ok(object.map(|object| object.into_stream().map_err(io::Error::other).boxed()))
    }

    async fn size(&self, key: &str) -> Result<Option<u64>> {
        Ok(unless_absent(self.store.head(&self.path(key)?).await)?.map(|object| object.size))
    }

    async fn copy(&self, from: &str, to: &str) -> Result<()> {
        Ok(self.store.copy(&self.path(from)?, &self.path(to)?).await?)
    }

    async fn list(&self, project_id: &str) -> Result<Vec<Blob>> {
        let folder = self.path(project_id)?;
        let describe = |object: object_store::ObjectMeta| {
            let inside = object
                .location
                .as_ref()
                .strip_prefix(folder.as_ref())
                .context("the store listed a key outside the prefix")?;
            Ok(Blob {
                key: format!("{project_id}{inside}"),
                size: object.size,
                written: object.last_modified.timestamp_millis().unsigned_abs(),
            })
        };
        self.store.list(Some(&folder)).map(|object| describe(object?)).try_collect().await
    }

    async fn delete(&self, keys: Vec<String>) -> Result<()> {
        let paths = keys.iter().map(|key| self.path(key)).collect::<Result<Vec<_>>>()?;
        let deleted = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        Ok(deleted.map(|result| unless_absent(result).map(drop)).try_collect().await?)
    }

    fn direct(&self) -> Option<&dyn Direct> {
        Some(self)
    }
}

#[async_trait]
impl Direct for S3Blobs {
    fn largest_upload(&self) -> u64 {
        LARGEST_PUT
    }

    async fn upload_link(&self, key: String, pointer: Pointer, ttl: Duration) -> Result<(String, Link)> {
        let key = if self.enforces_checksums { key } else { staged(&key) };
        let link = self.put_link(&self.public, &key, pointer, ttl).await?;
        Ok((key, link))
    }

    async fn confirm(&self, uploaded: &str, copy: String, pointer: Pointer) -> Result<Option<String>> {
        if self.size(uploaded).await? != Some(pointer.size) {
            return Ok(None);
        } else if !is_staged(uploaded) {
            return Ok(Some(uploaded.to_owned()));
        }
        // The link can still write the staged key, so it is the copy that is checked.
        self.copy(uploaded, &copy).await?;
        let is_right = self.size(&copy).await? == Some(pointer.size) && holds(self, &copy, pointer).await?;
        self.delete([uploaded.to_owned()].into_iter().chain((!is_right).then(|| copy.clone())).collect()).await?;
        Ok(is_right.then_some(copy))
    }

    async fn download_link(&self, key: &str, ttl: Duration) -> Result<Link> {
        let (credentials, path) = (self.credentials().await?, self.path(key)?);
        Ok(link(&self.public.get_object(Some(&credentials), path.as_ref()), ttl, BTreeMap::new()))
    }
}
