//! Who a caller is, and the keys and tokens that say so.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use creel_api::link::Key;
use creel_api::{NewToken, TokenRole};
use creel_control::Refused;
use creel_types::Time;
use creel_yarn::ipc::Peer;
use creel_yarn::messages::{Token, YarnDelegationTokenIdentifier};
use creel_yarn::tokens::MasterKey;
use governor::{DefaultKeyedRateLimiter, Quota};
use nix::unistd::{Uid, User};
use prost::Message;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::clock::wall_time;
use super::delegation::{Delegations, Name};
use super::groups;
use super::proxies::ProxyRules;
use super::socket_owner::owner_of;
use super::tls::Authority;
use crate::lock;

/// Lets secret scanners, and people, tell what a token is.
const SECRET_PREFIX: &str = "creel_";

/// Made once for a cluster.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secrets {
    pub cluster_timestamp: u64,
    pub user_key: Key,
    pub master_key: Key,
    pub node_key: Key,
    pub container_key: Key,
    pub authority: Authority,
}

impl Secrets {
    pub fn generate(now: Time) -> anyhow::Result<Self> {
        let key = |id| Key { id, bytes: rand::random::<[u8; 32]>().into() };
        Ok(Self {
            authority: Authority::generate()?,
            cluster_timestamp: now.0,
            user_key: key(1),
            master_key: key(2),
            node_key: key(3),
            container_key: key(4),
        })
    }
}

/// What is kept of a token. Its secret can be worked out only with the cluster's key.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TokenRecord {
    pub id: u32,
    pub user: String,
    pub role: TokenRole,
    pub created: Time,
    pub revoked: bool,
}

#[derive(Debug, Clone)]
pub struct Caller {
    pub user: String,
    pub role: TokenRole,
    /// The personal token that all this rests on, if any.
    pub token: Option<u32>,
    /// Set if it signed in with a delegation token.
    pub delegation: Option<Name>,
}

/// A caller with their groups, which is all that rights to a job depend on.
#[derive(Debug, Clone)]
pub struct Viewer {
    pub user: String,
    pub is_admin: bool,
    pub groups: Vec<String>,
}

pub struct Access {
    pub master_key: MasterKey,
    pub node_key: MasterKey,
    pub container_key: MasterKey,
    user_key: MasterKey,
    owner: String,
    /// By user, for those who are not administrators.
    rates: DefaultKeyedRateLimiter<String>,
    tokens: RwLock<BTreeMap<u32, TokenRecord>>,
    revocations: watch::Sender<()>,
    delegations: Mutex<Delegations>,
    proxies: ProxyRules,
}

fn unauthenticated(message: impl Into<String>) -> Refused {
    Refused::new("unauthenticated", message)
}

