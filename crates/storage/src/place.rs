//! Reading and writing one file or folder, whichever service has it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use creel_kerberos::{Keytab, Principal};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use hdfs_native::WriteOptions;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::fs::DirBuilder;
use tokio::io::AsyncWriteExt;

use crate::identity::SignIn;
use crate::{Address, Identity};

/// For each step, so a large file may take as long as it needs.
const PATIENCE: Duration = Duration::from_secs(60);
const OTHERS_READ: u16 = 0o4;
const OTHERS_ENTER: u16 = 0o1;

#[derive(Clone)]
pub(crate) enum Service {
    Hdfs(Arc<hdfs_native::Client>),
    Objects(Arc<dyn ObjectStore>),
}

#[derive(Clone)]
pub struct Place {
    service: Service,
    path: Path,
    is_local: bool,
}

/// A file being written.
pub enum Upload {
    Hdfs(Box<hdfs_native::file::FileWriter>),
    Objects(Box<BufWriter>),
}

async fn patiently<T, E: Into<anyhow::Error>>(
    step: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    tokio::time::timeout(PATIENCE, step)
        .await
        .context("the storage service stopped answering")?
        .map_err(Into::into)
}

impl Place {
    /// Call it inside the Tokio runtime that will use it.
    pub fn open(address: &Address, identity: &Identity) -> Result<Self> {
        Self::open_with(address, identity, SignIn::Own(None))
    }

    /// The same, but a secured HDFS is shown this keytab's tickets and not those from `kinit`.
    pub fn open_with_keytab(
        address: &Address,
        identity: &Identity,
        keys: (&Keytab, &Principal),
    ) -> Result<Self> {
        Self::open_with(address, identity, SignIn::Own(Some(keys)))
    }

    pub(crate) fn open_with(address: &Address, identity: &Identity, how: SignIn) -> Result<Self> {
        let (service, path) = (identity.connect(address, how)?, Path::parse(&address.path)?);
        Ok(Self { service, path, is_local: address.scheme == "file" })
    }

    /// Whatever `name` holds, it stays one name inside this folder.
    pub fn child(&self, name: &str) -> Self {
        Self {
            service: self.service.clone(),
            path: self.path.parts().chain([name.into()]).collect(),
            is_local: self.is_local,
        }
    }

    fn in_hdfs(&self) -> String {
        format!("/{}", self.path)
    }

    /// Gives when the file was last changed, in Unix milliseconds.
    pub async fn download(&self, into: &mut impl Write) -> Result<i64> {
        let (modified, mut chunks): (_, BoxStream<Result<Bytes>>) = match &self.service {
            Service::Hdfs(hdfs) => {
                let status = patiently(hdfs.get_file_info(&self.in_hdfs())).await?;
                ensure!(!status.isdir, "it is a folder");
                let file = patiently(hdfs.read(&self.in_hdfs())).await?;
                (
                    status.modification_time as i64,
                    file.read_range_stream(0, file.file_length()).err_into().boxed(),
                )
            }
            Service::Objects(store) => {
                let object = patiently(store.get(&self.path)).await?;
                (
                    object.meta.last_modified.timestamp_millis(),
                    object.into_stream().err_into().boxed(),
                )
            }
        };
        while let Some(chunk) = patiently(chunks.try_next()).await? {
            into.write_all(&chunk)?;
        }
        Ok(modified)
    }

    /// Every file below this folder, by its path from here. `None` if this is a file.
    pub async fn tree(&self) -> Result<Option<Vec<(String, Self)>>> {
        let paths: Vec<Path> = match &self.service {
            Service::Hdfs(hdfs) => {
                if !patiently(hdfs.get_file_info(&self.in_hdfs())).await?.isdir {
                    return Ok(None);
                }
                let listing = patiently(hdfs.list_status(&self.in_hdfs(), true)).await?;
                let files = listing.iter().filter(|entry| !entry.isdir);
                files.map(|file| Path::parse(&file.path)).collect::<Result<_, _>>()?
            }
            Service::Objects(store) => {
                let absent =
                    match patiently(async { anyhow::Ok(store.head(&self.path).await) }).await? {
                        Err(absent @ object_store::Error::NotFound { .. }) => absent,
                        found => return Ok(found.map(|_| None)?),
                    };
                let listing: Vec<_> = patiently(store.list(Some(&self.path)).try_collect()).await?;
                ensure!(!listing.is_empty(), absent);
                // Hadoop marks a folder with an empty object of its name.
                let names = BTreeSet::from_iter(listing.iter().flat_map(|it| it.location.parent()));
                let files = listing.iter().filter(|it| !names.contains(&it.location));
                files.map(|file| file.location.clone()).collect()
            }
        };
        let within = |path: Path| {
            let name = Path::from_iter(path.prefix_match(&self.path)?).to_string();
            (!name.is_empty()).then(|| (name, Self { path, ..self.clone() }))
        };
        Ok(Some(paths.into_iter().filter_map(within).collect()))
    }

