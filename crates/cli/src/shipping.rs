//! The files that `creel run` sends along with a job.

use std::path::Path;

use anyhow::{Context, Result};
use creel_api::ShippedFile;
use creel_storage::{Address, Identity, Place};
use futures_util::TryStreamExt;
use tokio_util::io::ReaderStream;

use crate::output::now;

#[derive(clap::Args, Clone)]
pub struct Shipping {
    /// Run in a new folder that holds this file: a path, or an hdfs:// or s3a:// address. Add #NAME to rename it
    #[arg(long = "file", value_name = "FILE")]
    files: Vec<String>,
    /// The same for a zip, jar or tar archive, which is unpacked
    #[arg(long = "archive", value_name = "FILE")]
    archives: Vec<String>,
    /// Upload local files below this address, for nodes that cannot see them. They stay there
    #[arg(long, env = "CREEL_STAGING", value_name = "ADDRESS")]
    staging: Option<Address>,
}

impl Shipping {
    pub async fn stage(&self) -> Result<Vec<ShippedFile>> {
        let wanted = self
            .files
            .iter()
            .map(|file| (file, false))
            .chain(self.archives.iter().map(|file| (file, true)));
        let mut shipped = Vec::new();
        for (text, unpack) in wanted {
            let (source, name) = text
                .rsplit_once('#')
                .map_or((text.as_str(), None), |(source, name)| (source, Some(name)));
            let own_name = source.trim_end_matches('/').rsplit('/').next().unwrap_or(source);
            let address = match source.contains("://") {
                true => source.into(),
                false => self
                    .address_for(Path::new(source), own_name, shipped.len())
                    .await
                    .with_context(|| format!("cannot ship {source}"))?,
            };
            shipped.push(ShippedFile { address, name: name.unwrap_or(own_name).into(), unpack });
        }
        Ok(shipped)
    }

    async fn address_for(&self, path: &Path, name: &str, position: usize) -> Result<String> {
        let path = path.canonicalize()?;
        let Some(staging) = &self.staging else { return Ok(format!("file://{}", path.display())) };
        let address =
            staging.join(&format!("creel-{}-{}/{position}/{name}", now().0, std::process::id()));
        let user = nix::unistd::User::from_uid(nix::unistd::getuid())?
            .context("this user has no name")?
            .name;
        let mut chunks = ReaderStream::with_capacity(tokio::fs::File::open(path).await?, 1 << 20);
        let mut upload =
            Place::open(&address, &Identity { user: &user, environment: &Default::default() })?
                .create()
                .await?;
        while let Some(chunk) = chunks.try_next().await? {
            upload.write(chunk).await?;
        }
        upload.finish().await?;
        Ok(address.to_string())
    }
}
