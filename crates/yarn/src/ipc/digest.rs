//! SASL DIGEST-MD5 (RFC 2831) as Hadoop uses it: a token's identifier and password, in base64,
//! are the user name and password.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::digest::Output;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::digest_layer::DigestLayer;
use super::security::{Protection, Protections};
use super::wire::{Layer, Side};

pub const REALM: &str = "default";
const URI: &str = "/default";
const CIPHER: &str = "3des";

pub fn new_nonce() -> String {
    BASE64_STANDARD.encode(rand::random::<[u8; 30]>())
}

pub fn challenge(nonce: &str, allowed: Protections) -> Vec<u8> {
    let qualities = Vec::from_iter(allowed.levels().map(Protection::quality)).join(",");
    let layers = format!(r#"qop="{qualities}",cipher="{CIPHER}""#);
    format!(r#"realm="{REALM}",nonce="{nonce}",{layers},charset=utf-8,algorithm=md5-sess"#).into()
}

/// Hadoop's values are base64 or fixed words, so none holds a quote. Of a list it gives the first.
pub fn directive<'a>(text: &'a [u8], name: &str) -> Option<&'a str> {
    let mut pairs = str::from_utf8(text).ok()?.split(',').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().trim_matches('"'))
}

/// That of a client's response, if it is allowed.
pub fn chosen_level(response: &[u8], allowed: Protections) -> Option<Protection> {
    let quality = directive(response, "qop").unwrap_or(Protection::Authentication.quality());
    let level = allowed.levels().find(|level| level.quality() == quality)?;
    (level != Protection::Privacy || directive(response, "cipher") == Some(CIPHER)).then_some(level)
}

/// Our challenges list that first.
pub fn weakest_level(challenge: &[u8]) -> Option<Protection> {
    chosen_level(challenge, Protections::ANY)
}

/// What both sides know once the client has answered.
pub struct Exchange<'a> {
    pub identifier: &'a [u8],
    pub password: &'a [u8],
    pub nonce: &'a str,
    pub client_nonce: &'a str,
    pub level: Protection,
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
        let cipher = (self.level == Protection::Privacy).then(|| format!(r#",cipher="{CIPHER}""#));
        let layer = format!("qop={}{}", self.level.quality(), cipher.unwrap_or_default());
        format!(r#"{who},cnonce="{client_nonce}",digest-uri="{URI}",response={proof},{layer}"#)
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

    pub fn layer(&self, side: Side) -> Option<Layer> {
        let seals = self.level == Protection::Privacy;
        let layer = || DigestLayer::new(&self.session_key().into(), side, seals).into();
        (self.level != Protection::Authentication).then(|| Layer::Digest(layer()))
    }

    fn session_key(&self) -> Output<Md5> {
        let Self { nonce, client_nonce, .. } = self;
        let (user, password) =
            (BASE64_STANDARD.encode(self.identifier), BASE64_STANDARD.encode(self.password));
        let secret = Md5::digest(format!("{user}:{REALM}:{password}"));
        Md5::new_with_prefix(secret).chain_update(format!(":{nonce}:{client_nonce}")).finalize()
    }

    fn proof(&self, method: &str) -> String {
        let (Self { nonce, client_nonce, level, .. }, session) = (self, self.session_key());
        let request = Md5::digest(match level {
            Protection::Authentication => format!("{method}:{URI}"),
            _ => format!("{method}:{URI}:{:032}", 0),
        });
        let quality = level.quality();
        let all = format!("{session:x}:{nonce}:00000001:{client_nonce}:{quality}:{request:x}");
        format!("{:x}", Md5::digest(all))
    }
}
