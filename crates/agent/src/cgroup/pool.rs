//! Lends control groups to containers. Making and removing one costs more than a short task.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::Path;
use std::sync::Arc;

use creel_types::node::Usage;
use creel_types::{Mebibytes, Resources, Span};

use super::{Cgroup, discover};
use crate::machine;
use crate::tree::Tree;

/// A group that was ever charged more is not lent again: its peak and what is left in it would
/// be put down to the next container.
const REUSABLE_PEAK: Mebibytes = Mebibytes(16);
const MOST_IDLE: usize = 256;

pub struct Pool {
    parent: Cgroup,
    idle: Vec<Lease>,
    made: u64,
}

pub struct Lease {
    cgroup: Cgroup,
    pub doors: Arc<[File]>,
    limits: Option<Resources>,
    cpu_before: Span,
}

impl Lease {
    pub fn tree(&self) -> Tree {
        Tree::Cgroup { cgroup: self.cgroup.clone(), cpu_before: self.cpu_before }
    }
}

impl Pool {
    /// The error says why this node has to do without control groups.
    pub fn open(node_folder: &Path) -> anyhow::Result<Self> {
        let mut hasher = DefaultHasher::new();
        (node_folder, std::process::id()).hash(&mut hasher);
        let parent = discover::make_parent(&format!("creel-{:016x}", hasher.finish()))?;
        parent.weigh(machine::cores());
        Ok(Self { parent, idle: Vec::new(), made: 0 })
    }

    pub fn parent(&self) -> &Cgroup {
        &self.parent
    }

    pub fn lend(&mut self, resources: &Resources) -> io::Result<Lease> {
        let mut lease = self.idle.pop().map_or_else(|| self.make(), Ok)?;
        if lease.limits.as_ref() != Some(resources) {
            lease.cgroup.limit(resources).inspect_err(|_| lease.cgroup.remove())?;
            lease.limits = Some(resources.clone());
        }
        Ok(lease)
    }

    fn make(&mut self) -> io::Result<Lease> {
        self.made += 1;
        let cgroup = self.parent.child(&self.made.to_string());
        cgroup.create()?;
        cgroup.confine();
        Ok(Lease { doors: cgroup.doors()?.into(), cgroup, limits: None, cpu_before: Span::ZERO })
    }

    /// Takes back an empty group. Returns what its container used, and whether the kernel killed
    /// in it.
    pub fn take_back(&mut self, mut lease: Lease) -> (Usage, bool) {
        let cgroup = &lease.cgroup;
        let (peak, cpu, killed) =
            (cgroup.charged_peak(), cgroup.cpu_time(), cgroup.has_killed_for_memory());
        let cpu_time = cpu.saturating_sub(lease.cpu_before);
        let mut usage = Usage { peak_memory: peak, cpu_time, ..Usage::default() };
        // A kernel that keeps no peak reports zero.
        let light = (Mebibytes(1)..=REUSABLE_PEAK).contains(&peak);
        if light && !killed && self.idle.len() < MOST_IDLE {
            lease.cpu_before = cpu;
            self.idle.push(lease);
        } else {
            usage.peak_memory = peak.saturating_sub(cgroup.cached_files());
            cgroup.remove();
        }
        (usage, killed)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.parent.demolish();
    }
}

impl Cgroup {
    /// Kills whatever is left in a pool's groups, and removes them and their parent.
    pub fn demolish(&self) {
        let entries = fs::read_dir(self.memory_folder()).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.path().is_dir()) {
            let cgroup = self.child(&entry.file_name().to_string_lossy());
            Tree::Cgroup { cgroup: cgroup.clone(), cpu_before: Span::ZERO }.kill_and_wait();
            cgroup.remove();
        }
        self.remove();
    }
}
