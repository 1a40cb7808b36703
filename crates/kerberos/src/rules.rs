//! `hadoop.security.auth_to_local`: which user a principal is.
//!
//! A rule is `DEFAULT`, or `RULE:[parts:format](filter)s/from/to/g/L` with all after `]` optional.

use std::str::FromStr;

use regex::Regex;

use crate::{Error, Principal};

const LONGEST_RULES: usize = 1 << 20;

/// The first rule that applies decides. With none given, there is `DEFAULT` alone.
#[derive(Debug, Clone)]
pub struct NameRules(Vec<Rule>);

#[derive(Debug, Clone)]
struct Rule {
    /// `None` is `DEFAULT`: the first part of any principal in the default realm.
    rewrite: Option<Rewrite>,
    lowers_case: bool,
}

#[derive(Debug, Clone)]
struct Rewrite {
    parts: usize,
    /// `$0` is the realm, `$1` the name and `$2` the host.
    format: String,
    filter: Option<Regex>,
    substitution: Option<Substitution>,
}

#[derive(Debug, Clone)]
struct Substitution {
    from: Regex,
    to: String,
    /// Zero is all.
    times: usize,
}

impl Default for NameRules {
    fn default() -> Self {
        Self(vec![Rule { rewrite: None, lowers_case: false }])
    }
}

impl NameRules {
    pub fn user(
        &self,
        principal: &Principal,
        default_realm: Option<&str>,
    ) -> Result<String, Error> {
        let apply = |rule: &Rule| {
            let is_local = principal.realm.is_some() && principal.realm.as_deref() == default_realm;
            let user = match &rule.rewrite {
                Some(rewrite) => rewrite.apply(principal)?,
                None => is_local.then(|| principal.name.clone())?,
            };
            Some(if rule.lowers_case { user.to_lowercase() } else { user })
        };
        let why = match self.0.iter().find_map(apply) {
            Some(user) if !user.is_empty() && !user.contains(['/', '@']) => return Ok(user),
            Some(user) => format!("its auth_to_local rule gives {user:?}, which is no user's name"),
            None => "no auth_to_local rule applies to it".into(),
        };
        Err(Error::new(format!("the principal {principal} maps to no user: {why}")))
    }
}

impl Rewrite {
    fn apply(&self, Principal { name, host, realm }: &Principal) -> Option<String> {
        let parts = Vec::from_iter([realm.as_ref()?, name].into_iter().chain(host));
        if parts.len() - 1 != self.parts {
            return None;
        }
        let mut pieces = self.format.split('$');
        let mut text = pieces.next()?.to_string();
        for (index, rest) in pieces.map(leading_number) {
            text.extend([parts.get(index?)?, rest]);
        }
        if self.filter.as_ref().is_some_and(|filter| !filter.is_match(&text)) {
            return None;
        }
        Some(match &self.substitution {
            Some(Substitution { from, to, times }) => from.replacen(&text, *times, to).into(),
            None => text,
        })
    }

    fn parse(rest: &mut &str) -> Result<Self, String> {
        let (parts, format) = (until(rest, ':')?, until(rest, ']')?);
        let parts = parts.parse().map_err(|_| "expected a number after `[`")?;
        if format.split('$').skip(1).any(|it| leading_number(it).0.is_none_or(|it| it > parts)) {
            return Err(format!("each `$` needs a number from 0 to {parts} after it"));
        }
        let filter = skip(rest, "(").then(|| pattern(&format!("^(?:{})$", until(rest, ')')?)));
        let filter = filter.transpose()?;
        let substitution = skip(rest, "s/").then(|| {
            let (from, to) = (pattern(until(rest, '/')?)?, replacement(until(rest, '/')?));
            Ok::<_, String>(Substitution { from, to, times: if skip(rest, "g") { 0 } else { 1 } })
        });
        Ok(Self { parts, format: format.into(), filter, substitution: substitution.transpose()? })
    }
}

