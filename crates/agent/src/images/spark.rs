//! The files that a Spark job names on the node's disk in place of shipping them.
//!
//! `creel env` has jobs do that where it can, and knows nothing of their images.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::Bind;
use crate::account::{Account, blocking_as};

pub fn own_files(
    environment: &BTreeMap<String, String>,
    layers: &[PathBuf],
    account: Option<&Account>,
) -> Vec<Bind> {
    let bind = |destination: &Path, writable, is_sparks: fn(&Path) -> bool| {
        let find = || destination.canonicalize().ok().filter(|source| is_sparks(source));
        let source = blocking_as(account, find).ok()??;
        Some(Bind { source, destination: destination.into(), writable })
    };
    let variable = |name| environment.get(name).map_or("", String::as_str);
    let entries = variable("CLASSPATH").split("<CPS>").flat_map(|part| part.split(':'));
    let is_in_image = |folder: &Path| {
        folder.strip_prefix("/").is_ok_and(|it| layers.iter().any(|layer| layer.join(it).exists()))
    };
    let jars = entries
        .filter_map(|entry| entry.strip_suffix("/*").map(Path::new))
        .filter(|folder| folder.is_absolute() && folder.ends_with("jars") && !is_in_image(folder))
        .find_map(|folder| bind(folder, false, has_sparks_jars));
    // A master looks at what was staged before it passes that on, and clears it at the end.
    let staging = variable("SPARK_YARN_STAGING_DIR").strip_prefix("file:").map(Path::new);
    let staging = staging.filter(|it| it.is_absolute()).and_then(|it| bind(it, true, is_staging));
    jars.into_iter().chain(staging).collect()
}

fn has_sparks_jars(folder: &Path) -> bool {
    let mut names = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name());
    folder.ends_with("jars") && names.any(|it| it.as_encoded_bytes().starts_with(b"spark-core_"))
}

fn is_staging(folder: &Path) -> bool {
    folder.parent().is_some_and(|parent| parent.ends_with(".sparkStaging"))
}