fn name_of(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

pub(super) fn check_name(user: &str) -> Result<(), Refused> {
    let plain = |character: char| character.is_ascii_alphanumeric() || "._-@".contains(character);
    match (1..=64).contains(&user.len()) && user.chars().all(plain) && !user.starts_with(['.', '-'])
    {
        true => Ok(()),
        false => Err(Refused::new(
            "bad-user",
            "a user name is 1 to 64 letters, digits and . _ - @, and starts with neither . nor -",
        )),
    }
}

impl Access {
    pub fn new(
        secrets: &Secrets,
        tokens: Vec<TokenRecord>,
        delegations: Delegations,
        proxies: ProxyRules,
        requests_per_second: NonZeroU32,
    ) -> Self {
        let signer = |key: &Key| MasterKey::new(key.id, &key.bytes);
        Self {
            master_key: signer(&secrets.master_key),
            node_key: signer(&secrets.node_key),
            container_key: signer(&secrets.container_key),
            user_key: signer(&secrets.user_key),
            owner: name_of(Uid::effective()),
            rates: DefaultKeyedRateLimiter::keyed(Quota::per_second(requests_per_second)),
            tokens: RwLock::new(tokens.into_iter().map(|token| (token.id, token)).collect()),
            revocations: watch::Sender::new(()),
            delegations: delegations.into(),
            proxies,
        }
    }

    /// The user that the manager runs as.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    pub fn tokenless(&self, peer: Peer) -> Result<Caller, Refused> {
        match owner_of(peer) {
            Ok(Some(uid)) if uid == Uid::effective() => {
                Ok(Caller { role: TokenRole::Admin, ..Caller::named(&self.owner) })
            }
            Ok(_) => Err(unauthenticated(format!(
                "only {} on the manager's own machine needs no token; ask for one from `creel token create`, \
                 then run `creel login` and `creel env`",
                self.owner
            ))),
            Err(error) => Err(unauthenticated(format!(
                "the kernel cannot say who is calling ({error}); use a token"
            ))),
        }
    }

    /// Who a peer without a token is, if it says that it is `claimed` and acts for someone. Such a
    /// caller may do nothing but [that](Self::act_for).
    pub fn tokenless_proxy(&self, claimed: &str, peer: Peer) -> Result<Caller, Refused> {
        let address = peer.remote.ip().to_canonical();
        match owner_of(peer) {
            _ if self.proxies.trusts(address) => Ok(Caller::named(claimed)),
            Ok(Some(uid)) => Ok(Caller::named(&name_of(uid))),
            _ => Err(unauthenticated(format!(
                "Hadoop's client shows no token while it acts for a user; run it on the manager's \
                 machine, or have an operator add `creel manager --proxy-hosts {address}`"
            ))),
        }
    }

    /// The caller as `user`, with that user's rights and none of its own.
    pub async fn act_for(
        &self,
        caller: Caller,
        user: &str,
        from: IpAddr,
    ) -> Result<Caller, Refused> {
        let forbidden = |message| Err(Refused::new("forbidden", message));
        if caller.delegation.is_some() || caller.role == TokenRole::Agent {
            return forbidden("that kind of token does not let its holder act for others".into());
        }
        let mandate = self.proxies.mandate(&caller.user, from.to_canonical())?;
        check_name(user)?;
        match mandate.covers(user, &groups::of(user).await) {
            true => Ok(Caller { token: caller.token, ..Caller::named(user) }),
            false => {
                forbidden(format!("{} may act for some users, but not for {user}", caller.user))
            }
        }
    }

    /// Whoever changes them stores their edits.
    pub fn delegations(&self) -> MutexGuard<'_, Delegations> {
        lock(&self.delegations)
    }

    pub fn is_owner(&self, user: &str) -> bool {
        self.owner == user
    }

    pub fn bearer(&self, secret: &str) -> Result<Caller, Refused> {
        let identifier = decode_secret(secret).and_then(|token| self.user_key.verify(&token).ok());
        self.holder(identifier)
    }

    /// For SASL: whom an identifier names, and the password that would prove it.
    pub fn claimed(&self, identifier: &[u8]) -> Result<(Caller, Vec<u8>), Refused> {
        if let Ok(personal) = self.user_key.read(identifier) {
            return Ok((self.holder(Some(personal))?, self.user_key.password(identifier)));
        }
        let delegations = self.delegations();
        let (lent, password) = delegations.claimed(wall_time(), identifier)?;
        lent.parent.map(|parent| self.valid(parent)).transpose()?;
        let (token, delegation) = (lent.parent, Some(lent.name));
        Ok((Caller { token, delegation, ..Caller::named(&lent.owner) }, password))
    }

    fn holder(&self, identifier: Option<YarnDelegationTokenIdentifier>) -> Result<Caller, Refused> {
        // After a backup is restored, a newer token's number may be given to someone else.
        let is_on_record = |it: &YarnDelegationTokenIdentifier| {
            let tokens = self.tokens.read().unwrap_or_else(PoisonError::into_inner);
            let record = tokens.get(&(it.sequence_number() as u32));
            record.is_some_and(|record| record.created.0 as i64 == it.issued_ms())
        };
        let id = identifier.filter(is_on_record).ok_or_else(|| {
            unauthenticated("the token was not issued by this cluster; ask for a new one")
        })?;
        self.valid(id.sequence_number() as u32)
    }

    /// A connection may outlast its token, so each call asks again.
    pub fn recheck(&self, caller: &Caller) -> Result<(), Refused> {
        if let Some(name) = caller.delegation {
            self.delegations().live(wall_time(), name)?;
        }
        caller.token.map_or(Ok(()), |id| self.valid(id).map(drop))
    }

    /// Resolves once the caller's token is revoked, for an answer that has no next call.
    pub async fn revocation(&self, caller: &Caller) -> Refused {
        let mut revocations = self.revocations.subscribe();
        loop {
            if let Err(refused) = self.recheck(caller) {
                return refused;
            }
            revocations.changed().await.ok();
        }
    }

    /// Counts one request against the caller's rate.
    pub fn admit(&self, caller: &Caller) -> Result<(), Refused> {
        match caller.role != TokenRole::User || self.rates.check_key(&caller.user).is_ok() {
            true => Ok(()),
            false => Err(Refused::new(
                "too-many-requests",
                format!(
                    "{} is over the manager's --requests-per-second; slow down, or put many copies in one job",
                    caller.user
                ),
            )),
        }
    }

    fn valid(&self, id: u32) -> Result<Caller, Refused> {
        let tokens = self.tokens.read().unwrap_or_else(PoisonError::into_inner);
        let token = tokens.get(&id).filter(|token| !token.revoked);
        let caller = token.map(|token| Caller {
            role: token.role,
            token: Some(id),
            ..Caller::named(&token.user)
        });
        caller.ok_or_else(|| unauthenticated(format!("token {id} is revoked; ask for a new one")))
    }

    /// The caller stores the record before handing out the secret.
    pub fn create(
        &self,
        NewToken { user, role }: NewToken,
        now: Time,
    ) -> Result<(TokenRecord, String), Refused> {
        check_name(&user)?;
        let mut tokens = self.tokens.write().unwrap_or_else(PoisonError::into_inner);
        let id = tokens.last_key_value().map_or(1, |(last, _)| last + 1);
        let identifier = YarnDelegationTokenIdentifier {
            owner: Some(user.clone()),
            // Text in field 2, where a master's identifier has a number, keeps the two apart.
            renewer: Some(YarnDelegationTokenIdentifier::PERSONAL.into()),
            issued_ms: Some(now.0 as i64),
            expires_ms: Some(i64::MAX),
            sequence_number: Some(id as i32),
            key_id: Some(self.user_key.id()),
        };
        let token = Token { kind: String::new(), ..self.user_key.issue(&identifier, "") };
        let record = TokenRecord { id, user, role, created: now, revoked: false };
        tokens.insert(id, record.clone());
        Ok((
            record,
            format!("{SECRET_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(token.encode_to_vec())),
        ))
    }

    pub fn revoke(&self, id: u32) -> Result<TokenRecord, Refused> {
        let mut tokens = self.tokens.write().unwrap_or_else(PoisonError::into_inner);
        let token = tokens.get_mut(&id).ok_or_else(|| {
            Refused::new("not-found", format!("there is no token {id}; see `creel token list`"))
        })?;
        token.revoked = true;
        self.revocations.send_replace(());
        Ok(token.clone())
    }

    pub fn tokens(&self) -> Vec<TokenRecord> {
        self.tokens.read().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}

/// A user's secret as the token, still without kind or service, that YARN clients present.
pub fn decode_secret(secret: &str) -> Option<Token> {
    let bytes = BASE64_URL_SAFE_NO_PAD
        .decode(creel_api::split_token(secret).0.strip_prefix(SECRET_PREFIX)?)
        .ok()?;
    Token::decode(bytes.as_slice()).ok()
}

impl Caller {
    pub(super) fn named(user: &str) -> Self {
        Self { user: user.into(), role: TokenRole::User, token: None, delegation: None }
    }

    pub fn is_admin(&self) -> bool {
        self.role == TokenRole::Admin
    }

    pub async fn groups(&self) -> Vec<String> {
        groups::of(&self.user).await
    }

    pub async fn viewer(&self) -> Viewer {
        Viewer { user: self.user.clone(), is_admin: self.is_admin(), groups: self.groups().await }
    }
}
