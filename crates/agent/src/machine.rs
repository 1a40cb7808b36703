//! What this machine has to offer, and whether it is fit to take more work.

use std::path::Path;
use std::time::SystemTime;

use creel_types::{Mebibytes, Millicores, Time};
use procfs::{Current, Meminfo, MemoryPressure};

const LEAST_FREE_DISK: Mebibytes = Mebibytes(512);
const LEAST_AVAILABLE_MEMORY: Mebibytes = Mebibytes(128);
/// The share of the last ten seconds in which every task was waiting for memory.
const MOST_PRESSURE_PERCENT: f32 = 40.0;

/// For records only. What is decided goes by durations.
pub fn now() -> Time {
    SystemTime::now().into()
}

/// Changes each time the machine starts.
pub fn boot_id() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

/// Whether the machine is known to have started anew since it had this id.
pub fn has_rebooted_since(boot: Option<&str>) -> bool {
    boot.zip(boot_id()).is_some_and(|(then, now)| then != now)
}

/// All that this machine has.
pub fn memory() -> anyhow::Result<Mebibytes> {
    Ok(Mebibytes(Meminfo::current()?.mem_total >> 20))
}

pub fn cores() -> Millicores {
    Millicores::cores(std::thread::available_parallelism().map_or(1, |count| count.get() as u64))
}

/// The size of the disk under `path`, and the room left on it.
pub fn disk(path: &Path) -> std::io::Result<(Mebibytes, Mebibytes)> {
    let disk = rustix::fs::statvfs(path)?;
    let size = |blocks: u64| Mebibytes(blocks.saturating_mul(disk.f_frsize) >> 20);
    Ok((size(disk.f_blocks), size(disk.f_bavail)))
}

/// With less free on a disk of this size, the node takes no work.
pub fn least_free_disk(size: Mebibytes) -> Mebibytes {
    LEAST_FREE_DISK.min(Mebibytes(size.0 / 10))
}

#[derive(Clone, Copy)]
struct Vitals {
    disk: Mebibytes,
    free_disk: Mebibytes,
    available_memory: Mebibytes,
    pressure_percent: f32,
}

/// Why the node should take no new work, if it should not.
pub fn problem(folder: &Path, had_problem: bool) -> Option<String> {
    let (disk, free_disk) = match disk(folder) {
        Ok(sizes) => sizes,
        Err(error) => return Some(format!("{} cannot be read: {error}", folder.display())),
    };
    let available = Meminfo::current().ok().and_then(|memory| memory.mem_available);
    let vitals = Vitals {
        disk,
        free_disk,
        available_memory: Mebibytes(available.unwrap_or(u64::MAX) >> 20),
        pressure_percent: MemoryPressure::current().map_or(0.0, |pressure| pressure.full.avg10),
    };
    vitals.problem(folder, had_problem)
}

/// As [`problem`], for the disk alone.
pub fn disk_problem(folder: &Path, had_problem: bool) -> std::io::Result<Option<String>> {
    let (disk, free_disk) = disk(folder)?;
    let vitals =
        Vitals { disk, free_disk, available_memory: Mebibytes(u64::MAX), pressure_percent: 0.0 };
    Ok(vitals.problem(folder, had_problem))
}

impl Vitals {
    fn problem(self, folder: &Path, had_problem: bool) -> Option<String> {
        // Coming back takes twice the margin, so that a node on the edge does not flap.
        let margin: u8 = if had_problem { 2 } else { 1 };
        let least_disk = least_free_disk(self.disk);
        if self.free_disk < least_disk * margin.into() {
            let (folder, wanted) = (folder.display(), least_disk * 2);
            Some(format!("short of disk under {folder}; it takes work again with {wanted} free"))
        } else if self.available_memory < LEAST_AVAILABLE_MEMORY * margin.into() {
            let wanted = LEAST_AVAILABLE_MEMORY * 2;
            Some(format!("short of memory; it takes work again with {wanted} available"))
        } else if self.pressure_percent > MOST_PRESSURE_PERCENT / f32::from(margin) {
            let wanted = MOST_PRESSURE_PERCENT / 2.0;
            Some(format!(
                "under memory pressure; it takes work again once tasks wait for memory less than \
                 {wanted}% of the time"
            ))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEALTHY: Vitals = Vitals {
        disk: Mebibytes::gib(100),
        free_disk: Mebibytes::gib(2),
        available_memory: Mebibytes::gib(1),
        pressure_percent: 1.0,
    };

    #[test]
    fn each_shortage_is_named_and_needs_a_margin_to_clear() {
        let disk = |free| Vitals { free_disk: Mebibytes(free), ..HEALTHY };
        let memory = |free| Vitals { available_memory: Mebibytes(free), ..HEALTHY };
        let pressure = |pressure_percent| Vitals { pressure_percent, ..HEALTHY };
        let cases = [
            ("short of disk", disk(500), disk(600)),
            ("short of memory", memory(100), memory(200)),
            ("under memory pressure", pressure(50.0), pressure(30.0)),
        ];
        let folder = Path::new("/node");
        for (words, bad, borderline) in cases {
            assert!(bad.problem(folder, false).unwrap().starts_with(words));
            assert_eq!(borderline.problem(folder, false), None);
            assert_eq!(borderline.problem(folder, true), bad.problem(folder, false));
        }
        assert_eq!(HEALTHY.problem(folder, true), None);
    }
}
