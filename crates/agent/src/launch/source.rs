//! Reads one of a job's files from where it was staged, with the rights of the calling thread.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use creel_storage::{Address, JobIdentity, JobPlace, is_passing};
use creel_types::Time;
use creel_yarn::messages::{LocalResource, LocalResourceType};
use rustix::fs::OFlags;

use super::unpack::Format;

/// Seconds between the tries of a fetch that failed for a passing cause.
const PAUSES: [u64; 4] = [1, 2, 4, 8];
const OTHERS_READ: u32 = 0o4;
const OTHERS_ENTER: u32 = 0o1;

pub struct Source<'a> {
    pub resource: &'a LocalResource,
    pub address: Address,
    reader: &'a JobIdentity<'a>,
}

impl<'a> Source<'a> {
    pub fn new(resource: &'a LocalResource, reader: &'a JobIdentity<'a>) -> Self {
        let url = resource.url.clone().unwrap_or_default();
        let scheme = Some(url.scheme()).filter(|scheme| !scheme.is_empty()).unwrap_or("file");
        let address =
            Address { scheme: scheme.into(), authority: url.authority(), path: url.file().into() };
        Self { resource, address, reader }
    }

    pub fn name(&self) -> &Path {
        Path::new(&self.address.path).file_name().unwrap_or("file".as_ref()).as_ref()
    }

    /// Copies the file or the folder to `target`, and unpacks an archive there.
    pub fn copy_to(&self, target: &Path) -> Result<()> {
        if let Some(path) = self.local()? {
            return match path.is_dir() {
                true => Ok(copy_tree(path, target)?),
                false => self.install(open_plain(path)?, target),
            };
        }
        self.remotely(async |place| match place.tree().await? {
            Some(files) => download_tree(files, target).await,
            None => {
                let spool = tempfile::tempfile_in(target.parent().unwrap_or(target))?;
                self.install(self.download(place, &spool).await?, target)
            }
        })
    }

    /// The file's content, if it is a plain file that every user may read. It may use `spool`.
    pub fn open_if_public(&self, spool: &File) -> Result<Option<File>> {
        match self.local()? {
            Some(path) if path.is_dir() => Ok(None),
            Some(path) => Ok(only_if_public(open_plain(path)?)?),
            None => self.remotely(async |place| {
                match place.tree().await?.is_none() && place.is_open_to_all().await? {
                    true => self.download(place, spool).await.map(Some),
                    false => Ok(None),
                }
            }),
        }
    }

    /// Makes `target` from the file's content.
    pub fn install(&self, mut content: File, target: &Path) -> Result<()> {
        let kind = self.resource.kind();
        let Some(format) =
            Format::of(&self.address.path).filter(|_| kind != LocalResourceType::File)
        else {
            return Ok(io::copy(&mut content, &mut File::create_new(target)?).map(drop)?);
        };
        format.unpack(content.try_clone()?, target)?;
        // MapReduce expects a job's jar among what is unpacked from it.
        if kind == LocalResourceType::Pattern {
            content.rewind()?;
            io::copy(&mut content, &mut File::create_new(target.join(self.name()))?)?;
        }
        Ok(())
    }

    fn local(&self) -> Result<Option<&Path>> {
        if self.address.scheme != "file" {
            return Ok(None);
        }
        let path = Path::new(&self.address.path);
        let metadata = path.metadata().context("every node must see the staging folder")?;
        self.check_unchanged(Time::from(metadata.modified()?).0 as i64)?;
        Ok(Some(path))
    }

    fn remotely<T>(&self, work: impl AsyncFn(&JobPlace) -> Result<T>) -> Result<T> {
        // A runtime of its own keeps the work on this thread, which has the submitter's rights.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut pauses = PAUSES.into_iter().map(Duration::from_secs);
        loop {
            let done = runtime
                .block_on(async { work(&JobPlace::open(&self.address, self.reader)?).await });
            match (done, pauses.next()) {
                (Err(error), Some(pause)) if is_passing(&error) => std::thread::sleep(pause),
                (Err(error), None) => {
                    return Err(error.context(format!("after {} tries", PAUSES.len() + 1)));
                }
                (done, _) => return done,
            }
        }
    }

    async fn download(&self, place: &JobPlace, mut spool: &File) -> Result<File> {
        spool.set_len(0)?;
        spool.rewind()?;
        self.check_unchanged(place.download(&mut spool).await?)?;
        spool.rewind()?;
        Ok(spool.try_clone()?)
    }

    /// To the second, which is all that S3 and some Java versions give.
    fn check_unchanged(&self, modified_ms: i64) -> Result<()> {
        let unchanged =
            self.resource.modified_ms.is_none_or(|staged| staged / 1000 == modified_ms / 1000);
        ensure!(unchanged, "it changed after the job was submitted; submit the job again");
        Ok(())
    }
}

async fn download_tree(files: Vec<(String, JobPlace)>, target: &Path) -> Result<()> {
    fs::create_dir_all(target)?;
    for (name, place) in files {
        let path = target.join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        place.download(&mut File::create(path)?).await?;
    }
    Ok(())
}

fn copy_tree(source: &Path, target: &Path) -> io::Result<()> {
    if !source.is_dir() {
        return io::copy(&mut open_plain(source)?, &mut File::create_new(target)?).map(drop);
    }
    fs::create_dir(target)?;
    fs::read_dir(source)?.try_for_each(|entry| {
        let entry = entry?;
        copy_tree(&entry.path(), &target.join(entry.file_name()))
    })
}

/// A pipe or a device would never end.
pub fn open_plain(path: &Path) -> io::Result<File> {
    let file =
        File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

/// By where the open file really lies, whatever links led to it.
fn only_if_public(file: File) -> io::Result<Option<File>> {
    let real = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let allows = |metadata: io::Result<fs::Metadata>, bit| {
        metadata.is_ok_and(|it| it.permissions().mode() & bit != 0)
    };
    let is_public = allows(file.metadata(), OTHERS_READ)
        && real.ancestors().skip(1).all(|folder| allows(folder.metadata(), OTHERS_ENTER));
    Ok(is_public.then_some(file))
}
