//! Spark's own jars, where a job names the node's copy in place of shipping them.
//!
//! `creel env` has jobs do that wherever Spark is on every node, and knows nothing of their images.

use std::fs;
use std::path::{Path, PathBuf};

use super::Bind;
use crate::account::{Account, blocking_as};

/// Unless the image has its own there.
pub fn on_class_path(
    class_path: &str,
    layers: &[PathBuf],
    account: Option<&Account>,
) -> Option<Bind> {
    let entries = class_path.split("<CPS>").flat_map(|part| part.split(':'));
    let folders = entries.filter_map(|entry| entry.strip_prefix('/')?.strip_suffix("/jars/*"));
    let mut missing = folders.map(|home| Path::new(home).join("jars")).filter(|folder| {
        folder.is_relative() && layers.iter().all(|layer| !layer.join(folder).exists())
    });
    missing.find_map(|folder| {
        let destination = Path::new("/").join(folder);
        let find = || destination.canonicalize().ok().filter(|source| is_sparks(source));
        Some(Bind { source: blocking_as(account, find).ok()??, destination, writable: false })
    })
}

fn is_sparks(folder: &Path) -> bool {
    let mut names = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name());
    folder.ends_with("jars")
        && names.any(|name| name.as_encoded_bytes().starts_with(b"spark-core_"))
}
