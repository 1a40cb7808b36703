//! A token as people pass it around: the secret, and after a dot the certificate of the cluster's
//! own authority, if it has one. So one string lets each side prove itself to the other.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

pub fn join_token(secret: &str, authority_der: Option<&[u8]>) -> String {
    match authority_der {
        Some(der) => format!("{secret}.{}", BASE64_URL_SAFE_NO_PAD.encode(der)),
        None => secret.into(),
    }
}

pub fn split_token(token: &str) -> (&str, Option<Vec<u8>>) {
    match token.trim().split_once('.') {
        Some((secret, authority)) => (secret, BASE64_URL_SAFE_NO_PAD.decode(authority).ok()),
        None => (token.trim(), None),
    }
}
