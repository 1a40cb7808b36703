//! Where users' own webhooks may lead. The manager can reach what they cannot, so by default nowhere.

use anyhow::{Context, Result, ensure};
use creel_control::Refused;
use reqwest::Url;

const LONGEST_ADDRESS: usize = 2048;

#[derive(Debug, Clone, Default)]
pub struct WebhookRules(Vec<Url>);

impl WebhookRules {
    /// Allows the address, and those beneath its path on the same scheme, host and port.
    pub fn allow(&mut self, address: &str) -> Result<()> {
        let advice = "write an HTTP address with no query or *, like https://example.org/hooks";
        let url = parse(address).context(advice)?;
        ensure!(url.query().is_none() && !url.as_str().contains('*'), advice);
        self.0.push(url);
        Ok(())
    }

    /// No message repeats the address, which often holds a secret.
    pub(crate) fn check(&self, address: &str) -> Result<Url, Refused> {
        let url = parse(address).ok_or_else(|| {
            let message = format!(
                "the webhook is not an HTTP address of at most {LONGEST_ADDRESS} bytes; write it \
                 like https://example.org/hook"
            );
            Refused::new("bad-request", message)
        })?;
        if self.0.iter().any(|rule| covers(rule, &url)) {
            return Ok(url);
        }
        let message = format!(
            "this cluster does not let a job's webhook reach that address; an operator can allow \
             it with --allow-webhook {}",
            url.origin().ascii_serialization()
        );
        Err(Refused::new("webhook-denied", message))
    }
}

fn parse(address: &str) -> Option<Url> {
    let url = Url::parse(address.trim()).ok().filter(|_| address.len() <= LONGEST_ADDRESS);
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn covers(rule: &Url, url: &Url) -> bool {
    let folder = rule.path().trim_end_matches('/');
    let is_beneath = |rest: &str| {
        // Parsing has resolved plain dots, but some servers find more after decoding.
        let may_climb = ["..", "%2e", "%25"].iter().any(|it| rest.to_lowercase().contains(it));
        (rest.is_empty() || rest.starts_with('/')) && (folder.is_empty() || !may_climb)
    };
    rule.origin() == url.origin() && url.path().strip_prefix(folder).is_some_and(is_beneath)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_its_own_origin_and_folder_and_nothing_else() {
        let mut rules = WebhookRules::default();
        assert!(rules.check("https://chat.example/hooks/a").is_err());
        rules.allow(" https://chat.example/hooks/ ").unwrap();
        for address in ["https://chat.example/hooks", "https://CHAT.example:443/hooks/a?key=1"] {
            assert!(rules.check(address).is_ok(), "{address}");
        }
        for address in [
            "http://chat.example/hooks/a",
            "https://chat.example:8443/hooks/a",
            "https://chat.example.other.example/hooks/a",
            "https://chat.example@other.example/hooks/a",
            "https://chat.example/hooks-admin",
            "https://chat.example/hooks/../admin",
            "https://chat.example/hooks/..%2fadmin",
            "file:///hooks/a",
        ] {
            assert!(rules.check(address).is_err(), "{address}");
        }
        assert!(rules.allow("chat.example").is_err() && rules.allow("https://*.example").is_err());
    }
}
