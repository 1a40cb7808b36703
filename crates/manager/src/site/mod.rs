//! What stays the same throughout a term: the cluster's names, keys and clock.

pub mod access;
pub mod acls;
pub mod clock;
pub mod delegation;
mod groups;
pub mod job_tokens;
pub mod kerberos;
pub mod passes;
pub mod proxies;
pub mod queues;
mod socket_owner;
pub mod tls;
pub mod tokens;

use std::path::PathBuf;

use creel_control::Refused;
use creel_kerberos::Principal;
use creel_storage::Place;
use creel_types::{JobId, Time};
use creel_yarn::ClusterId;
use creel_yarn::ipc::Security;
use tokio::sync::mpsc;

use self::access::{Access, Secrets};
use self::acls::Acls;
use self::clock::Clock;
use self::job_tokens::JobTokens;
use self::kerberos::Kerberos;

pub struct Site {
    pub id: ClusterId,
    pub epoch: u32,
    pub clock: Clock,
    /// In wall time.
    pub started: Time,
    pub secrets: Secrets,
    pub access: Access,
    pub acls: Acls,
    pub kerberos: Option<Kerberos>,
    pub rpc_security: Security,
    /// Takes the tokens that have to be renewed.
    pub renewer: mpsc::UnboundedSender<(JobId, JobTokens)>,
    /// The HTTP address that others use, without a trailing slash.
    pub url: String,
    pub rpc_port: u16,
    /// Other managers may lead after this one.
    pub has_standbys: bool,
    /// The certificate that tokens carry, if TLS rests on the cluster's own authority.
    pub authority: Option<Vec<u8>>,
    pub queue_file: Option<PathBuf>,
    pub archive: Option<Place>,
}

impl Site {
    /// Where Kerberos is taken, that is what a caller who has shown nothing most likely lacks.
    pub fn advise_stranger(&self, refused: Refused) -> Refused {
        let advice = "no Kerberos ticket was shown, and no token; run kinit or `creel login`, and \
                      for Hadoop's clients then `creel env`";
        if self.kerberos.is_some() { Refused::new(refused.code, advice) } else { refused }
    }

    /// Hadoop's clients may give a whole principal where they mean its user.
    pub fn short_name(&self, name: String) -> String {
        let principal = name.parse().ok().filter(|it: &Principal| it.realm.is_some());
        let mapped = self.kerberos.as_ref().zip(principal).map(|(rules, it)| rules.user(&it));
        mapped.and_then(Result::ok).unwrap_or(name)
    }

    /// Any job answers to its number and to its application id.
    pub fn parse_job(&self, id: &str) -> Result<JobId, Refused> {
        let number = id.parse().ok().map(JobId);
        number.or_else(|| self.id.parse_application(id)).ok_or_else(|| no_such_job(id))
    }
}

pub fn no_such_job(id: &str) -> Refused {
    Refused::new(
        "not-found",
        format!("there is no job {id}; `creel jobs` lists those that are known"),
    )
}
