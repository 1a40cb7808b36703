//! The flags for Kerberos and for protecting YARN's RPC, and their defaults in Hadoop's files.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use creel_kerberos::{Keytab, Login, Principal};
use creel_manager::Kerberos;
use creel_queuefile::security::{self as keys, SecuritySettings};
use creel_yarn::ipc::Protections;

#[derive(clap::Args)]
#[group(id = "security")]
#[command(next_help_heading = "Kerberos and encryption")]
pub struct Args {
    /// This daemon's Kerberos keys. With it, the flags below default to the settings in
    /// HADOOP_CONF_DIR
    #[arg(long, value_name = "FILE")]
    keytab: Option<PathBuf>,
    /// Which of the keytab's principals it goes by; _HOST is this machine
    #[arg(long, requires = "keytab")]
    principal: Option<Principal>,
    /// What YARN's callers must use, as in hadoop.rpc.protection: authentication, integrity,
    /// privacy, or a list [default: whichever they ask for]
    #[arg(long, value_name = "LEVELS")]
    rpc_protection: Option<Protections>,
}

#[derive(clap::Args)]
#[group(id = "manager-security")]
#[command(next_help_heading = "Kerberos and encryption")]
pub struct ManagerArgs {
    #[command(flatten)]
    daemon: Args,
    /// Hadoop's rules for turning principals into users [default: DEFAULT]
    #[arg(long, value_name = "RULES", requires = "keytab")]
    auth_to_local: Option<String>,
    /// Users whose tickets make them administrators
    #[arg(long = "admin", value_name = "USER", value_delimiter = ',', requires = "keytab")]
    admins: Vec<String>,
    /// Let agents and stock NodeManagers join as this principal; _HOST is any host
    #[arg(
        long = "node-principal",
        value_name = "PRINCIPAL",
        value_delimiter = ',',
        requires = "keytab"
    )]
    nodes: Vec<Principal>,
}

struct Defaults(SecuritySettings);

impl Defaults {
    /// The flag's value, or else the setting's.
    fn or<T: FromStr<Err: ToString>>(&self, flag: Option<T>, key: &str) -> Result<Option<T>> {
        let Some(text) = self.0.get(key).filter(|_| flag.is_none()) else { return Ok(flag) };
        tracing::info!("taking {key} from HADOOP_CONF_DIR");
        let parsed = text.parse().map_err(|why: T::Err| anyhow!(why.to_string()));
        parsed.map(Some).with_context(|| format!("cannot use {key} in HADOOP_CONF_DIR"))
    }
}

impl Args {
    fn defaults(&self) -> Result<Defaults> {
        let folder = std::env::var_os("HADOOP_CONF_DIR").filter(|_| self.keytab.is_some());
        let read = folder.map(|folder| SecuritySettings::read(Path::new(&folder)));
        Ok(Defaults(read.transpose()?.unwrap_or_default()))
    }

    fn keys(
        &self,
        defaults: &Defaults,
        key: &str,
        host: &str,
    ) -> Result<Option<(Keytab, Principal)>> {
        let Some(path) = &self.keytab else { return Ok(None) };
        let keytab = Keytab::open(path)?;
        let principal = keytab.choose(defaults.or(self.principal.clone(), key)?.as_ref(), host)?;
        Ok(Some((keytab, principal)))
    }

    fn protections(&self, defaults: &Defaults) -> Result<Protections> {
        Ok(defaults.or(self.rpc_protection, keys::RPC_PROTECTION)?.unwrap_or_default())
    }

    pub fn for_agent(&self, host: &str) -> Result<(Option<Login>, Protections)> {
        let defaults = self.defaults()?;
        let keys = self.keys(&defaults, keys::NODE_PRINCIPAL, host)?;
        let login = keys.map(|(keytab, principal)| Login::Keytab(keytab, principal));
        Ok((login, self.protections(&defaults)?))
    }
}

impl ManagerArgs {
    pub fn for_manager(self, host: &str) -> Result<(Option<Kerberos>, Protections)> {
        let defaults = self.daemon.defaults()?;
        let protections = self.daemon.protections(&defaults)?;
        let Some((keytab, principal)) =
            self.daemon.keys(&defaults, keys::MANAGER_PRINCIPAL, host)?
        else {
            return Ok((None, protections));
        };
        ensure!(
            principal.host.is_some(),
            "{principal} is no service's principal; give --keytab one like rm/{host}"
        );
        tracing::info!("taking Kerberos tickets, as {principal}");
        let mut kerberos = Kerberos::new(keytab, principal);
        let rules = self.auth_to_local.map(|rules| rules.parse()).transpose();
        let rules = defaults.or(rules.context("cannot use --auth-to-local")?, keys::NAME_RULES)?;
        kerberos.rules = rules.unwrap_or_default();
        kerberos.admins = self.admins.iter().map(|user| user.trim().into()).collect();
        kerberos.nodes = match self.nodes.is_empty() {
            true => Vec::from_iter(defaults.or(None, keys::NODE_PRINCIPAL)?),
            false => self.nodes,
        };
        Ok((Some(kerberos), protections))
    }
}
