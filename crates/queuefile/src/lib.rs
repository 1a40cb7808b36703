//! Reads a queue tree from Creel's TOML, `capacity-scheduler.xml` or `fair-scheduler.xml`,
//! and reports on a `yarn-site.xml`.

pub mod access;
mod capacity;
mod fair;
mod hadoop;
mod native;
mod priorities;
mod properties;
pub mod security;
mod site;
mod xml;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use creel_core::config::OnDemand;
use creel_core::{Policy, QueueConfig};
use creel_types::{Span, printable};
pub use priorities::PriorityCaps;
pub use site::{SiteReport, SiteSetting, Status, check_site, check_site_path};

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueFile {
    pub config: QueueConfig,
    /// The keys that have no effect.
    pub ignored: Vec<String>,
}

/// What a queue file sets besides the scheduler's tree, for whoever takes jobs in to apply.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extras {
    pub caps: PriorityCaps,
    /// How long work may wait before that is critical, by a queue's path.
    pub stall_limits: BTreeMap<String, Span>,
    /// Whether jobs that may run twice are right-sized, by a queue's path.
    pub right_size: BTreeMap<String, bool>,
    pub policy: Policy,
    pub on_demand: OnDemand,
}

/// What is wrong, where, and how to mend it. Safe to print.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn at(place: impl Display, problem: impl Display) -> Self {
        Self(printable(&format!("{place}: {problem}")))
    }

    fn in_file(self, path: &Path) -> Self {
        Self::at(path.display(), self)
    }
}

type Result<T> = std::result::Result<T, Error>;

/// Tells the three formats apart by content.
pub fn read(text: &str) -> Result<QueueFile> {
    read_with_caps(text).map(|(file, _)| file)
}

/// As [`read`], with the caps on priorities, which are for whoever takes jobs in to apply.
pub fn read_with_caps(text: &str) -> Result<(QueueFile, PriorityCaps)> {
    read_with_extras(text).map(|(file, extras)| (file, extras.caps))
}

fn read_with_extras(text: &str) -> Result<(QueueFile, Extras)> {
    let mut extras = Extras::default();
    let text = text.trim_start_matches('\u{feff}');
    let file = if text.trim_start().starts_with('<') {
        let top = xml::parse(text)?;
        match top.name.as_str() {
            "configuration" => capacity::read(&top, &mut extras)?,
            "allocations" => fair::read(&top, &mut extras.on_demand)?,
            other => {
                let problem = "a queue file starts with <configuration> or <allocations>";
                return Err(Error::at(format!("<{other}>"), problem));
            }
        }
    } else {
        native::read(text, &mut extras)?
    };
    file.config.validate().map_err(|bad| Error(printable(&bad.to_string())))?;
    Ok((file, extras))
}

/// As [`read`]; errors start with the path.
pub fn read_path(path: &Path) -> Result<QueueFile> {
    read_path_with_extras(path).map(|(file, _)| file)
}

/// As [`read_path`], with all that the file sets.
pub fn read_path_with_extras(path: &Path) -> Result<(QueueFile, Extras)> {
    read_with_extras(&text_of(path)?).map_err(|error| error.in_file(path))
}

fn text_of(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::at(path.display(), cause))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::at(path.display(), "over 16 MB, too large for a configuration file"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
