//! Where things lie in a node's folder.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use creel_types::{ContainerId, JobId};
use serde::{Deserialize, Serialize};

const RECORD_VERSION: u32 = 1;
/// Containers of other users pass through our folders, but cannot list them.
const PASSABLE: u32 = 0o711;

#[derive(Clone)]
pub struct Folder {
    root: Arc<Path>,
    /// The folder that only the agent's own user may enter.
    control: Arc<File>,
}

/// What a node remembers between runs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub cluster_timestamp: Option<u64>,
    pub rpc_port: u16,
    pub http_port: u16,
    /// The machine's, when a manager last took the node's word for what it has.
    #[serde(default)]
    pub boot: Option<String>,
    /// The highest number among the jobs that have come here.
    #[serde(default)]
    pub last_job: Option<JobId>,
}

impl Folder {
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let open = || {
            make_passable(&dir.join("jobs"))?;
            make_passable(&dir.join("logs"))?;
            make_private(&dir.join("control"))?;
            let control = File::open(dir.join("control"))?.into();
            io::Result::Ok(Self { root: dir.canonicalize()?.into(), control })
        };
        open().with_context(|| format!("cannot use {} as the node's folder", dir.display()))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn control_file(&self, name: &str) -> PathBuf {
        self.root.join("control").join(name)
    }

    /// Goes through a descriptor, because a socket's path may be only 107 bytes long.
    pub fn socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/supervisor.sock", self.control.as_raw_fd()).into()
    }

    /// The job's fetched files and scratch space.
    pub fn job(&self, job: JobId) -> PathBuf {
        self.root.join(format!("jobs/{job}"))
    }

    /// Fetched files that outlive their jobs.
    pub fn cache(&self) -> PathBuf {
        self.root.join("cache-v1")
    }

    /// Shared by the job's containers, and kept until the job ends.
    pub fn scratch(&self, job: JobId) -> PathBuf {
        self.job(job).join("scratch")
    }

    pub fn container(&self, container: ContainerId) -> PathBuf {
        self.job(container.job).join(container.to_string())
    }

    /// What a container with an image is started from, and what it writes to that image.
    pub fn bundle(&self, container: ContainerId) -> PathBuf {
        self.job(container.job).join(format!("{container}.image"))
    }

    pub fn job_logs(&self, job: JobId) -> PathBuf {
        self.root.join(format!("logs/{job}"))
    }

    pub fn logs(&self, container: ContainerId) -> PathBuf {
        self.job_logs(container.job).join(container.to_string())
    }

    /// Every job that has files here, some of them twice.
    pub fn jobs(&self) -> impl Iterator<Item = JobId> {
        self.unswept_jobs().chain(self.jobs_in("logs"))
    }

    /// Those that have more than logs here.
    pub fn unswept_jobs(&self) -> impl Iterator<Item = JobId> {
        self.jobs_in("jobs")
    }

    fn jobs_in(&self, name: &str) -> impl Iterator<Item = JobId> + use<> {
        let entries = fs::read_dir(self.root.join(name)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(JobId))
    }

    /// Keeps other agents out for as long as the returned file is open.
    pub fn claim(&self) -> anyhow::Result<File> {
        let lock = File::create(self.control_file("agent.lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::WouldBlock) => bail!(
                "another agent is using {}; stop it, or give this one its own --dir",
                self.root.display()
            ),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the node's folder"),
        }
    }

    pub fn read_record(&self) -> anyhow::Result<Record> {
        let path = self.control_file("node.json");
        let record: Record = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Record { version: RECORD_VERSION, ..Record::default() }
            }
            bytes => serde_json::from_slice(&bytes?)
                .with_context(|| format!("{} is damaged; remove it", path.display()))?,
        };
        ensure!(record.version <= RECORD_VERSION, "a newer Creel wrote {}", path.display());
        Ok(record)
    }

    pub fn write_record(&self, record: &Record) -> anyhow::Result<()> {
        let path = self.control_file("node.json");
        replace(&path, &serde_json::to_vec(record)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(())
    }
}

pub fn make_passable(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PASSABLE).create(path)?;
    // The umask may have taken bits away.
    fs::set_permissions(path, fs::Permissions::from_mode(PASSABLE))
}

pub fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Swaps in a private file whole, and returns it for appending.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<File> {
    let draft = path.with_extension("new");
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(contents).inspect_err(|_| drop(fs::remove_file(&draft)))?;
    fs::rename(draft, path)?;
    Ok(file)
}
