//! The configuration folders and variables that point YARN clients at a cluster.
//!
//! They are laid over the user's own folders: each of the user's files is linked in, and those
//! that Creel has a say in are merged. Only the manager's address and principal beat the user's
//! values.

mod settings;
mod site_xml;
mod spark_env;

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use creel_yarn::messages::{Credentials, Token, YarnDelegationTokenIdentifier};
use creel_yarn::tokens::Identifier;
pub use settings::Cluster;

use crate::locate::{Login, write_whole};

/// Names the folder that one of ours was laid over, so that layers never pile up.
const BASE_FILE: &str = ".creel-base";

/// Writes the folders under `home`, and gives the variables to export.
pub fn prepare(
    home: &Path,
    login: &Login,
    cluster: &Cluster,
) -> Result<Vec<(&'static str, OsString)>> {
    let hadoop_base =
        base_folder(["HADOOP_CONF_DIR", "YARN_CONF_DIR"].iter().find_map(|name| variable(name)));
    let site = merged(hadoop_base.as_deref(), "yarn-site.xml", |theirs| {
        site_xml::merge(theirs, &cluster.yarn_defaults(), &cluster.addresses())
    })?;
    let (security, mut ours) = (cluster.security(login.token.is_some()), vec![site]);
    if !security.is_empty() {
        let merge = |theirs: Option<&[u8]>| site_xml::merge(theirs, &security, &[]);
        ours.push(merged(hadoop_base.as_deref(), "core-site.xml", merge)?);
    }
    let staging = cluster.stages_locally(hadoop_base.as_deref()).then(|| home.join("staging"));
    let hadoop = lay_over(home, hadoop_base, &ours)?;
    let spark_base = base_folder(
        variable("SPARK_CONF_DIR").or_else(|| Some(variable("SPARK_HOME")?.join("conf"))),
    );
    let defaults = merged(spark_base.as_deref(), "spark-defaults.conf", |theirs| {
        Ok(cluster.spark_defaults(staging.as_deref(), theirs))
    })?;
    let their_script = own_file(spark_base.as_deref(), spark_env::NAME);
    let script = (spark_env::NAME, spark_env::script(their_script.as_deref(), &login.url)?);
    let spark = lay_over(home, spark_base, &[defaults, script])?;

    let mut variables = vec![
        ("CREEL_URL", login.url.clone().into()),
        ("HADOOP_CONF_DIR", hadoop.clone().into()),
        ("SPARK_CONF_DIR", spark.into()),
    ];
    variables.extend(variable("YARN_CONF_DIR").map(|_| ("YARN_CONF_DIR", hadoop.into())));
    if cluster.local && variable("SPARK_LOCAL_IP").is_none() {
        // Spark's driver would otherwise listen, unauthenticated, on the machine's outer address.
        variables.push(("SPARK_LOCAL_IP", "127.0.0.1".into()));
    }
    if let Some(secret) = &login.token {
        let token = creel_manager::decode_secret(secret)
            .context("the token is not one that `creel token create` made")?;
        let token = Token {
            kind: YarnDelegationTokenIdentifier::KIND.into(),
            service: cluster.token_service()?,
            ..token
        };
        let bytes = Credentials::default().with_token(token).to_file();
        // Not in either folder: Spark ships those to every node.
        let path = home.join(format!("token-{}", fingerprint(&bytes)));
        write_whole(&path, &bytes)?;
        variables.push(("HADOOP_TOKEN_FILE_LOCATION", path.into()));
    }
    Ok(variables)
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(Into::into)
}

fn base_folder(named: Option<PathBuf>) -> Option<PathBuf> {
    let named = named?;
    let base =
        fs::read(named.join(BASE_FILE)).map_or(named, |path| OsString::from_vec(path).into());
    base.canonicalize().ok()
}

fn fingerprint(content: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn own_file(base: Option<&Path>, name: &str) -> Option<PathBuf> {
    Some(base?.join(name)).filter(|path| path.exists())
}

/// A file's name, and its content with the user's own file of that name merged in.
fn merged(
    base: Option<&Path>,
    name: &'static str,
    merge: impl FnOnce(Option<&[u8]>) -> Result<Vec<u8>>,
) -> Result<(&'static str, Vec<u8>)> {
    let content = match own_file(base, name) {
        Some(path) => fs::read(&path)
            .map_err(Into::into)
            .and_then(|bytes| merge(Some(&bytes)))
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => merge(None)?,
    };
    Ok((name, content))
}

/// The folder is named after its content and never changed, so a submit that reads it is safe
/// from a `creel env` in another shell.
fn lay_over(home: &Path, base: Option<PathBuf>, ours: &[(&str, Vec<u8>)]) -> Result<PathBuf> {
    let entries = base.iter().filter_map(|base| fs::read_dir(base).ok()).flatten().flatten();
    let mut linked: Vec<_> = entries.map(|entry| entry.path()).collect();
    linked.retain(|path| !ours.iter().any(|(name, _)| path.ends_with(name)));
    linked.sort();
    let folder = home.join(format!("conf-{}", fingerprint(&(&base, &linked, ours))));
    let build = || -> std::io::Result<()> {
        fs::create_dir_all(home)?;
        let draft = tempfile::tempdir_in(home)?;
        ours.iter().try_for_each(|(name, content)| fs::write(draft.path().join(name), content))?;
        fs::write(
            draft.path().join(BASE_FILE),
            base.unwrap_or_default().into_os_string().into_vec(),
        )?;
        for path in &linked {
            std::os::unix::fs::symlink(
                path,
                draft.path().join(path.file_name().unwrap_or_default()),
            )?;
        }
        fs::rename(draft.path(), &folder)
    };
    match folder.exists() {
        true => Ok(()),
        false => build().or_else(|error| if folder.exists() { Ok(()) } else { Err(error) }),
    }
    .with_context(|| format!("cannot write {}", folder.display()))?;
    Ok(folder)
}
