//! SASL DIGEST-MD5 (RFC 2831) as Hadoop uses it: a token's identifier and password, in base64,
//! are the user name and password. It authenticates, and neither signs nor encrypts.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

pub const REALM: &str = "default";
const URI: &str = "/default";

pub fn new_nonce() -> String {
    BASE64_STANDARD.encode(rand::random::<[u8; 30]>())
}

pub fn challenge(nonce: &str) -> Vec<u8> {
    format!(r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#)
        .into_bytes()
}

/// Hadoop's values are base64 or fixed words, so none holds a comma or a quote.
pub fn directive<'a>(text: &'a [u8], name: &str) -> Option<&'a str> {
    let mut pairs = str::from_utf8(text).ok()?.split(',').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().trim_matches('"'))
}

/// What both sides know once the client has answered.
pub struct Exchange<'a> {
    pub identifier: &'a [u8],
    pub password: &'a [u8],
    pub nonce: &'a str,
    pub client_nonce: &'a str,
}

pub fn claimed_identifier(response: &[u8]) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(directive(response, "username")?).ok()
}

impl Exchange<'_> {
    pub fn client_response(&self) -> Vec<u8> {
        let (user, proof) = (BASE64_STANDARD.encode(self.identifier), self.proof("AUTHENTICATE"));
        let Self { nonce, client_nonce, .. } = self;
        let who = format!(
            r#"charset=utf-8,username="{user}",realm="{REALM}",nonce="{nonce}",nc=00000001"#
        );
        format!(r#"{who},cnonce="{client_nonce}",digest-uri="{URI}",response={proof},qop=auth"#)
            .into_bytes()
    }

    pub fn is_proved_by(&self, response: &[u8]) -> bool {
        let expected = self.proof("AUTHENTICATE");
        directive(response, "response")
            .is_some_and(|given| given.as_bytes().ct_eq(expected.as_bytes()).into())
    }

    pub fn server_proof(&self) -> Vec<u8> {
        format!("rspauth={}", self.proof("")).into_bytes()
    }

    fn proof(&self, method: &str) -> String {
        let Self { nonce, client_nonce, .. } = self;
        let (user, password) =
            (BASE64_STANDARD.encode(self.identifier), BASE64_STANDARD.encode(self.password));
        let secret = Md5::digest(format!("{user}:{REALM}:{password}"));
        let session = Md5::new_with_prefix(secret)
            .chain_update(format!(":{nonce}:{client_nonce}"))
            .finalize();
        let request = Md5::digest(format!("{method}:{URI}"));
        format!(
            "{:x}",
            Md5::digest(format!("{session:x}:{nonce}:00000001:{client_nonce}:auth:{request:x}"))
        )
    }
}
