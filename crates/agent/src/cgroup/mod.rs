//! One container's control group, in either version of the kernel's interface.

mod discover;
mod pool;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use creel_types::{Mebibytes, Millicores, Resources, Span};
use rustix::event::{EventfdFlags, eventfd};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

pub use pool::{Lease, MemoryKill, Pool};

/// Processes and threads in one container: far above a large JVM's, far below a fork bomb's.
const MOST_TASKS: u32 = 16_384;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cgroup {
    /// Controllers that are mounted together share a folder.
    V1 {
        memory: PathBuf,
        cpuacct: PathBuf,
        cpu: Option<PathBuf>,
        pids: Option<PathBuf>,
    },
    V2(PathBuf),
}

impl Cgroup {
    pub fn version(&self) -> &'static str {
        match self {
            Self::V1 { .. } => "cgroup v1",
            Self::V2(_) => "cgroup v2",
        }
    }

    pub fn pids(&self) -> Vec<i32> {
        self.read("cgroup.procs").lines().filter_map(|line| line.parse().ok()).collect()
    }

    /// Kills all its processes at once, so that none can fork away. False before Linux 5.14.
    pub fn kill(&self) -> bool {
        matches!(self, Self::V2(folder) if write(&folder.join("cgroup.kill"), "1").is_ok())
    }

    /// Memory that the kernel cannot simply drop. Cached files do not count.
    pub fn memory(&self) -> Mebibytes {
        let stat = self.read("memory.stat");
        let anonymous = self.pick("total_rss", "anon");
        Mebibytes::from_bytes(
            field(&stat, anonymous) + field(&stat, self.pick("total_shmem", "shmem")),
        )
    }

    /// Limits the memory of all the groups beneath it together. Gives whether the kernel agreed.
    pub fn fence(&self, limit: Option<Mebibytes>) -> bool {
        let bytes = limit.map_or(self.pick("-1", "max").into(), |it| it.bytes().to_string());
        write(&self.limit_file(), &bytes).is_ok()
    }

    /// Under a fence, others' cached files go before this much of its own. Version 2 only.
    pub fn protect(&self, reserved: Mebibytes) {
        if let Self::V2(folder) = self {
            let _ = write(&folder.join("memory.low"), &reserved.bytes().to_string());
        }
    }

    /// Whether the kernel's count tells a kill at the group's own limit from one at a fence above.
    pub fn tells_kills_apart(&self) -> bool {
        matches!(self, Self::V2(_))
    }

    pub fn cpu_time(&self) -> Span {
        Span::from(match self {
            Self::V1 { cpuacct, .. } => {
                Duration::from_nanos(number(&read(&cpuacct.join("cpuacct.usage"))))
            }
            Self::V2(_) => Duration::from_micros(field(&self.read("cpu.stat"), "usage_usec")),
        })
    }

    /// Resolves once the kernel has killed one process for memory, so that the rest can follow at
    /// once. Never in version 2, where the kernel kills them all.
    pub async fn partial_kill(&self) -> io::Result<()> {
        let Self::V1 { memory, .. } = self else { return std::future::pending().await };
        let alarm = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let subject = File::open(memory.join("memory.oom_control"))?;
        let request = format!("{} {}", alarm.as_raw_fd(), subject.as_raw_fd());
        write(&memory.join("cgroup.event_control"), &request)?;
        let mut alarm = pipe::Receiver::from_owned_fd_unchecked(alarm)?;
        let mut looks_left = 0;
        while !self.has_killed_for_memory() {
            if looks_left == 0 {
                alarm.read_u64().await?;
                // The alarm comes before the kill, and also rings for a group above this one.
                looks_left = 200;
            }
            looks_left -= 1;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }

    fn has_killed_for_memory(&self) -> bool {
        field(&self.read(self.pick("memory.oom_control", "memory.events")), "oom_kill") > 0
    }

    /// If it never did, a kill in it was for the sake of the machine or of a group above.
    fn has_reached_limit(&self) -> bool {
        match self {
            // The charge that failed may have been a huge page.
            Self::V1 { .. } => {
                let limit = Mebibytes::from_bytes(number(&self.read("memory.limit_in_bytes")));
                self.charged_peak() + Mebibytes(2) >= limit
            }
            Self::V2(_) => field(&self.read("memory.events"), "oom") > 0,
        }
    }

    /// The most that was ever charged, cached files included. Zero in version 2 before Linux 5.19.
    fn charged_peak(&self) -> Mebibytes {
        let file = self.pick("memory.max_usage_in_bytes", "memory.peak");
        Mebibytes::from_bytes(number(&self.read(file)))
    }

    fn cached_files(&self) -> Mebibytes {
        let stat = self.read("memory.stat");
        Mebibytes::from_bytes(field(&stat, "active_file") + field(&stat, "inactive_file"))
    }

    fn child(&self, name: &str) -> Self {
        match self {
            Self::V1 { memory, cpuacct, cpu, pids } => Self::V1 {
                memory: memory.join(name),
                cpuacct: cpuacct.join(name),
                cpu: cpu.as_ref().map(|folder| folder.join(name)),
                pids: pids.as_ref().map(|folder| folder.join(name)),
            },
            Self::V2(folder) => Self::V2(folder.join(name)),
        }
    }

    fn folders(&self) -> Vec<&PathBuf> {
        let mut folders = match self {
            Self::V1 { memory, cpuacct, cpu, pids } => {
                [memory, cpuacct].into_iter().chain(cpu).chain(pids).collect()
            }
            Self::V2(folder) => vec![folder],
        };
        folders.sort();
        folders.dedup();
        folders
    }

    fn create(&self) -> io::Result<()> {
        self.folders().into_iter().try_for_each(fs::create_dir_all)
    }

    /// Settings that hold for every container. A kernel may lack any of them.
    fn confine(&self) {
        let most_tasks = MOST_TASKS.to_string();
        match self {
            Self::V1 { memory, pids, .. } => {
                let _ = write(&memory.join("memory.swappiness"), "0");
                let _ = pids.as_ref().map(|pids| write(&pids.join("pids.max"), &most_tasks));
            }
            Self::V2(folder) => {
                let _ = write(&folder.join("memory.swap.max"), "0");
                let _ = write(&folder.join("memory.oom.group"), "1");
                let _ = write(&folder.join("pids.max"), &most_tasks);
            }
        }
    }

    fn limit(&self, resources: &Resources) -> io::Result<()> {
        self.weigh(resources.cpu);
        write(&self.limit_file(), &resources.memory.bytes().to_string())
    }

    fn limit_file(&self) -> PathBuf {
        self.memory_folder().join(self.pick("memory.limit_in_bytes", "memory.max"))
    }

    /// A share and not a ceiling: cores that nobody else wants are free to use.
    fn weigh(&self, share: Millicores) {
        let _ = match self {
            Self::V1 { cpu: None, .. } => Ok(()),
            Self::V1 { cpu: Some(cpu), .. } => {
                write(&cpu.join("cpu.shares"), &share.0.clamp(2, 262_144).to_string())
            }
            Self::V2(folder) => {
                write(&folder.join("cpu.weight"), &(share.0 / 10).clamp(1, 10_000).to_string())
            }
        };
    }

    /// The files to which a process writes `0` to join. Version 1's `tasks` moves one thread,
    /// which spares a machine-wide lock that costs milliseconds.
    pub fn doors(&self) -> io::Result<Vec<File>> {
        let name = self.pick("tasks", "cgroup.procs");
        self.folders()
            .iter()
            .map(|folder| File::options().write(true).open(folder.join(name)))
            .collect()
    }

    fn exists(&self) -> bool {
        self.memory_folder().exists()
    }

    fn remove(&self) {
        for folder in self.folders() {
            let _ = fs::remove_dir(folder);
        }
    }

    fn memory_folder(&self) -> &Path {
        let (Self::V1 { memory: folder, .. } | Self::V2(folder)) = self;
        folder
    }

    fn read(&self, name: &str) -> String {
        read(&self.memory_folder().join(name))
    }

    fn pick(&self, v1: &'static str, v2: &'static str) -> &'static str {
        if matches!(self, Self::V1 { .. }) { v1 } else { v2 }
    }
}

/// A group that is gone reads as empty.
fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn write(path: &Path, value: &str) -> io::Result<()> {
    File::options().write(true).truncate(true).open(path)?.write_all(value.as_bytes())
}

fn number(text: &str) -> u64 {
    text.trim().parse().unwrap_or(0)
}

fn field(text: &str, name: &str) -> u64 {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).map_or(0, number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_2_files_are_read_and_written_in_their_own_units() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("memory.stat", "anon 3145728\nfile 9437184\nshmem 1048576\nanon_thp 0\n"),
            ("memory.events", "oom 1\noom_kill 2\noom_group_kill 0\n"),
            ("cpu.stat", "usage_usec 2500000\nuser_usec 1\n"),
            ("memory.max", "max"),
            ("cpu.weight", "100"),
        ];
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let cgroup = Cgroup::V2(folder.path().into());
        assert_eq!((cgroup.memory(), cgroup.cpu_time()), (Mebibytes(4), Span(2500)));
        assert!(cgroup.has_killed_for_memory());
        cgroup.limit(&Resources::new(Mebibytes(2), Millicores(500))).unwrap();
        assert_eq!([cgroup.read("memory.max"), cgroup.read("cpu.weight")], ["2097152", "50"]);
    }
}
