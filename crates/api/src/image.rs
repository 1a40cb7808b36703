//! How a container asks for an image: by variables in its environment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const NATIVE_IMAGE: &str = "CREEL_RUN_IMAGE";
const NATIVE_MOUNTS: &str = "CREEL_RUN_MOUNTS";
const YARN_PREFIX: &str = "YARN_CONTAINER_RUNTIME_";
const LONGEST_REFERENCE: usize = 512;
const MOST_MOUNTS: usize = 64;

type Variables = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Image {
    /// `registry/name:tag`, `registry/name@sha256:…`, or `oci:FOLDER[:TAG]` for a layout on the node.
    pub reference: String,
    /// Each `SOURCE[:DESTINATION][:ro|rw]`. The node's operator must have allowed the source.
    #[serde(default)]
    pub mounts: Vec<String>,
    /// The address of a Docker `config.json` with logins.
    #[serde(skip)]
    pub logins: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct JobImage {
    pub reference: String,
    /// What the reference stands for in this job, once a node has looked it up.
    pub digest: Option<String>,
}

impl JobImage {
    pub fn new(reference: String, digest: Option<String>) -> Self {
        Self { reference, digest }
    }
}

/// A host path to be seen inside an image.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mount {
    pub source: String,
    pub destination: String,
    /// As far as the operator allows, if the job does not say.
    pub writable: Option<bool>,
}

impl Image {
    pub fn new(reference: &str, mounts: Vec<String>) -> Result<Self, String> {
        let reference = reference.trim();
        if reference.is_empty() || reference.len() > LONGEST_REFERENCE {
            return Err(format!("an image's reference has from 1 to {LONGEST_REFERENCE} bytes"));
        } else if mounts.len() > MOST_MOUNTS {
            return Err(format!("a container has at most {MOST_MOUNTS} mounts; mount a parent"));
        }
        mounts.iter().try_for_each(|mount| mount.parse::<Mount>().map(drop))?;
        Ok(Self { reference: reference.into(), mounts, logins: None })
    }

    /// Takes a native job's wish out of its environment, so that no job that it submits inherits it.
    pub fn take_from(environment: &mut Variables) -> Result<Option<Self>, String> {
        let mounts = environment.remove(NATIVE_MOUNTS).map(|text| list(&text)).unwrap_or_default();
        environment.remove(NATIVE_IMAGE).map(|reference| Self::new(&reference, mounts)).transpose()
    }

    pub fn is_in(environment: &Variables) -> bool {
        environment.contains_key(NATIVE_IMAGE)
    }

    pub fn put_in(&self, environment: &mut Variables) {
        environment.insert(NATIVE_IMAGE.into(), self.reference.clone());
        environment.insert(NATIVE_MOUNTS.into(), self.mounts.join(","));
    }

    /// Reads the variables of YARN's Docker and runc runtimes, and refuses those that ask for
    /// something that Creel does not do.
    pub fn of_yarn<'a>(
        environment: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Option<Self>, String> {
        let ours = |(name, value): (&'a str, &'a str)| {
            Some((name.strip_prefix(YARN_PREFIX)?, value.trim()))
        };
        let mut set: BTreeMap<_, _> = environment.into_iter().filter_map(ours).collect();
        set.retain(|_, value| !value.is_empty());
        let runtime = match set.remove("TYPE").map(str::to_ascii_uppercase) {
            Some(runtime) => runtime,
            // A cluster may have had a default runtime, and the job does mean its image.
            None if set.contains_key("DOCKER_IMAGE") => "DOCKER".into(),
            None if set.contains_key("RUNC_IMAGE") => "RUNC".into(),
            None => return Ok(None),
        };
        match runtime.as_str() {
            "DEFAULT" => return Ok(None),
            "DOCKER" | "RUNC" => {}
            _ => {
                return Err(format!(
                    "{YARN_PREFIX}TYPE is `{}`; Creel has docker, runc and default",
                    runtime.to_lowercase()
                ));
            }
        }
        let mut take = |name| set.remove(format!("{runtime}_{name}").as_str());
        let reference = take("IMAGE").ok_or_else(|| {
            format!(
                "{YARN_PREFIX}TYPE asks for an image, but {YARN_PREFIX}{runtime}_IMAGE names none"
            )
        })?;
        let image = Self::new(reference, take("MOUNTS").map(list).unwrap_or_default())?;
        let logins = take("CLIENT_CONFIG").map(Into::into);
        let is_so_anyway = |name: &str, value: &str| {
            value.eq_ignore_ascii_case(if name.ends_with("_NETWORK") { "host" } else { "false" })
        };
        match set
            .iter()
            .find(|(name, value)| name.starts_with(&runtime) && !is_so_anyway(name, value))
        {
            Some((name, value)) => Err(format!(
                "Creel does not honour {YARN_PREFIX}{name}={value}: a container runs its command as \
                 its user, unprivileged and on the host's network. Leave the variable out"
            )),
            None => Ok(Some(Self { logins, ..image })),
        }
    }
}

