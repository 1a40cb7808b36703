//! Finds a registry's login in the `config.json` that `docker login` writes.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use oci_client::secrets::RegistryAuth;
use serde::Deserialize;

pub struct Login {
    pub auth: RegistryAuth,
    /// What to tell a user whom the registry refuses.
    pub advice: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    auths: BTreeMap<String, Entry>,
    creds_store: String,
    cred_helpers: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
}

impl Login {
    /// `contents` are those of the file called `name`, if there is one.
    pub fn find(registry: &str, name: &str, contents: Option<&[u8]>) -> Result<Self> {
        let damaged = || format!("{name} is not as `docker login` writes it");
        // The parser's own message could quote a password.
        let parse =
            |bytes| serde_json::from_str::<Config>(&encoding_rs::UTF_8.decode(bytes).0).ok();
        let config = contents.map_or(Some(Config::default()), parse).with_context(damaged)?;
        let entry = config.auths.iter().find(|(key, _)| names(key, registry)).map(|it| it.1);
        let pair = match entry {
            Some(entry) if !entry.auth.is_empty() => {
                Some(decode(&entry.auth).with_context(damaged)?)
            }
            Some(entry) if !entry.username.is_empty() => {
                Some((entry.username.clone(), entry.password.clone()))
            }
            _ => None,
        };
        let has_helper = !config.creds_store.is_empty()
            || config.cred_helpers.keys().any(|key| names(key, registry));
        let advice = match &pair {
            Some((user, _)) => format!(
                "it refused the login of {user} in {name}; check the image's name, or run `docker login {registry}` again"
            ),
            None if has_helper => format!(
                "it wants a login, and {name} leaves that to a credential helper, which a node does not run; log in with a DOCKER_CONFIG that has none"
            ),
            None => format!(
                "it wants a login, and the node found none in {name}; check the image's name, or run `docker login {registry}`"
            ),
        };
        let auth = pair.map_or(RegistryAuth::Anonymous, |(user, password)| {
            RegistryAuth::Basic(user, password)
        });
        Ok(Self { auth, advice })
    }
}

fn decode(auth: &str) -> Option<(String, String)> {
    let text = String::from_utf8(BASE64_STANDARD.decode(auth.trim()).ok()?).ok()?;
    text.trim_end_matches(['\r', '\n'])
        .split_once(':')
        .map(|(user, password)| (user.into(), password.into()))
}

/// A key may be a whole address, and Docker's own registry goes by one with `index.` in front.
fn names(key: &str, registry: &str) -> bool {
    let rest = key.split_once("://").map_or(key, |(_, rest)| rest);
    let host = rest.split('/').next().unwrap_or_default().to_ascii_lowercase();
    host == registry.to_ascii_lowercase()
        || (host.as_str(), registry) == ("index.docker.io", "docker.io")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_found_however_the_file_was_saved_and_only_for_its_registry() {
        for text in [
            r#"{"auths": {"hub.example:5000": {"auth": "YW5uOmE6Yg=="}}}"#,
            "\u{feff}{\"auths\": {\r\n\"https://HUB.example:5000/v1/\": {\"auth\": \"YW5uOmE6Ygo=\"}}}\r\n",
            r#"{"auths": {"hub.example:5000": {"username": "ann", "password": "a:b"}}}"#,
        ] {
            let auth = |registry| Login::find(registry, "it", Some(text.as_bytes())).unwrap().auth;
            assert_eq!(auth("hub.example:5000"), RegistryAuth::Basic("ann".into(), "a:b".into()));
            assert_eq!(auth("hub.example"), RegistryAuth::Anonymous);
        }
        let error = Login::find("a", "it", Some(br#"{"auths": "secret"}"#)).err().unwrap();
        assert_eq!(format!("{error:#}"), "it is not as `docker login` writes it");
    }
}
