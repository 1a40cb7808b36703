//! Fetches each file once for all who may share it: everyone, one user, or one job.
//!
//! An entry is a folder of the agent's, named by a digest of what it holds and for whom. A job pins
//! the shared entries that it uses with files in its own folder, so the disk holds all the state.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use creel_storage::JobIdentity;
use creel_types::{JobId, Mebibytes};
use creel_yarn::messages::{LocalResource, LocalResourceVisibility as Visibility};
use prost::Message;
use sha1::{Digest, Sha1};

use super::source::Source;
use super::{Failure, make_for};
use crate::account::blocking_as;
use crate::folder::{Folder, make_passable, make_private};
use crate::supervisor::protocol::Terms;
use crate::{lock, machine};

/// In an entry: what was fetched, and a file with its size whose date is that of its last use.
const CONTENT: &str = "content";
const SIZE: &str = "size";
/// In a job's folder.
const OWN_ENTRIES: &str = "files";
const PINS: &str = "pins";
/// Starts the name of a folder that is not yet an entry, or is one no more.
const DRAFT: &str = ".draft";
/// The cache takes no more of its disk than one part in so many.
const DISK_PARTS: u64 = 4;
/// An entry counts as this large at least, which keeps their number small enough to list.
const SMALLEST_ENTRY: Mebibytes = Mebibytes(1);

pub struct Cache {
    folder: Folder,
    limit: Mebibytes,
    fetching: Mutex<HashMap<PathBuf, Weak<Mutex<()>>>>,
    /// Held from reading the pins until the entries without one are gone, and to add a pin.
    pinning: Mutex<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Audience {
    Everyone,
    User,
    Job,
}

impl Cache {
    pub fn open(folder: Folder, limit: Mebibytes) -> Self {
        for name in names_in(&folder.cache()).filter(is_draft) {
            let _ = fs::remove_dir_all(folder.cache().join(name));
        }
        Self { folder, limit, fetching: Mutex::default(), pinning: Mutex::default() }
    }

    /// Returns the file, or the unpacked folder. It blocks, and needs the agent's own rights.
    pub fn fetch(
        &self,
        resource: &LocalResource,
        terms: &Terms,
        reader: &JobIdentity,
    ) -> Result<PathBuf, Failure> {
        let (source, account) = (Source::new(resource, reader), terms.account.as_ref());
        let entry_for = |audience| self.entry(audience, &source, terms.id().job, reader);
        let fetch = || {
            let audience = audience(&source, terms.id().job, reader);
            // It is read with the job's rights and written with ours, so no job can change it.
            let publish = |content: &Path| {
                let spool = tempfile::tempfile_in(content)?;
                let opened = blocking_as(account, || source.open_if_public(&spool))??;
                let Some(file) = opened else { return Ok(None) };
                source.install(file, &content.join(source.name()))?;
                let bytes = seal(&content.join(source.name()), 0o555)?;
                make_passable(content)?;
                Ok(Some(bytes))
            };
            if audience == Audience::Everyone
                && let Some(content) = self.fill(entry_for(audience), terms.id().job, publish)?
            {
                return Ok(content);
            }
            let audience = if audience == Audience::Job { audience } else { Audience::User };
            let copy = |content: &Path| {
                make_for(terms, content)?;
                blocking_as(account, || {
                    let target = content.join(source.name());
                    source.copy_to(&target)?;
                    Ok(Some(seal(&target, if audience == Audience::Job { 0o755 } else { 0o555 })?))
                })?
            };
            let content = self.fill(entry_for(audience), terms.id().job, copy)?;
            anyhow::Ok(content.expect("a copy is made or fails"))
        };
        fetch().map(|content| content.join(source.name())).map_err(|error| {
            let blame =
                if Self::is_local_trouble(&error) { Failure::of_node } else { Failure::of_request };
            blame(error.context(format!("cannot fetch {}", source.address.path)))
        })
    }

    /// The folder of that name, which only the agent may enter. If there is none, `write` fills
    /// one and gives its size. It stays until the job ends, at least.
    pub fn keep(
        &self,
        name: &[&str],
        job: JobId,
        write: impl FnOnce(&Path) -> anyhow::Result<u64>,
    ) -> anyhow::Result<PathBuf> {
        let content = self.fill(self.named(name), job, |content| write(content).map(Some))?;
        Ok(content.expect("it is written or fails"))
    }

    pub fn has(&self, name: &[&str]) -> bool {
        self.named(name).exists()
    }

    fn named(&self, name: &[&str]) -> PathBuf {
        let digest = Sha1::digest(serde_json::to_vec(name).expect("it is plain data"));
        self.folder.cache().join(format!("{digest:x}"))
    }

