//! What an operator decides about images on a node.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use creel_api::image::Mount;

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ImagePolicy {
    /// An OCI runtime that takes runc's flags.
    pub runtime: PathBuf,
    /// A program and arguments that call [`crate::run_sandbox`] on one more argument.
    pub sandbox: Vec<OsString>,
    /// Jobs may mount these, and whatever is in them. Only `writable` ones can be written to.
    pub mounts: Vec<Mount>,
    /// Each `[http://|https://]HOST[:PORT][/PREFIX]`. With none, jobs may name any.
    pub registries: Vec<String>,
}

impl ImagePolicy {
    pub fn new(runtime: PathBuf, sandbox: Vec<OsString>) -> Self {
        Self { runtime, sandbox, mounts: Vec::new(), registries: Vec::new() }
    }

    /// Whether the mount is writable. Its source must have no link in it.
    pub(super) fn allow_mount(&self, source: &Path, asked: Option<bool>) -> Result<bool> {
        let holds_it = |it: &&Mount| {
            Path::new(&it.source).canonicalize().is_ok_and(|it| source.starts_with(it))
        };
        let nearest = self.mounts.iter().filter(holds_it).max_by_key(|it| it.source.len());
        let allowed = nearest.with_context(|| {
            let sources = Vec::from_iter(self.mounts.iter().map(|it| it.source.as_str()));
            format!(
                "this node lets containers mount {}; its operator can allow it with --image-mount",
                if sources.is_empty() {
                    "nothing".into()
                } else {
                    format!("only {}", sources.join(", "))
                }
            )
        })?;
        let may_write = allowed.writable == Some(true);
        ensure!(
            may_write || asked != Some(true),
            "this node allows it only for reading; end it with :ro"
        );
        Ok(asked.unwrap_or(may_write))
    }

    /// Whether the registry is reached without TLS.
    pub(super) fn allow_repository(&self, registry: &str, repository: &str) -> Result<bool> {
        let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback());
        let whole = format!("{registry}/{repository}/").to_ascii_lowercase();
        let scheme_for_it = |allowed: &String| {
            let allowed = allowed.trim().trim_end_matches('/').to_ascii_lowercase();
            let (scheme, prefix) = allowed.split_once("://").unwrap_or(("", &allowed));
            whole
                .starts_with(&format!("{prefix}/"))
                .then(|| scheme == "http" || scheme.is_empty() && is_loopback)
        };
        let is_plain = self.registries.iter().find_map(scheme_for_it);
        is_plain.or(self.registries.is_empty().then_some(is_loopback)).with_context(|| {
            format!(
                "this node pulls only from {}; its operator can allow {registry} with --image-registry",
                self.registries.join(", ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_is_allowed_by_whole_names_and_has_tls_unless_it_is_local_or_said_not_to() {
        let mut policy = ImagePolicy::new("runc".into(), Vec::new());
        assert!(policy.allow_repository("127.0.0.1:5000", "a").unwrap());
        assert!(!policy.allow_repository("hub.example", "a").unwrap());
        policy.registries = vec!["Hub.example/team/".into(), "http://lab.example:81".into()];
        assert!(!policy.allow_repository("hub.example", "team/a").unwrap());
        assert!(policy.allow_repository("lab.example:81", "a").unwrap());
        assert!(policy.allow_repository("hub.example", "team-b/a").is_err());
        assert!(policy.allow_repository("lab.example:810", "a").is_err());
    }
}
