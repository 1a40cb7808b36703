//! Who the holder of a Kerberos ticket is to this cluster.

use creel_api::TokenRole;
use creel_control::Refused;
use creel_kerberos::{Keytab, NameRules, Principal, default_realm};

use super::access::{Caller, check_name};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Kerberos {
    /// A ticket for any of its principals will do.
    pub keytab: Keytab,
    /// The one that YARN's clients are told to ask for, and that HDFS knows the manager as.
    pub principal: Principal,
    pub rules: NameRules,
    /// Users whose tickets make them administrators.
    pub admins: Vec<String>,
    /// These may join as nodes. One without a realm is in the default realm.
    pub nodes: Vec<Principal>,
    realm: Option<String>,
}

impl Kerberos {
    pub fn new(keytab: Keytab, principal: Principal) -> Self {
        let realm = default_realm().or(principal.realm.clone());
        let (admins, nodes) = (Vec::new(), Vec::new());
        Self { keytab, principal, rules: NameRules::default(), admins, nodes, realm }
    }

    pub fn user(&self, principal: &Principal) -> Result<String, Refused> {
        let refused = |why: String| {
            Refused::new("unauthenticated", format!("{why}; see `creel manager --auth-to-local`"))
        };
        let user = self.rules.user(principal, self.realm.as_deref());
        let user = user.map_err(|error| refused(error.to_string()))?;
        check_name(&user).map_err(|why| {
            refused(format!("the principal {principal} maps to {user:?}, but {why}"))
        })?;
        Ok(user)
    }

    pub(crate) fn caller(&self, principal: &Principal) -> Result<Caller, Refused> {
        let user = self.user(principal)?;
        let role = if self.admins.contains(&user) { TokenRole::Admin } else { TokenRole::User };
        Ok(Caller { role, ..Caller::named(&user) })
    }

    /// A node needs no user.
    pub(crate) fn node(&self, principal: &Principal) -> Option<Caller> {
        let at_home = |it: &Principal| it.realm.is_some() || principal.realm == self.realm;
        let is_node = self.nodes.iter().any(|node| node.covers(principal) && at_home(node));
        is_node.then(|| Caller { role: TokenRole::Agent, ..Caller::named(&principal.to_string()) })
    }

    /// The one for HTTP, which need not be called that.
    pub(crate) fn web_principal(&self) -> &Principal {
        let named_http = self.keytab.principals().iter().filter(|it| it.name == "HTTP");
        named_http.min_by_key(|it| it.host != self.principal.host).unwrap_or(&self.principal)
    }
}