    /// Whether the fault is with the node's disk.
    pub fn is_local_trouble(error: &anyhow::Error) -> bool {
        use io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
        causes.any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem))
    }

    fn entry(
        &self,
        audience: Audience,
        source: &Source,
        job: JobId,
        reader: &JobIdentity,
    ) -> PathBuf {
        let what = LocalResource { visibility: None, ..source.resource.clone() }.encode_to_vec();
        let whose = (audience != Audience::Everyone)
            .then(|| (reader.user, reader.variables_for(&source.address)));
        let digest = Sha1::digest(serde_json::to_vec(&(what, whose)).expect("it is plain data"));
        let parent = match audience {
            Audience::Job => self.folder.job(job).join(OWN_ENTRIES),
            _ => self.folder.cache(),
        };
        parent.join(format!("{digest:x}"))
    }

    /// Gives the entry's content. If it has none, `write` puts it in a folder and gives its size,
    /// or declines.
    fn fill(
        &self,
        entry: PathBuf,
        job: JobId,
        write: impl FnOnce(&Path) -> anyhow::Result<Option<u64>>,
    ) -> anyhow::Result<Option<PathBuf>> {
        let (parent, name) = entry.parent().zip(entry.file_name()).expect("it was joined");
        let is_shared = parent == self.folder.cache();
        let turn = self.turn_for(&entry);
        let _alone = lock(&turn);
        if is_shared {
            let (pins, _pinning) = (self.folder.job(job).join(PINS), lock(&self.pinning));
            make_within(&pins)?;
            File::create(pins.join(name))?;
        }
        if let Ok(size) = File::open(entry.join(SIZE)) {
            size.set_modified(std::time::SystemTime::now())?;
            return Ok(Some(entry.join(CONTENT)));
        }
        make_within(parent)?;
        // An entry appears whole or not at all, even if the agent is killed.
        let draft = tempfile::Builder::new().prefix(DRAFT).tempdir_in(parent)?;
        make_passable(draft.path())?;
        make_private(&draft.path().join(CONTENT))?;
        let Some(bytes) = write(&draft.path().join(CONTENT))? else { return Ok(None) };
        fs::write(draft.path().join(SIZE), bytes.max(SMALLEST_ENTRY.bytes()).to_string())?;
        fs::rename(draft.keep(), &entry)?;
        if is_shared {
            self.trim();
        }
        Ok(Some(entry.join(CONTENT)))
    }

    fn turn_for(&self, entry: &Path) -> Arc<Mutex<()>> {
        let mut fetching = lock(&self.fetching);
        fetching.retain(|_, turn| turn.strong_count() > 0);
        let turn = fetching.get(entry).and_then(Weak::upgrade).unwrap_or_default();
        fetching.insert(entry.into(), Arc::downgrade(&turn));
        turn
    }

    /// Whether the job's end may leave something to [`trim`](Self::trim).
    pub fn is_pinned_by(&self, job: JobId) -> bool {
        self.folder.job(job).join(PINS).exists()
    }

    /// Removes the entries that have gone longest unused, until the rest fit or are all pinned.
    pub fn trim(&self) {
        let root = self.folder.cache();
        let disk = machine::disk(&root).map_or(u64::MAX, |(size, _)| size.bytes());
        let describe = |name: OsString| {
            let size = root.join(&name).join(SIZE);
            let bytes: u64 = fs::read_to_string(&size).ok()?.parse().ok()?;
            Some((size.metadata().ok()?.modified().ok()?, bytes, name))
        };
        let entries =
            BTreeSet::from_iter(names_in(&root).filter(|it| !is_draft(it)).filter_map(describe));
        let total: u64 = entries.iter().map(|(_, bytes, _)| bytes).sum();
        let mut excess = total.saturating_sub(self.limit.bytes().min(disk / DISK_PARTS));
        let bin = (excess > 0).then(|| tempfile::Builder::new().prefix(DRAFT).tempdir_in(&root));
        // Dropped last, so that deleting keeps no fetch waiting.
        let Some(Ok(bin)) = bin else { return };
        let _pinning = lock(&self.pinning);
        let pins =
            self.folder.unswept_jobs().flat_map(|job| names_in(&self.folder.job(job).join(PINS)));
        let pinned = BTreeSet::from_iter(pins);
        for (_, bytes, name) in entries.iter().filter(|(.., name)| !pinned.contains(name)) {
            if excess > 0 && fs::rename(root.join(name), bin.path().join(name)).is_ok() {
                excess = excess.saturating_sub(*bytes);
            }
        }
    }
}

/// The widest that the job asks for and that is safe. The source decides whether it is public.
fn audience(source: &Source, job: JobId, reader: &JobIdentity) -> Audience {
    let LocalResource { visibility, modified_ms, .. } = *source.resource;
    // No other job would ask for what lies in this one's staging folder.
    let is_staging = |name: &str| {
        ["application_", "job_"].iter().any(|start| name.starts_with(start))
            && name.ends_with(&format!("_{:04}", job.0))
    };
    match visibility.and_then(|it| Visibility::try_from(it).ok()) {
        // Without a date, an older version could not be told from this one.
        _ if modified_ms.is_none() || source.address.path.split('/').any(is_staging) => {
            Audience::Job
        }
        // With keys of its own, a job also chooses the server that an address stands for.
        Some(Visibility::Public) if reader.variables_for(&source.address).is_empty() => {
            Audience::Everyone
        }
        Some(Visibility::Public | Visibility::Private) => Audience::User,
        Some(Visibility::Application) | None => Audience::Job,
    }
}

/// Gives every file below `path` this mode, which as in YARN lets it be run. Gives their size.
fn seal(path: &Path, mode: u32) -> io::Result<u64> {
    let metadata = path.symlink_metadata()?;
    let own = metadata.blocks() * 512;
    if metadata.is_dir() {
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
        let sizes = fs::read_dir(path)?.map(|entry| seal(&entry?.path(), mode));
        return Ok(own + sizes.sum::<io::Result<u64>>()?);
    }
    if metadata.is_file() {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(own)
}

/// Fails if the parent is gone, as a job's folder is once the job has ended.
fn make_within(folder: &Path) -> io::Result<()> {
    folder.parent().map(Path::metadata).transpose()?;
    make_passable(folder)
}

fn names_in(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name())
}

fn is_draft(name: &OsString) -> bool {
    name.as_encoded_bytes().starts_with(DRAFT.as_bytes())
}
