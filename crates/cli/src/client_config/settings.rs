//! The Hadoop and Spark settings that Creel hands out, and why.

use std::net::ToSocketAddrs;
use std::path::Path;

use anyhow::{Context, Result};
use creel_api::{Client, Security};
use creel_kerberos::{Context as Proof, Login, Mechanism, Principal};
use creel_queuefile::security::{DEFAULT_FILE_SYSTEM, SecuritySettings};

pub type Property = (String, String);

/// Spark's defaults wait out YARN's heartbeats; Creel answers at once or holds the call.
const SPARK_DEFAULTS: &str = "\
spark.master yarn
# In client mode the master runs inside the driver, which saves starting a JVM.
spark.yarn.unmanagedAM.enabled true
spark.yarn.report.interval 100ms
spark.yarn.clientLaunchMonitorInterval 20ms
spark.yarn.scheduler.initial-allocation.interval 20ms
spark.yarn.scheduler.heartbeat.interval-ms 500ms
# Dynamic allocation works without an external shuffle service.
spark.dynamicAllocation.shuffleTracking.enabled true
";

pub struct Cluster {
    /// Each manager's host and HTTP port.
    managers: Vec<(String, u16)>,
    rpc_port: u16,
    principal: Option<Principal>,
    rpc_protection: Option<String>,
    /// The manager and every node are this machine.
    pub(super) local: bool,
    pub spark_on_nodes: bool,
}

fn properties<const N: usize>(pairs: [(&str, &str); N]) -> Vec<Property> {
    pairs.map(|(name, value)| (format!("yarn.resourcemanager.{name}"), value.to_string())).into()
}

impl Cluster {
    pub async fn ask(client: &Client) -> Result<Self> {
        let rpc_port = client.cluster().await?.rpc_port;
        let managers = client.managers();
        let is_here = |host: &str| ["localhost", "127.0.0.1", "[::1]"].contains(&host);
        let local = managers.iter().all(|(host, _)| is_here(host))
            && client.nodes().await?.iter().all(|node| is_here(&node.host));
        let Security { principal, rpc_protection, .. } = client.security().await?;
        let principal = principal.map(|it| it.parse()).transpose()?;
        Ok(Self { managers, rpc_port, principal, rpc_protection, local, spark_on_nodes: local })
    }

    /// These beat the user's own.
    pub(super) fn addresses(&self) -> Vec<Property> {
        let standbys = self.managers.len() > 1;
        let ids: Vec<_> =
            (1..=self.managers.len()).map(|number| format!("creel{number}")).collect();
        // MapReduce's master looks up every listed id, even with failover off.
        let listed = if standbys { ids.join(",") } else { String::new() };
        let mut all = properties([("ha.enabled", &standbys.to_string()), ("ha.rm-ids", &listed)]);
        for (id, (host, http_port)) in ids.iter().zip(&self.managers) {
            let (rpc, http) = (format!("{host}:{}", self.rpc_port), format!("{host}:{http_port}"));
            let suffix = if standbys { format!(".{id}") } else { String::new() };
            let own = properties([
                ("hostname", host),
                ("address", &rpc),
                ("scheduler.address", &rpc),
                ("webapp.address", &http),
            ]);
            all.extend(own.into_iter().map(|(name, value)| (name + &suffix, value)));
        }
        if let Some(principal) = &self.principal {
            // Each manager has its own host in it.
            let pattern = Principal { host: Some("*".into()), ..principal.clone() }.to_string();
            all.extend(properties([("principal", &principal.to_string())]));
            all.extend(
                properties([("principal.pattern", &pattern)]).into_iter().filter(|_| standbys),
            );
        }
        all
    }

    /// Defaults for `core-site.xml`. The owner, on the manager's machine, may have no ticket.
    pub(super) fn security(&self, has_token: bool) -> Vec<Property> {
        let has_ticket =
            |it: &Principal| Proof::initiate(&Login::Cache, it, Mechanism::Kerberos).is_ok();
        let uses_kerberos = !has_token && self.principal.as_ref().is_some_and(has_ticket);
        let kerberos =
            uses_kerberos.then(|| ("hadoop.security.authentication".into(), "kerberos".into()));
        let protection = self.rpc_protection.clone().map(|it| ("hadoop.rpc.protection".into(), it));
        kerberos.into_iter().chain(protection).collect()
    }

    pub(super) fn yarn_defaults(&self) -> Vec<Property> {
        // Each try is itself ten connections a second apart, so these are about 10 s and 2 min.
        // The longer one lets a running driver sit out a restart of a real cluster's manager.
        let tries = if self.local { 1 } else { 10 };
        let mut all = properties([
            ("connect.retry-interval.ms", "500"),
            ("connect.max-wait.ms", &(tries * 500).to_string()),
            // Creel decides on retries. A master that thought it was the last would delete its files.
            ("am.max-attempts", "1000"),
        ]);
        if self.managers.len() > 1 {
            all.push(("yarn.client.failover-max-attempts".into(), "240".into()));
        }
        all
    }

    /// On one machine, a folder does for staging. Kerberos comes with an HDFS to stage on, if any.
    pub(super) fn stages_locally(&self, hadoop: Option<&Path>) -> bool {
        let theirs = hadoop.filter(|_| self.principal.is_some()).map(SecuritySettings::read);
        let theirs = theirs.and_then(Result::ok).unwrap_or_default();
        self.local && theirs.get(DEFAULT_FILE_SYSTEM).is_none_or(|it| it.starts_with("file:"))
    }

    /// Of two equal keys the later wins, so the user's file goes between our defaults and addresses.
    pub(super) fn spark_defaults(&self, staging: Option<&Path>, theirs: Option<&[u8]>) -> Vec<u8> {
        let mut before = format!("# Written by `creel env`.\n{SPARK_DEFAULTS}");
        if self.spark_on_nodes {
            before += "# Spark is on every node, so its jars are not copied.\nspark.yarn.jars local:${env:SPARK_HOME}/jars/*\n";
        }
        if self.local {
            before += "spark.yarn.appMasterEnv.SPARK_LOCAL_IP 127.0.0.1\n";
        }
        if let Some(staging) = staging {
            before += &format!(
                "spark.yarn.stagingDir file://{}\n",
                staging.display().to_string().replace('\\', "\\\\")
            );
        }
        // A spark-env.sh may point HADOOP_CONF_DIR elsewhere, so the addresses stand here too.
        let after: String = self
            .addresses()
            .iter()
            .map(|(name, value)| format!("spark.hadoop.{name} {value}\n"))
            .collect();
        let theirs = theirs.unwrap_or_default();
        [
            before.as_bytes(),
            b"\n",
            theirs.strip_prefix("\u{feff}".as_bytes()).unwrap_or(theirs),
            b"\n\n",
            after.as_bytes(),
        ]
        .concat()
    }

    /// Hadoop picks a token by the manager's numeric address.
    pub(super) fn token_service(&self) -> Result<String> {
        let mut addresses = Vec::new();
        for (host, _) in &self.managers {
            let found = format!("{host}:{}", self.rpc_port)
                .to_socket_addrs()
                .with_context(|| format!("cannot look up {host}"))?;
            addresses.extend(found.map(|address| address.to_string()));
        }
        Ok(addresses.join(","))
    }
}
