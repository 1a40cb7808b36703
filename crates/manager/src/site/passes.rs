//! Signed, short-lived stand-ins for a caller, for the requests of a browser that carry no token.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use creel_api::TokenRole;
use creel_types::{JobId, Span, Time};
use creel_yarn::tokens::MasterKey;
use serde::{Deserialize, Serialize};

use super::Site;
use super::access::Caller;
use super::clock::wall_time;

/// Goes into the key, so a pass of another format, or any other signed thing, is not one of these.
const PURPOSE: &[u8] = b"creel browser pass 1";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    /// Opens jobs' pages and logs, as a cookie.
    Links,
    /// Opens one job's page. That job's scripts can read it.
    Page(JobId),
}

#[derive(Serialize, Deserialize)]
struct Pass(String, TokenRole, Option<u32>, Scope, Time);

impl Scope {
    pub fn lifetime(self) -> Span {
        Span::hours(if self == Self::Links { 12 } else { 1 })
    }
}

fn key(site: &Site) -> MasterKey {
    MasterKey::new(0, &MasterKey::new(0, &site.secrets.user_key.bytes).password(PURPOSE))
}

pub fn issue(site: &Site, caller: &Caller, scope: Scope) -> String {
    let pass =
        Pass(caller.user.clone(), caller.role, caller.token, scope, wall_time() + scope.lifetime());
    let text = serde_json::to_vec(&pass).expect("it is plain data");
    format!("{}.{}", BASE64.encode(&text), BASE64.encode(key(site).password(&text)))
}

/// `None` unless it is ours, for this scope, in date, and rests on no token that is revoked.
pub fn holder(site: &Site, pass: &str, scope: Scope) -> Option<Caller> {
    let (text, signature) = pass.split_once('.')?;
    let (text, signature, key) =
        (BASE64.decode(text).ok()?, BASE64.decode(signature).ok()?, key(site));
    // Both are signed again, so the time that comparing takes tells nothing.
    let is_signed = key.password(&key.password(&text)) == key.password(&signature);
    let Pass(user, role, token, its_scope, expires) =
        serde_json::from_slice(&text).ok().filter(|_| is_signed)?;
    let caller = Caller { role, token, ..Caller::named(&user) };
    (its_scope == scope && wall_time() < expires && site.access.recheck(&caller).is_ok())
        .then_some(caller)
}
