//! Naming a store, opening it, and copying one into another.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{Change, Sqlite, Store, records};

const LOCK_RETRY: Duration = Duration::from_millis(20);
const COPIED_AT_ONCE: usize = 100;
const DATABASE: &str = "state/state.db";

/// A manager's folder, or `etcd://host:port,host:port/name`; `etcds://` asks for TLS.
#[derive(Debug, Clone)]
pub enum Location {
    Folder(PathBuf),
    Etcd { endpoints: Vec<String>, cluster: String },
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((scheme, rest)) = text.split_once("://") else {
            return Ok(Self::Folder(text.into()));
        };
        let (hosts, cluster) = rest.split_once('/').unwrap_or((rest, "default"));
        let is_whole = !hosts.is_empty() && !cluster.is_empty() && !cluster.contains('/');
        let before = match scheme {
            "etcd" if is_whole => "",
            "etcds" if is_whole => "https://",
            _ => {
                return Err(
                    "write a folder, or etcd://host:port,host:port/name (etcds:// for TLS)".into(),
                );
            }
        };
        Ok(Self::Etcd {
            endpoints: hosts.split(',').map(|host| format!("{before}{host}")).collect(),
            cluster: cluster.into(),
        })
    }
}

impl Location {
    /// Call it from a blocking thread of a Tokio runtime. A folder must be [`claim`]ed first.
    pub fn open(&self) -> Result<Box<dyn Store>> {
        match self {
            Self::Folder(dir) => Ok(Box::new(Sqlite::open(&dir.join(DATABASE))?)),
            Self::Etcd { endpoints, cluster } => {
                Ok(Box::new(super::etcd::Etcd::connect(endpoints, cluster)?))
            }
        }
    }

    /// Beside whichever manager leads. It makes no store where there is none.
    pub(crate) fn open_to_read(&self) -> Result<Box<dyn Store>> {
        if let Self::Folder(dir) = self {
            let path = dir.join(DATABASE);
            fs::metadata(&path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        self.open()
    }

    fn take_over(&self) -> Result<(Option<File>, Box<dyn Store>)> {
        let lock = if let Self::Folder(dir) = self { Some(claim(dir)?) } else { None };
        let mut store = self.open()?;
        ensure!(store.lead()?, "a manager still leads on that etcd; stop every manager first");
        Ok((lock, store))
    }
}

/// Keeps other managers out of a folder until the file is dropped.
pub fn claim(dir: &Path) -> Result<File> {
    let claim = || {
        fs::create_dir_all(dir)?;
        // The state holds keys and jobs' environments.
        DirBuilder::new().recursive(true).mode(0o700).create(dir.join("state"))?;
        let lock = File::create(dir.join("state/lock"))?;
        // A manager whose `creel up` was just killed takes a moment to notice.
        let taken = |_| lock.try_lock().inspect_err(|_| std::thread::sleep(LOCK_RETRY)).is_err();
        if (0..10).all(taken) {
            let pid = fs::read_to_string(dir.join("manager.pid")).unwrap_or_default();
            bail!(
                "a manager (process {}) already runs there; stop it, or choose another folder with --dir",
                pid.trim()
            );
        }
        Ok(lock)
    };
    claim().with_context(|| format!("cannot use {}", dir.display()))
}

/// Copies a stopped cluster's state into a store that has none, and gives how many records that
/// was. The source stays as it is. A copy that was cut short can be run again.
pub fn copy(from: &Location, to: &Location) -> Result<usize> {
    let (_source_lock, mut source) = from.take_over()?;
    let entries = source.scan("");
    source.resign();
    // The cluster moves whole, so no past is lost.
    fill(to, entries?.into_iter().filter(|(key, _)| key != records::ORIGIN_KEY).collect())
}

pub(super) fn fill(to: &Location, entries: Vec<(String, String)>) -> Result<usize> {
    // The mark that makes a store a cluster's goes last.
    let (mark, rest): (Vec<_>, Vec<_>) = entries
        .into_iter()
        .map(|(key, value)| Change::Put(key, value))
        .partition(|put| put.key() == records::FORMAT_KEY);
    ensure!(!mark.is_empty(), "the source holds no cluster");

    let (_target_lock, mut target) = to.take_over()?;
    let mut fill = || {
        ensure!(
            target.scan(records::FORMAT_KEY)?.is_empty(),
            "the target already holds a cluster; choose an empty one"
        );
        target.commit(&[Change::DeletePrefix(String::new())])?;
        rest.chunks(COPIED_AT_ONCE).chain([&mark[..]]).try_for_each(|puts| target.commit(puts))
    };
    let filled = fill();
    target.resign();
    filled.map(|()| rest.len() + mark.len())
}
