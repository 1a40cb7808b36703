//! Where an image's documents and layers are read from: a registry, or a layout on the node.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::StreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Error, OciErrorCode};
use oci_client::manifest::{self, OciImageIndex};
use oci_client::{Client, Reference};
use tokio::runtime::Runtime;

use super::ImagePolicy;
use super::login::Login;
use crate::account::{Account, blocking_as};
use crate::launch::open_plain;

/// The most that a registry need accept for a manifest.
pub const LARGEST_DOCUMENT: u64 = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(30);
const MANIFESTS: &[&str] = &[
    manifest::OCI_IMAGE_INDEX_MEDIA_TYPE,
    manifest::OCI_IMAGE_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_MEDIA_TYPE,
];

/// The caller checks digests, and passes on only those that are well formed.
pub trait Source {
    /// Whoever can read a manifest from a source of this name may read all its layers.
    fn name(&self) -> String;
    /// The digest that the reference stands for at present.
    fn resolve(&self) -> Result<String>;
    fn manifest(&self, digest: &str, out: &mut dyn Write) -> Result<()>;
    fn blob(&self, digest: &str, out: &mut dyn Write) -> Result<()>;
}

/// Opens a plain file with the account's rights.
pub fn open_as(account: Option<&Account>, path: &Path) -> io::Result<File> {
    blocking_as(account, || open_plain(path))?
}

pub fn read_document(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(LARGEST_DOCUMENT).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub struct Layout<'a> {
    folder: PathBuf,
    tag: Option<&'a str>,
    user: &'a str,
    account: Option<&'a Account>,
}

impl<'a> Layout<'a> {
    /// From `FOLDER[:TAG]`.
    pub fn new(place: &'a str, user: &'a str, account: Option<&'a Account>) -> Result<Self> {
        let (folder, tag) =
            place.split_once(':').map_or((place, None), |(folder, tag)| (folder, Some(tag)));
        ensure!(
            folder.starts_with('/'),
            "a layout's folder needs its whole path, as in oci:/srv/images/etl:v1"
        );
        Ok(Self { folder: folder.into(), tag, user, account })
    }

    fn open(&self, name: &str) -> Result<File> {
        let path = self.folder.join(name);
        open_as(self.account, &path)
            .with_context(|| format!("{} cannot read {} on this node", self.user, path.display()))
    }
}

impl Source for Layout<'_> {
    // Anyone can write a manifest that names another's layers.
    fn name(&self) -> String {
        format!("oci:{}", self.user)
    }

    fn resolve(&self) -> Result<String> {
        let index: OciImageIndex =
            serde_json::from_slice(&read_document(self.open("index.json")?)?)
                .context("its index.json is not that of an OCI layout")?;
        let tagged = index.manifests.iter().map(|entry| {
            let tag = entry
                .annotations
                .as_ref()
                .and_then(|all| all.get("org.opencontainers.image.ref.name"));
            (tag.map(String::as_str), &entry.digest)
        });
        let is_meant = |tag| {
            self.tag.is_none() && index.manifests.len() == 1 || tag == self.tag.or(Some("latest"))
        };
        let found = tagged.clone().find(|&(tag, _)| is_meant(tag)).with_context(|| {
            let tags = Vec::from_iter(tagged.filter_map(|(tag, _)| tag).take(20));
            format!(
                "the layout has no tag `{}`; it has: {}",
                self.tag.unwrap_or("latest"),
                tags.join(", ")
            )
        })?;
        Ok(found.1.clone())
    }

    fn manifest(&self, digest: &str, out: &mut dyn Write) -> Result<()> {
        self.blob(digest, out)
    }

    fn blob(&self, digest: &str, out: &mut dyn Write) -> Result<()> {
        io::copy(&mut self.open(&format!("blobs/{}", digest.replace(':', "/")))?, out)?;
        Ok(())
    }
}

pub struct Registry {
    reference: Reference,
    login: Login,
    client: Client,
    runtime: Runtime,
}

impl Registry {
    pub fn new(
        reference: &str,
        policy: &ImagePolicy,
        login: impl FnOnce(&str) -> Result<Login>,
    ) -> Result<Self> {
        let reference: Reference = reference.trim_start_matches("docker://").parse().map_err(|error| {
            anyhow!("that is not an image's reference ({error}); write REGISTRY/NAME:TAG, in lower case")
        })?;
        let is_plain = policy.allow_repository(reference.registry(), reference.repository())?;
        let client = Client::try_from(ClientConfig {
            protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(PATIENCE),
            read_timeout: Some(PATIENCE),
            ..ClientConfig::default()
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { login: login(reference.registry())?, reference, client, runtime })
    }

    fn ask<T>(&self, question: impl Future<Output = Result<T, Error>>) -> Result<T> {
        let registry = self.reference.resolve_registry();
        let answer = self.runtime.block_on(async {
            self.client.store_auth_if_needed(registry, &self.login.auth).await;
            tokio::time::timeout(PATIENCE * 2, question).await
        });
        let is_refusal =
            |code: &OciErrorCode| matches!(code, OciErrorCode::Unauthorized | OciErrorCode::Denied);
        let is_unknown = |code: &OciErrorCode| {
            matches!(
                code,
                OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown | OciErrorCode::NotFound
            )
        };
        let unknown =
            || anyhow!("the registry {registry} has no such image; check its name and tag");
        let refused = || anyhow!("the registry {registry} said no: {}", self.login.advice);
        answer.with_context(|| format!("the registry {registry} does not answer"))?.map_err(
            |error| match error {
                Error::UnauthorizedError { .. }
                | Error::AuthenticationFailure(_)
                | Error::ServerError { code: 403, .. } => refused(),
                Error::RegistryError { envelope, .. }
                    if envelope.errors.iter().any(|it| is_refusal(&it.code)) =>
                {
                    refused()
                }
                Error::RegistryError { envelope, .. }
                    if envelope.errors.iter().any(|it| is_unknown(&it.code)) =>
                {
                    unknown()
                }
                Error::ServerError { code: 404, .. } => unknown(),
                // Its body could be any page that the node can reach.
                Error::ServerError { code, .. } => {
                    anyhow!("the registry {registry} answered with status {code}")
                }
                Error::RequestError(error) if error.is_connect() => anyhow!(error.without_url())
                    .context(format!("the node cannot reach the registry {registry}")),
                error => error.into(),
            },
        )
    }
}

impl Source for Registry {
    fn name(&self) -> String {
        format!("{}/{}", self.reference.registry(), self.reference.repository())
    }

    fn resolve(&self) -> Result<String> {
        match self.reference.digest() {
            Some(digest) => Ok(digest.into()),
            None => self.ask(self.client.fetch_manifest_digest(&self.reference, &self.login.auth)),
        }
    }

    fn manifest(&self, digest: &str, out: &mut dyn Write) -> Result<()> {
        let reference = self.reference.clone_with_digest(digest.into());
        let (bytes, _) =
            self.ask(self.client.pull_manifest_raw(&reference, &self.login.auth, MANIFESTS))?;
        Ok(out.write_all(&bytes)?)
    }

    fn blob(&self, digest: &str, out: &mut dyn Write) -> Result<()> {
        let mut chunks = self.ask(self.client.pull_blob_stream(&self.reference, digest))?;
        while let Some(chunk) = self.runtime.block_on(chunks.next()) {
            match chunk {
                Ok(chunk) => out.write_all(&chunk)?,
                Err(error) => bail!(
                    "the registry did not send {digest} whole and true to its digest: {error}"
                ),
            }
        }
        Ok(())
    }
}