    /// Whether all of HDFS's users may read this file. An object store has no users: whoever has
    /// the keys may.
    pub async fn is_open_to_all(&self) -> Result<bool> {
        let Service::Hdfs(hdfs) = &self.service else { return Ok(!self.is_local) };
        let (mut path, mut needed) = (Some(self.path.clone()), OTHERS_READ);
        while let Some(step) = path {
            if patiently(hdfs.get_file_info(&format!("/{step}"))).await?.permission & needed == 0 {
                return Ok(false);
            }
            (path, needed) = (step.parent(), OTHERS_ENTER);
        }
        Ok(true)
    }

    /// At most `limit` bytes from `offset`, and the file's size.
    pub async fn read(&self, offset: u64, limit: u64) -> Result<(Vec<u8>, u64)> {
        let size = match &self.service {
            Service::Hdfs(hdfs) => {
                patiently(hdfs.get_file_info(&self.in_hdfs())).await?.length as u64
            }
            Service::Objects(store) => patiently(store.head(&self.path)).await?.size,
        };
        let length = size.saturating_sub(offset).min(limit);
        let bytes = match &self.service {
            _ if length == 0 => Bytes::new(),
            Service::Hdfs(hdfs) => {
                let file = patiently(hdfs.read(&self.in_hdfs())).await?;
                patiently(file.read_range(offset as usize, length as usize)).await?
            }
            Service::Objects(store) => {
                patiently(store.get_range(&self.path, offset..offset + length)).await?
            }
        };
        Ok((bytes.into(), size))
    }

    /// Replaces the file, and makes the folders above it.
    pub async fn create(&self) -> Result<Upload> {
        Ok(match &self.service {
            Service::Hdfs(hdfs) => {
                let private = WriteOptions::default().overwrite(true).permission(0o600);
                Upload::Hdfs(Box::new(patiently(hdfs.create(&self.in_hdfs(), private)).await?))
            }
            Service::Objects(store) => {
                Upload::Objects(Box::new(BufWriter::new(store.clone(), self.path.clone())))
            }
        })
    }

    /// As [`create`](Self::create), for a file that other users of a shared folder must not read.
    pub async fn create_private(&self) -> Result<Upload> {
        if self.is_local {
            let file = LocalFileSystem::new().path_to_filesystem(&self.path)?;
            let folder = file.parent().context("it names no file")?;
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder).await;
            made.with_context(|| format!("cannot make {}", folder.display()))?;
        }
        self.create().await
    }

    /// The name and size of each file in this folder.
    pub async fn files(&self) -> Result<BTreeMap<String, u64>> {
        let sizes: Vec<_> = match &self.service {
            Service::Hdfs(hdfs) => {
                let listing = patiently(hdfs.list_status(&self.in_hdfs(), false)).await?;
                listing.into_iter().map(|file| (file.path, file.length as u64)).collect()
            }
            Service::Objects(store) => {
                let listing = patiently(store.list_with_delimiter(Some(&self.path))).await?;
                listing.objects.into_iter().map(|file| (file.location.into(), file.size)).collect()
            }
        };
        Ok(sizes
            .iter()
            .map(|(path, size)| (path.rsplit('/').next().unwrap_or(path).into(), *size))
            .collect())
    }

    /// Deletes all that is below this folder.
    pub async fn clear(&self) -> Result<()> {
        match &self.service {
            Service::Hdfs(hdfs) => patiently(hdfs.delete(&self.in_hdfs(), true)).await.map(drop),
            Service::Objects(store) => {
                let files = store.list(Some(&self.path)).map_ok(|file| file.location).boxed();
                patiently(store.delete_stream(files).try_collect::<Vec<_>>()).await.map(drop)
            }
        }
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: impl Into<Bytes>) -> Result<()> {
        match self {
            Self::Hdfs(file) => patiently(file.write_bytes(bytes.into())).await.map(drop),
            Self::Objects(object) => patiently(object.put(bytes.into())).await,
        }
    }

    pub async fn finish(self) -> Result<()> {
        match self {
            Self::Hdfs(mut file) => patiently(file.close()).await,
            Self::Objects(mut object) => patiently(object.shutdown()).await,
        }
    }
}
