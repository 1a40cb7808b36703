//! On whose behalf, and with which keys, a storage service is asked.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{bail, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::local::LocalFileSystem;
use object_store::{ClientOptions, RetryConfig};

use crate::Address;
use crate::place::Service;

const S3_KEYS: [(&str, Key); 3] = [
    ("AWS_ACCESS_KEY_ID", Key::AccessKeyId),
    ("AWS_SECRET_ACCESS_KEY", Key::SecretAccessKey),
    ("AWS_SESSION_TOKEN", Key::Token),
];
const S3_PLACE: [(&str, Key); 2] =
    [("AWS_REGION", Key::Region), ("AWS_ENDPOINT_URL", Key::Endpoint)];

pub struct Identity<'a> {
    /// For HDFS.
    pub user: &'a str,
    /// The job's own variables, for S3.
    pub environment: &'a BTreeMap<String, String>,
}

impl Identity<'_> {
    pub(crate) fn connect(
        &self,
        Address { scheme, authority, .. }: &Address,
    ) -> anyhow::Result<Service> {
        match scheme.as_str() {
            "file" => {
                Ok(Service::Objects(Arc::new(LocalFileSystem::new().with_automatic_cleanup(true))))
            }
            // Without a port, the host names a service in HADOOP_CONF_DIR.
            "hdfs" | "viewfs" => {
                let builder = hdfs_native::ClientBuilder::new().with_user(self.user);
                Ok(Service::Hdfs(Arc::new(
                    builder.with_url(format!("{scheme}://{authority}")).build()?,
                )))
            }
            "s3" | "s3a" => {
                let mut builder = AmazonS3Builder::new()
                    .with_bucket_name(authority)
                    .with_client_options(
                        ClientOptions::new().with_allow_http(true).with_timeout_disabled(),
                    )
                    .with_retry(RetryConfig { max_retries: 4, ..RetryConfig::default() });
                for (key, value) in self.s3_settings(|name| std::env::var(name).ok())? {
                    builder = builder.with_config(key, value);
                }
                Ok(Service::Objects(Arc::new(builder.build()?)))
            }
            other => bail!("Creel cannot use {other}:// addresses; use file://, hdfs:// or s3a://"),
        }
    }

    /// The job's own keys, or else this process's, which go only to this process's endpoint.
    fn s3_settings(
        &self,
        of_process: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Vec<(Key, String)>> {
        let has_own_keys = self.environment.contains_key(S3_KEYS[0].0);
        let of_job = |name| self.environment.get(name).filter(|_| has_own_keys).cloned();
        let secret = |name| if has_own_keys { of_job(name) } else { of_process(name) };
        // Without keys, the library would ask the machine's metadata service for the node's role.
        ensure!(
            S3_KEYS[..2].iter().all(|(name, _)| secret(name).is_some()),
            "there are no S3 keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the job's \
             containers, or for the agent or manager"
        );
        let keys = S3_KEYS.into_iter().filter_map(|(name, key)| Some((key, secret(name)?)));
        let place = S3_PLACE
            .into_iter()
            .filter_map(|(name, key)| Some((key, of_job(name).or_else(|| of_process(name))?)));
        Ok(keys.chain(place).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Says whose value each setting has.
    fn owners(job_sets: &[&str], agent_has_any: bool) -> anyhow::Result<Vec<String>> {
        let environment = job_sets.iter().map(|&name| (name.into(), "job".into())).collect();
        let identity = Identity { user: "", environment: &environment };
        let settings = identity.s3_settings(|_| agent_has_any.then(|| "agent".into()))?;
        Ok(settings.into_iter().map(|(_, owner)| owner).collect())
    }

    #[test]
    fn a_job_cannot_send_the_agents_keys_elsewhere_or_borrow_part_of_them() {
        assert_eq!(owners(&["AWS_ENDPOINT_URL"], true).unwrap(), ["agent"; 5]);
        let own = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"];
        assert_eq!(owners(&own, true).unwrap(), ["job", "job", "agent", "job"]);
        assert!(owners(&["AWS_ACCESS_KEY_ID"], true).is_err());
        assert!(owners(&[], false).is_err());
    }
}