impl FromStr for NameRules {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > LONGEST_RULES {
            return Err(Error::new(format!("the rules take at most {LONGEST_RULES} bytes")));
        }
        let (mut rest, mut rules) = (text.trim_start_matches('\u{feff}').trim(), Vec::new());
        while let Some(shown) = rest.split_whitespace().next() {
            let rewrite = match () {
                () if skip(&mut rest, "DEFAULT") => Ok(None),
                () if skip(&mut rest, "RULE:[") => Rewrite::parse(&mut rest).map(Some),
                () => {
                    Err("expected DEFAULT, or a rule like RULE:[1:$1@$0](.*@REALM)s/@.*//".into())
                }
            };
            let rewrite = rewrite.map_err(|why| Error::new(format!("in {shown:.200?}: {why}")))?;
            skip(&mut rest, "/");
            rules.push(Rule { rewrite, lowers_case: skip(&mut rest, "L") });
            rest = rest.trim_start();
        }
        Ok(if rules.is_empty() { Self::default() } else { Self(rules) })
    }
}

fn skip(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn until<'a>(rest: &mut &'a str, end: char) -> Result<&'a str, String> {
    let before;
    (before, *rest) = rest.split_once(end).ok_or(format!("a `{end}` is missing"))?;
    Ok(before)
}

fn leading_number(text: &str) -> (Option<usize>, &str) {
    let rest = text.trim_start_matches(|it: char| it.is_ascii_digit());
    (text[..text.len() - rest.len()].parse().ok(), rest)
}

/// Java quotes text between `\Q` and `\E`, which Cloudera's rules do for every realm.
fn pattern(java: &str) -> Result<Regex, String> {
    let mut pieces = java.split(r"\Q");
    let mut text = pieces.next().unwrap_or_default().to_string();
    for (quoted, rest) in pieces.map(|it| it.split_once(r"\E").unwrap_or((it, ""))) {
        text.extend([&regex::escape(quoted), rest]);
    }
    Regex::new(&text).map_err(|error| {
        let error = error.to_string();
        format!("its pattern cannot be used ({})", error.lines().last().unwrap_or_default())
    })
}

/// Java reads one digit after `$`, and a backslash quotes what follows it.
fn replacement(java: &str) -> String {
    let (mut characters, mut text) = (java.chars().peekable(), String::new());
    while let Some(character) = characters.next() {
        match character {
            '$' => match characters.next_if(char::is_ascii_digit) {
                Some(group) => text += &format!("${{{group}}}"),
                None => text.push('$'),
            },
            '\\' => text.extend(characters.next().map(|it| it.to_string().replace('$', "$$"))),
            plain => text.push(plain),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(rules: &str, principal: &str) -> Result<String, Error> {
        rules.parse::<NameRules>()?.user(&principal.parse()?, Some("HOME"))
    }

    #[test]
    fn the_first_rule_that_applies_names_the_user() {
        let rules = "\u{feff}RULE:[2:$1/$2@$0]([nr]m/.*@HOME)s/.*/yarn/\r\n\r\n\
            RULE:[1:$1@$0](.*@\\QAD.CORP\\E$)s/@\\QAD.CORP\\E$///L\r\n\
            RULE:[1:$1](.*\\..*\\..*)s/\\./_/g RULE:[2:$2;$1](admin;.*)s/^.*;(.*)/$1x/\tDEFAULT";
        for (principal, expected) in [
            ("rm/one@HOME", "yarn"),
            ("Ada@AD.CORP", "ada"),
            ("a.b.c@ELSEWHERE", "a_b_c"),
            ("bob/admin@ELSEWHERE", "bobx"),
            ("farm/one@HOME", "farm"),
        ] {
            assert_eq!(user(rules, principal).as_deref(), Ok(expected), "{principal}");
        }
        assert!(user(rules, "ada@ADXCORP").is_err());
    }

    #[test]
    fn without_rules_only_the_default_realm_has_users() {
        assert_eq!(user(" ", "ada/edge@HOME").unwrap(), "ada");
        assert!(user("", "ada@OTHER").unwrap_err().to_string().contains("maps to no user"));
        let error = user("RULE:[1:$1@$0] DEFAULT", "ada@HOME").unwrap_err();
        assert!(error.to_string().contains("gives \"ada@HOME\""), "{error}");
    }

    #[test]
    fn a_broken_rule_is_named() {
        for (rules, words) in [
            ("DEFAULT rule:[1:$1]", "rule:[1:$1]"),
            ("RULE:[1:$2]", "from 0 to 1"),
            ("RULE:[1:$1](ada", "`)` is missing"),
            ("RULE:[1:$1]s/(?<=a)b//", "look-around"),
        ] {
            let error = rules.parse::<NameRules>().unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
