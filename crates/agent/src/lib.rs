//! Creel's node side.
//!
//! The agent ([`run`]) talks to the manager and to YARN masters, fetches files, and watches
//! containers. Its supervisor ([`supervise`]) is a process of its own that does little but start
//! and reap them, so that the agent can be killed or upgraded while they run.

mod account;
mod cgroup;
mod class_archive;
mod config;
mod container_protocol;
mod disks;
mod exec;
mod folder;
mod gpus;
mod images;
mod launch;
mod logs;
mod machine;
mod node;
mod outbox;
mod postmortem;
mod redirect;
mod shuffle;
mod spark_shuffle;
mod staging;
mod supervisor;
mod tree;
mod watch;

pub use class_archive::{ClassArchive, ClassArchives, SparkJvm};
pub use config::{Config, Options, RunAs, Shutdown};
pub use images::{ImagePolicy, enter_sandbox, run_sandbox};
pub use machine::memory as machine_memory;
pub use node::{run, run_with};
pub use spark_shuffle::SparkShuffle;
pub use supervisor::supervise;

/// A panic elsewhere leaves nothing half changed behind these locks.
fn lock<T>(shared: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