fn list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
}

impl std::str::FromStr for Mount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts: Vec<_> = text.split(':').map(str::trim).collect();
        let is_mode =
            |part: &mut &str| ["ro", "rw"].iter().any(|mode| part.eq_ignore_ascii_case(mode));
        let writable = parts.pop_if(is_mode).map(|mode| mode.eq_ignore_ascii_case("rw"));
        let is_plain = |path: &str| {
            path.starts_with('/')
                && !path.contains([',', '\0'])
                && path.split('/').all(|part| part != "..")
        };
        match parts[..] {
            [source @ destination] | [source, destination]
                if is_plain(source) && is_plain(destination) =>
            {
                Ok(Self { source: source.into(), destination: destination.into(), writable })
            }
            _ => Err(format!(
                "`{text}` is not a mount; write SOURCE[:DESTINATION][:ro|rw], with whole paths that have no `..` or comma"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_yarn(variables: &[(&str, &str)]) -> Result<Option<Image>, String> {
        let named: Vec<_> = variables
            .iter()
            .map(|(name, value)| (format!("{YARN_PREFIX}{name}"), *value))
            .collect();
        Image::of_yarn(named.iter().map(|(name, value)| (name.as_str(), *value)))
    }

    #[test]
    fn yarns_variables_name_an_image_as_people_type_them() {
        let expected = Image::new("a/b:1", vec!["/x:/y:RO".into(), "/z".into()]).map(Some);
        for runtime in [("TYPE", " Docker "), ("TYPE", ""), ("DOCKER_CONTAINER_NETWORK", "host")] {
            let variables =
                [runtime, ("DOCKER_IMAGE", "a/b:1\r"), ("DOCKER_MOUNTS", "/x:/y:RO, /z,")];
            assert_eq!(of_yarn(&variables), expected);
        }
        assert_eq!(of_yarn(&[("TYPE", "default"), ("DOCKER_IMAGE", "a")]), Ok(None));
        assert_eq!(
            of_yarn(&[("TYPE", "runc"), ("RUNC_IMAGE", "a")]).unwrap().unwrap().reference,
            "a"
        );
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (variable, named) in [
            (("TYPE", "javasandbox"), "javasandbox"),
            (("TYPE", "runc"), "RUNC_IMAGE"),
            (("DOCKER_RUN_PRIVILEGED_CONTAINER", "true"), "PRIVILEGED"),
            (("DOCKER_CONTAINER_NETWORK", "bridge"), "NETWORK=bridge"),
            (("DOCKER_MOUNTS", "/a/../b:/b"), "not a mount"),
            (("DOCKER_MOUNTS", "/a:/b:ro+shared"), "not a mount"),
        ] {
            let refusal = of_yarn(&[("DOCKER_IMAGE", "a"), variable]).unwrap_err();
            assert!(refusal.contains(named), "{refusal}");
        }
    }
}
