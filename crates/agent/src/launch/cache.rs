//! Fetches each of a job's files once, however many of its containers run on the node.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::{Context, ensure};
use creel_storage::{Address, Identity, Place};
use creel_types::Time;
use creel_yarn::messages::{LocalResource, LocalResourceType};
use prost::Message;
use rustix::fs::OFlags;

use super::Failure;
use super::unpack::Format;

#[derive(Default)]
pub struct Cache {
    fetching: Mutex<HashMap<PathBuf, Weak<Mutex<()>>>>,
}

impl Cache {
    /// Returns the file, or the unpacked folder, within `folder`. It blocks, and reads with the
    /// calling thread's rights.
    pub fn fetch(
        &self,
        resource: &LocalResource,
        reader: &Identity,
        folder: &Path,
    ) -> Result<PathBuf, Failure> {
        let url = resource.url.clone().unwrap_or_default();
        let name = Path::new(url.file()).file_name().unwrap_or("file".as_ref());
        let mut hasher = DefaultHasher::new();
        resource.encode_to_vec().hash(&mut hasher);
        let entry = folder.join(format!("{:016x}", hasher.finish()));

        let turn = self.turn_for(&entry);
        let _alone = turn.lock();
        if !entry.exists() {
            // An entry appears whole or not at all, even if the agent is killed.
            let draft = tempfile::tempdir_in(folder)?;
            copy(resource, reader, &draft.path().join(name)).map_err(|error| {
                let blame =
                    if is_local_trouble(&error) { Failure::of_node } else { Failure::of_request };
                blame(error.context(format!("cannot fetch {}", url.file())))
            })?;
            fs::rename(draft.keep(), &entry)?;
        }
        Ok(entry.join(name))
    }

    fn turn_for(&self, entry: &Path) -> Arc<Mutex<()>> {
        let mut fetching = self.fetching.lock().unwrap_or_else(PoisonError::into_inner);
        fetching.retain(|_, turn| turn.strong_count() > 0);
        let turn = fetching.get(entry).and_then(Weak::upgrade).unwrap_or_default();
        fetching.insert(entry.into(), Arc::downgrade(&turn));
        turn
    }
}

fn copy(resource: &LocalResource, reader: &Identity, target: &Path) -> anyhow::Result<()> {
    let url = resource.url.clone().unwrap_or_default();
    let format = Format::of(url.file()).filter(|_| resource.kind() != LocalResourceType::File);
    if matches!(url.scheme(), "file" | "") {
        let source = Path::new(url.file());
        let metadata = source.metadata().context("every node must see the staging folder")?;
        check_unchanged(resource, Time::from(metadata.modified()?).0 as i64)?;
        return match format {
            Some(format) if metadata.is_file() => format.unpack(open(source)?, target),
            _ => Ok(copy_tree(source, target)?),
        };
    }
    let address = Address {
        scheme: url.scheme().into(),
        authority: url.authority(),
        path: url.file().into(),
    };
    let download = async { Place::open(&address, reader)?.download(&mut create(target)?).await };
    // A runtime of its own keeps the work on this thread, which has the submitter's rights.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    check_unchanged(resource, runtime.block_on(download)?)?;
    let Some(format) = format else { return Ok(()) };
    let archive = File::open(target)?;
    fs::remove_file(target)?;
    format.unpack(archive, target)
}

/// To the second, which is all that S3 and some Java versions give.
fn check_unchanged(resource: &LocalResource, modified_ms: i64) -> anyhow::Result<()> {
    let unchanged = resource.modified_ms.is_none_or(|staged| staged / 1000 == modified_ms / 1000);
    ensure!(unchanged, "it changed after the job was submitted; submit the job again");
    Ok(())
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o700).open(path)
}

fn copy_tree(source: &Path, target: &Path) -> io::Result<()> {
    if !source.is_dir() {
        return io::copy(&mut open(source)?, &mut create(target)?).map(drop);
    }
    fs::create_dir(target)?;
    fs::read_dir(source)?.try_for_each(|entry| {
        let entry = entry?;
        copy_tree(&entry.path(), &target.join(entry.file_name()))
    })
}

/// A pipe or a device would never end.
fn open(path: &Path) -> io::Result<File> {
    let file =
        File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

fn is_local_trouble(error: &anyhow::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem))
}
