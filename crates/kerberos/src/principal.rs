//! A principal's name, as far as Hadoop takes it apart.

use std::fmt;
use std::net::{IpAddr, ToSocketAddrs};
use std::str::FromStr;

use crate::Error;

/// Hadoop's settings have this for the machine's own name.
const ANY_HOST: &str = "_HOST";

/// `name`, `name/host` or either with `@REALM`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Principal {
    pub name: String,
    pub host: Option<String>,
    pub realm: Option<String>,
}

impl Principal {
    pub fn service(name: &str, host: &str) -> Self {
        Self { name: name.into(), host: Some(host.into()), realm: None }
    }

    /// `_HOST` stands for any host, and no realm for any realm.
    pub fn covers(&self, other: &Self) -> bool {
        let is_any_host = self.host.as_deref() == Some(ANY_HOST) && other.host.is_some();
        self.name == other.name
            && (is_any_host || self.host == other.host)
            && (self.realm.is_none() || self.realm == other.realm)
    }

    /// Whether its host has this address. A server may ask for a ticket to any principal, and
    /// could pass on one that is for another machine. It blocks.
    pub fn is_at(&self, address: IpAddr) -> bool {
        let found = self.host.as_deref().and_then(|host| (host, 0).to_socket_addrs().ok());
        found.into_iter().flatten().any(|it| it.ip().to_canonical() == address.to_canonical())
    }
}

impl FromStr for Principal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        fn split(text: &str, at: char) -> (&str, Option<&str>) {
            text.split_once(at).map_or((text, None), |(first, rest)| (first, Some(rest)))
        }
        let (rest, realm) = split(text, '@');
        let (name, host) = split(rest, '/');
        // The library writes a separator that is part of a name with a backslash.
        let is_odd = |it: char| "/@\\".contains(it) || it.is_control();
        if [Some(name), host, realm].iter().flatten().any(|it| it.is_empty() || it.contains(is_odd))
        {
            return Err(Error::new(format!("{text:?} is not like name@REALM or name/host@REALM")));
        }
        Ok(Self { name: name.into(), host: host.map(Into::into), realm: realm.map(Into::into) })
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.host.iter().try_for_each(|host| write!(f, "/{host}"))?;
        self.realm.iter().try_for_each(|realm| write!(f, "@{realm}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_its_service_on_any_host_and_nobody_else() {
        let pattern: Principal = "nm/_HOST@A".parse().unwrap();
        let covers = |other: &str| pattern.covers(&other.parse().unwrap());
        assert!(covers("nm/node7@A"));
        assert!(!covers("nm@A") && !covers("nm/node7@B") && !covers("ada/node7@A"));
        for odd in ["nm/a/b@A", r"nm\/node7@A", r"ada\@A@B", "@A", ""] {
            assert!(odd.parse::<Principal>().is_err(), "{odd}");
        }
    }
}
