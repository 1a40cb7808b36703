//! Whose rights a container has.

use std::ffi::CString;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nix::unistd::{User, getgrouplist};
use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use serde::{Deserialize, Serialize};

use crate::RunAs;

/// A local user other than the agent's own.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub home: PathBuf,
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

impl Account {
    /// `None` where containers run as the agent does.
    pub fn of(user: &str, run_as: RunAs) -> anyhow::Result<Option<Self>> {
        let RunAs::Submitter { allow_root } = run_as else { return Ok(None) };
        let found = User::from_name(user)?.with_context(|| {
            format!("this node has no user `{user}` to run the job as; add the account to it")
        })?;
        ensure!(
            allow_root || !found.uid.is_root(),
            "this node runs no job as root; submit as another user, or start its agent with \
             --allow-root"
        );
        let groups = getgrouplist(&CString::new(user)?, found.gid)?;
        Ok(Some(Self {
            name: found.name,
            home: found.dir,
            uid: found.uid.as_raw(),
            gid: found.gid.as_raw(),
            groups: groups.into_iter().map(|group| group.as_raw()).collect(),
        }))
    }

    /// Its user, its group and all its groups.
    pub fn ids(&self) -> (u32, u32, &[u32]) {
        (self.uid, self.gid, &self.groups)
    }

    pub fn give(&self, path: &Path) -> io::Result<()> {
        std::os::unix::fs::lchown(path, Some(self.uid), Some(self.gid))
    }

    /// A function that turns the calling thread, and it alone, into this user for good. It
    /// allocates nothing, so it may run between `fork` and `exec`.
    pub fn becomer(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let groups: Vec<_> = self.groups.iter().copied().map(Gid::from_raw).collect();
        move || {
            set_thread_groups(&groups)?;
            set_thread_res_gid(gid, gid, gid)?;
            Ok(set_thread_res_uid(uid, uid, uid)?)
        }
    }
}

/// As [`acting_as`], for a thread that may block and has the agent's own rights.
pub fn blocking_as<T: Send>(
    account: Option<&Account>,
    work: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    let Some(become_user) = account.map(Account::becomer) else { return Ok(work()) };
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().spawn_scoped(scope, || become_user().map(|()| work()))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Does blocking work with the account's rights, on a thread that ends with it.
pub async fn acting_as<T: Send + 'static>(
    account: Option<&Account>,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let becomer = account.map(Account::becomer);
    let (done, result) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let became = becomer.map_or(Ok(()), |become_user| become_user());
        let _ = done.send(became.map(|()| work()));
    })?;
    result.await.map_err(io::Error::other)?
}
