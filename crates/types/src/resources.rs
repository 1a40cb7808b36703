//! The size of a container, a node or a quota.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{Mebibytes, Millicores};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Resources {
    #[serde(rename = "memory_mb")]
    pub memory: Mebibytes,
    #[serde(rename = "millicores")]
    pub cpu: Millicores,
    /// Counted things, such as GPUs or licences, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extras: BTreeMap<String, u64>,
}

impl Resources {
    /// The extra that agents discover and assign by index.
    pub const GPU: &str = "gpu";

    pub fn new(memory: Mebibytes, cpu: Millicores) -> Self {
        Self { memory, cpu, extras: BTreeMap::new() }
    }

    /// Zero is left out, so that equal sizes compare equal.
    pub fn with_extra(mut self, name: &str, count: u64) -> Self {
        match count {
            0 => self.extras.remove(name),
            _ => self.extras.insert(name.into(), count),
        };
        self
    }

    pub fn extra(&self, name: &str) -> u64 {
        self.extras.get(name).copied().unwrap_or(0)
    }

    pub fn fits_in(&self, room: &Resources) -> bool {
        self.memory <= room.memory
            && self.cpu <= room.cpu
            && self.extras.iter().all(|(name, &count)| count <= room.extra(name))
    }

    pub fn times(&self, count: u64) -> Self {
        let extras = self.extras.iter().filter(|_| count > 0);
        Self {
            memory: self.memory * count,
            cpu: self.cpu * count,
            extras: extras.map(|(name, each)| (name.clone(), each.saturating_mul(count))).collect(),
        }
    }

    pub fn saturating_sub(&self, other: &Resources) -> Self {
        let base =
            Self::new(self.memory.saturating_sub(other.memory), self.cpu.saturating_sub(other.cpu));
        self.extras.iter().fold(base, |left, (name, count)| {
            left.with_extra(name, count.saturating_sub(other.extra(name)))
        })
    }
}

impl AddAssign<&Resources> for Resources {
    fn add_assign(&mut self, other: &Resources) {
        self.memory += other.memory;
        self.cpu += other.cpu;
        for (name, &count) in &other.extras {
            let total = self.extras.entry(name.clone()).or_default();
            *total = total.saturating_add(count);
        }
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.memory, self.cpu)?;
        self.extras.iter().try_for_each(|(name, count)| write!(f, ", {count} {name}"))
    }
}
