//! Keeps passwords, keys and tokens out of everything that is printed.

use creel_spark::Settings;
use creel_types::Finding;

use crate::pattern;

pub const HIDDEN: &str = "REDACTED";

/// Shorter values would match ordinary words, and flags such as `true` are no secret.
const SHORTEST_SECRET: usize = 6;

fn is_secret(key: &str) -> bool {
    pattern!(r"(?i)secret|passw|pwd|token|credential|(access|account|api|private)[._-]?key")
        .is_match(key)
}

/// The secret values among a job's settings, since an error message may quote one.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn learn(&mut self, settings: &Settings) {
        let secret =
            settings.iter().filter(|(key, value)| is_secret(key) && value.len() >= SHORTEST_SECRET);
        self.0.extend(secret.map(|(_, value)| value.to_string()));
    }

    pub fn hide(&self, text: &str) -> String {
        let text =
            self.0.iter().fold(text.to_string(), |text, secret| text.replace(secret, HIDDEN));
        let assigned = pattern!(
            r#"(?i)((?:secret|passw|pwd|token|credential|(?:access|account|api|private)[._-]?key)[\w.-]*=)[^\s&;'"]+|(://[^\s/:@]+:)[^\s/@]+(@)"#
        );
        assigned.replace_all(&text, format!("${{1}}${{2}}{HIDDEN}${{3}}")).into()
    }

    pub fn hide_in(&self, finding: &mut Finding) {
        for text in
            [&mut finding.message, &mut finding.fix].into_iter().chain(&mut finding.evidence)
        {
            *text = self.hide(text);
        }
    }

    /// One word of a command line, which may be a secret's value or a whole `key=value`.
    pub fn hide_word(&self, previous: &str, word: &str) -> String {
        match word.split_once('=') {
            Some((key, _)) if is_secret(key) => format!("{key}={HIDDEN}"),
            _ if previous.starts_with('-') && !previous.contains('=') && is_secret(previous) => {
                HIDDEN.into()
            }
            _ => self.hide(word),
        }
    }
}
