//! Reads what an image consists of, and checks every byte against its digest.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use oci_client::client::current_platform_resolver;
use oci_client::manifest::{ImageIndexEntry, OciDescriptor, OciManifest, Platform};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::source::{LARGEST_DOCUMENT, Source};

/// As Docker's. The kernel takes the layers' names in one page.
const MOST_LAYERS: usize = 128;

#[derive(Serialize, Deserialize)]
pub struct Contents {
    /// The lowest first.
    pub layers: Vec<OciDescriptor>,
    /// Each `NAME=VALUE`.
    pub environment: Vec<String>,
}

#[derive(Deserialize)]
struct ConfigFile {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Defaults>,
}

#[derive(Deserialize)]
struct Defaults {
    #[serde(rename = "Env")]
    environment: Option<Vec<String>>,
}

impl Contents {
    pub fn read(source: &dyn Source, digest: &str) -> Result<Self> {
        let manifest = |digest: &str| {
            let bytes =
                checked(digest, LARGEST_DOCUMENT, Vec::new(), |out| source.manifest(digest, out))?;
            serde_json::from_slice::<OciManifest>(&bytes)
                .context("its manifest is not that of an image")
        };
        let found = match manifest(digest)? {
            OciManifest::ImageIndex(index) => manifest(&for_this_machine(&index.manifests)?)?,
            image => image,
        };
        let OciManifest::Image(image) = found else {
            anyhow::bail!("its index leads to another index")
        };
        ensure!(
            (1..=MOST_LAYERS).contains(&image.layers.len()),
            "an image has from 1 to {MOST_LAYERS} layers"
        );
        let digest = &image.config.digest;
        let bytes = checked(digest, LARGEST_DOCUMENT, Vec::new(), |out| source.blob(digest, out))?;
        let ConfigFile { platform, config } =
            serde_json::from_slice(&bytes).context("its configuration is not that of an image")?;
        for_this_machine(&[ImageIndexEntry {
            platform: Some(platform),
            media_type: String::new(),
            digest: String::new(),
            size: 0,
            annotations: None,
        }])?;
        Ok(Self {
            layers: image.layers,
            environment: config.and_then(|it| it.environment).unwrap_or_default(),
        })
    }
}

fn for_this_machine(entries: &[ImageIndexEntry]) -> Result<String> {
    current_platform_resolver(entries).with_context(|| {
        let platforms = entries.iter().filter_map(|entry| entry.platform.as_ref()).take(20);
        let names = Vec::from_iter(platforms.map(|it| format!("{}/{}", it.os, it.architecture)));
        format!(
            "it has the wrong architecture: it is built for {}, and this node is {} Linux; build it for that",
            names.join(", "),
            std::env::consts::ARCH
        )
    })
}

pub fn check_form(digest: &str) -> Result<&str> {
    let is_hex = |hex: &&str| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
    digest
        .strip_prefix("sha256:")
        .filter(is_hex)
        .with_context(|| format!("{digest:.80?} is not a SHA-256 digest"))
}

/// Gives `out` back if what `fill` wrote to it has that digest.
pub fn checked<W: Write>(
    digest: &str,
    most: u64,
    out: W,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<W> {
    let expected = check_form(digest)?;
    let mut checker = Checker { out, hash: Sha256::new(), left: most };
    fill(&mut checker)?;
    let found = format!("{:x}", checker.hash.finalize());
    ensure!(
        found == expected,
        "{digest} is damaged: its bytes have another digest; build or push the image again"
    );
    Ok(checker.out)
}

struct Checker<W> {
    out: W,
    hash: Sha256,
    left: u64,
}

impl<W: Write> Write for Checker<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let left = self.left.checked_sub(bytes.len() as u64);
        self.left = left.ok_or_else(|| {
            io::Error::other(
                "a part of it is larger than it may be, so it does not match its digest",
            )
        })?;
        self.hash.update(bytes);
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
