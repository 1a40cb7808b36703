//! Hadoop's token files, as named by `HADOOP_TOKEN_FILE_LOCATION` and carried in launch contexts.

use bytes::Buf;
use prost::Message;

use crate::messages::{Credentials, CredentialsKv, Token, YarnDelegationTokenIdentifier};

const MAGIC: &[u8] = b"HDTS";
const WRITABLE: u8 = 0;
const PROTOBUF: u8 = 1;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the tokens in the launch context are not a Hadoop credentials file")]
pub struct NotCredentials;

impl Credentials {
    /// Reads either of Hadoop's forms. No bytes at all means no credentials.
    pub fn from_file(bytes: &[u8]) -> Result<Self, NotCredentials> {
        let read = match bytes.strip_prefix(MAGIC) {
            Some([WRITABLE, body @ ..]) => read_writable(body),
            Some([PROTOBUF, body @ ..]) => Self::decode_length_delimited(body).ok(),
            _ => bytes.is_empty().then(Self::default),
        };
        read.ok_or(NotCredentials)
    }

    /// The older form, which every Hadoop version reads.
    pub fn to_file(&self) -> Vec<u8> {
        let mut out = [MAGIC, &[WRITABLE]].concat();
        let tokens: Vec<_> = self
            .tokens
            .iter()
            .filter_map(|entry| Some((&entry.alias, entry.token.as_ref()?)))
            .collect();
        write_count(&mut out, tokens.len());
        for (alias, Token { identifier, password, kind, service }) in tokens {
            write_fields(
                &mut out,
                &[alias.as_bytes(), identifier, password, kind.as_bytes(), service.as_bytes()],
            );
        }
        write_count(&mut out, self.secrets.len());
        for entry in &self.secrets {
            write_fields(&mut out, &[entry.alias.as_bytes(), entry.secret()]);
        }
        out
    }

    pub fn with_token(mut self, token: Token) -> Self {
        // Hadoop files a token under its service, and replaces it there when the key rolls.
        self.tokens.retain(|entry| entry.alias != token.service);
        self.tokens.push(CredentialsKv {
            alias: token.service.clone(),
            token: Some(token),
            secret: None,
        });
        self
    }

    pub fn without_kind(mut self, kind: &str) -> Self {
        self.tokens.retain(|entry| entry.token.as_ref().is_some_and(|token| token.kind != kind));
        self
    }

    pub fn without_personal_tokens(mut self) -> Self {
        let identifier =
            |entry: &CredentialsKv| YarnDelegationTokenIdentifier::of(entry.token.as_ref()?);
        self.tokens.retain(|entry| !identifier(entry).is_some_and(|it| it.is_personal()));
        self
    }
}

impl Token {
    /// Takes one off the bytes, in the form that files and REST requests have.
    pub fn read_writable(body: &mut &[u8]) -> Option<Self> {
        let (identifier, password) = (read_field(body)?, read_field(body)?);
        Some(Self { identifier, password, kind: read_text(body)?, service: read_text(body)? })
    }
}

fn read_writable(mut body: &[u8]) -> Option<Credentials> {
    let body = &mut body;
    let mut credentials = Credentials::default();
    for _ in 0..read_count(body)? {
        let (alias, token) = (read_text(body)?, Token::read_writable(body)?);
        credentials.tokens.push(CredentialsKv { alias, token: Some(token), secret: None });
    }
    for _ in 0..read_count(body)? {
        credentials.secrets.push(CredentialsKv {
            alias: read_text(body)?,
            token: None,
            secret: Some(read_field(body)?),
        });
    }
    Some(credentials)
}

/// Hadoop's variable-length integer: one byte up to 127, else `-112 - n` and `n` big-endian bytes.
fn read_count(body: &mut &[u8]) -> Option<usize> {
    match body.try_get_i8().ok()? {
        small @ 0.. => Some(small as usize),
        marker @ -116..=-113 => body.try_get_uint((-112 - marker) as usize).ok()?.try_into().ok(),
        _ => None,
    }
}

pub(crate) fn read_field(body: &mut &[u8]) -> Option<Vec<u8>> {
    let length = read_count(body)?;
    body.split_off(..length).map(<[u8]>::to_vec)
}

fn read_text(body: &mut &[u8]) -> Option<String> {
    String::from_utf8(read_field(body)?).ok()
}

pub(crate) fn write_count(out: &mut Vec<u8>, count: usize) {
    let digits = &count.to_be_bytes()[(count | 1).leading_zeros() as usize / 8..];
    if count > 127 {
        out.push((-112 - digits.len() as i8) as u8);
    }
    out.extend(digits);
}

pub(crate) fn write_fields(out: &mut Vec<u8>, fields: &[&[u8]]) {
    for field in fields {
        write_count(out, field.len());
        out.extend(*field);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_round_trip_whatever_the_lengths_and_padding() {
        for length in [0, 127, 128, 255, 256, 70_000] {
            let token = Token {
                identifier: vec![7; length],
                password: vec![1],
                kind: "k".into(),
                service: "s".into(),
            };
            let credentials = Credentials::default().with_token(token);
            let file = credentials.to_file();
            assert_eq!(Credentials::from_file(&[&file[..], &[0; 9]].concat()), Ok(credentials));
            assert_eq!(Credentials::from_file(&file[..file.len() - 2]), Err(NotCredentials));
        }
    }
}
