//! On whose behalf, and with which keys, a storage service is asked.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;
use creel_kerberos::{Keytab, Principal};
use hdfs_native::{ClientBuilder, HdfsError};
use object_store::local::LocalFileSystem;

use crate::Address;
use crate::clouds::Cloud;
use crate::hadoop_conf::{AUTHENTICATION, HadoopConf, NAME_NODE_PORT};
use crate::place::Service;

/// What HDFS is shown.
#[derive(Clone, Copy)]
pub(crate) enum SignIn<'a> {
    /// The user's name alone, whatever this process's settings say.
    Name,
    /// This process's token file.
    Tokens,
    /// If this process's settings ask for Kerberos, its tickets or this keytab's; else the name.
    Own(Option<(&'a Keytab, &'a Principal)>),
}

pub struct Identity<'a> {
    /// For HDFS.
    pub user: &'a str,
    /// The job's own variables, for object stores.
    pub environment: &'a BTreeMap<String, String>,
}

impl Identity<'_> {
    /// The part of the environment that bears on this address. If there is any, the job has keys of
    /// its own, and may have said where the service is.
    pub fn variables_for(&self, address: &Address) -> BTreeMap<String, String> {
        let own = Cloud::of(&address.scheme).map(|cloud| cloud.own_settings(self.environment));
        own.into_iter().flatten().map(|(name, value)| (name.into(), value)).collect()
    }

    pub(crate) fn connect(
        &self,
        Address { scheme, authority, .. }: &Address,
        how: SignIn,
    ) -> anyhow::Result<Service> {
        Ok(match (scheme.as_str(), Cloud::of(scheme)) {
            (_, Some(cloud)) => Service::Objects(cloud.connect(authority, self.environment)?),
            ("file", _) => {
                Service::Objects(Arc::new(LocalFileSystem::new().with_automatic_cleanup(true)))
            }
            ("hdfs" | "viewfs", _) => Service::Hdfs(Arc::new(self.hdfs(scheme, authority, how)?)),
            (other, _) => bail!(
                "Creel cannot use {other}:// addresses; use file://, hdfs://, s3a://, gs:// or abfs://"
            ),
        })
    }

    /// Without a port, the host is a name service in HADOOP_CONF_DIR, or else a name node.
    fn hdfs(
        &self,
        scheme: &str,
        authority: &str,
        how: SignIn,
    ) -> Result<hdfs_native::Client, HdfsError> {
        let conf = HadoopConf::of_process();
        let authority = conf.without_idle_port(authority);
        let by_name = || ClientBuilder::new().with_user(self.user);
        // Beside a ticket, a user's name would ask to act for that user.
        let builder = || match how {
            SignIn::Name => by_name().with_config([(AUTHENTICATION, "simple")]),
            SignIn::Tokens => by_name().with_config([(AUTHENTICATION, "kerberos")]),
            SignIn::Own(_) if !conf.is_secured() => by_name(),
            SignIn::Own(None) => ClientBuilder::new(),
            SignIn::Own(Some((keytab, principal))) => ClientBuilder::new()
                .with_kerberos_principal(principal.to_string())
                .with_kerberos_keytab(format!("FILE:{}", keytab.path().display())),
        };
        let at = |url| builder().with_url(url).build();
        match at(format!("{scheme}://{authority}")) {
            Err(HdfsError::InvalidArgument(why)) if why.contains("No NameNode hosts") => {
                at(format!("{scheme}://{authority}:{NAME_NODE_PORT}"))
            }
            built => built,
        }
    }
}
