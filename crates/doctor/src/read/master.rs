//! The `/json` page of a standalone master, which alone shows who holds a cluster's memory.

use creel_types::Mebibytes;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct MasterState {
    cores: u64,
    coresused: u64,
    memory: Mebibytes,
    memoryused: Mebibytes,
    activeapps: Vec<App>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct App {
    id: String,
    name: String,
    cores: u64,
    memoryperexecutor: Option<Mebibytes>,
}

impl MasterState {
    /// How full the cluster is, and which applications other than `own` fill it.
    pub fn holders(&self, own: Option<&str>) -> Vec<String> {
        let Self { cores, coresused, memory, memoryused, activeapps } = self;
        let total = format!(
            "the master had given out {memoryused} of {memory}, and {coresused} of {cores} cores"
        );
        let others =
            activeapps.iter().filter(|app| app.cores > 0 && Some(app.id.as_str()) != own).take(5);
        let held = others.map(|App { id, name, cores, memoryperexecutor }| {
            let each = memoryperexecutor
                .map(|size| format!(", with {size} for each executor"))
                .unwrap_or_default();
            format!("{id} ({name}) held {cores} cores{each}")
        });
        [total].into_iter().chain(held).collect()
    }

    /// An application that has been given nothing.
    pub fn waiting(&self) -> Option<&str> {
        self.activeapps.iter().find(|app| app.cores == 0).map(|app| app.id.as_str())
    }
}
