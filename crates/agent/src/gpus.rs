//! Finds the node's GPUs and hands them out by index.

use std::fs;

use anyhow::ensure;

/// How CUDA programs learn which GPUs are theirs.
pub const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

pub struct Gpus(Vec<String>);

impl Gpus {
    /// Those the agent was itself told to use, or else every NVIDIA device. `count` overrides
    /// how many there are.
    pub fn discover(count: Option<u64>) -> Self {
        let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
        let devices = devices.filter_map(|entry| entry.file_name().into_string().ok());
        Self::among(std::env::var(VISIBLE).ok().as_deref(), devices, count)
    }

    fn among(
        visible: Option<&str>,
        devices: impl Iterator<Item = String>,
        count: Option<u64>,
    ) -> Self {
        let is_gpu =
            |name: &String| name.strip_prefix("nvidia").is_some_and(|n| n.parse::<u32>().is_ok());
        // CUDA numbers the devices it can open from zero, whatever their files are called.
        let numbered = |count| (0..count).map(|index: u64| index.to_string()).collect();
        let Some(visible) = visible else {
            return Self(numbered(count.unwrap_or_else(|| devices.filter(is_gpu).count() as u64)));
        };
        let named = visible
            .split(',')
            .map(str::trim)
            .take_while(|name| !name.is_empty() && !name.starts_with('-'));
        let named: Vec<_> = named.map(String::from).collect();
        Self(match count {
            Some(count) if count > named.len() as u64 => numbered(count),
            count => {
                named.into_iter().take(count.map_or(usize::MAX, |count| count as usize)).collect()
            }
        })
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn assign<'a>(
        &self,
        wanted: u64,
        taken: impl Iterator<Item = &'a String>,
    ) -> anyhow::Result<Vec<String>> {
        if wanted == 0 {
            return Ok(Vec::new());
        }
        let taken: Vec<_> = taken.collect();
        let free: Vec<_> = self
            .0
            .iter()
            .filter(|gpu| !taken.contains(gpu))
            .take(wanted as usize)
            .cloned()
            .collect();
        ensure!(
            free.len() as u64 == wanted,
            "it needs {wanted} GPUs and the node has {} free",
            free.len()
        );
        Ok(free)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_come_from_device_files_the_environment_or_a_count() {
        let found = |visible, count| {
            let devices =
                ["nvidia3", "nvidiactl", "nvidia5", "nvidia-uvm", "null"].map(String::from);
            Gpus::among(visible, devices.into_iter(), count).0
        };
        assert_eq!(found(None, None), ["0", "1"]);
        assert_eq!(found(None, Some(3)), ["0", "1", "2"]);
        assert_eq!(found(Some("2, 7"), None), ["2", "7"]);
        assert_eq!(found(Some("2,7"), Some(1)), ["2"]);
        assert!(found(Some("-1"), None).is_empty());
    }
}
