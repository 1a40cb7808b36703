//! The Capacity Scheduler's rules for choosing a job's queue, in their short and JSON forms.

use creel_core::config::{Mapping, Queue, Who};
use serde::Deserialize;

use super::global;
use crate::hadoop::{Parsed, list};
use crate::properties::Properties;
use crate::{Error, Result};

pub fn read(properties: &Properties, root: &Queue) -> Result<Vec<Mapping>> {
    let format = properties.get(&global("mapping-rule-format"));
    if format.is_some_and(|format| format.trim() == "json") {
        let key = global("mapping-rule-json");
        let rules = properties.parsed(&key, |text| json_rules(text, root))?;
        return rules.ok_or(Error::at(key, "missing; put the rules in it, not in a second file"));
    }
    let rules = properties.parsed(&global("queue-mappings"), |text| {
        list(text).map(|rule| short_rule(rule, root)).collect()
    });
    Ok(rules?.unwrap_or_default())
}

fn short_rule(rule: &str, root: &Queue) -> Parsed<Mapping> {
    let parts: Vec<_> = rule.split(':').map(str::trim).filter(|part| !part.is_empty()).collect();
    match parts[..] {
        ["u", "%user", queue] => mapping(Who::Anyone, queue, true, root),
        ["u", user, queue] => mapping(Who::User(user.into()), queue, true, root),
        ["g", group, queue] => mapping(Who::Group(group.into()), queue, true, root),
        _ => Err(format!("`{rule}` is not of the form u:user:queue or g:group:queue")),
    }
}

#[derive(Deserialize)]
struct JsonRules {
    rules: Vec<JsonRule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonRule {
    r#type: String,
    matches: String,
    policy: String,
    parent_queue: Option<String>,
    custom_placement: Option<String>,
    create: Option<bool>,
}

fn json_rules(text: &str, root: &Queue) -> Parsed<Vec<Mapping>> {
    let JsonRules { rules } = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let mut mappings = Vec::new();
    let count = rules.len();
    for (position, rule) in rules.into_iter().enumerate() {
        let who = match (rule.r#type.as_str(), rule.matches) {
            ("user" | "application", anyone) if anyone == "*" => Who::Anyone,
            ("user", user) => Who::User(user),
            ("group", group) => Who::Group(group),
            ("application", name) => Who::JobName(name),
            (other, _) => return Err(format!("`{other}` is not user, group or application")),
        };
        let under = |leaf: &str| match &rule.parent_queue {
            Some(parent) => format!("{parent}.{leaf}"),
            None => leaf.into(),
        };
        let queue = match rule.policy.as_str() {
            // Creel tries the named queue first, and has only the default queue left at the end.
            "specified" => continue,
            "reject" if who == Who::Anyone && position + 1 == count => continue,
            "defaultQueue" if who == Who::Anyone => break,
            "defaultQueue" => "default".into(),
            "user" => under("%user"),
            "primaryGroup" => under("%primary_group"),
            "secondaryGroup" => under("%secondary_group"),
            "primaryGroupUser" => under("%primary_group.%user"),
            "secondaryGroupUser" => under("%secondary_group.%user"),
            "custom" => rule.custom_placement.ok_or("a custom rule needs customPlacement")?,
            other => return Err(format!("Creel lacks the policy `{other}`; remove that rule")),
        };
        mappings.push(mapping(who, &queue, rule.create.unwrap_or(true), root)?);
    }
    Ok(mappings)
}

/// Hadoop refuses a rule whose target neither exists nor can be created.
fn mapping(matches: Who, queue: &str, may_create: bool, root: &Queue) -> Parsed<Mapping> {
    let fixed: Vec<_> = queue.split('.').take_while(|part| !part.starts_with('%')).collect();
    let is_fixed = fixed.len() == queue.split('.').count();
    let Some((first, rest)) = fixed.split_first() else {
        return Ok(Mapping { matches, queue: queue.into(), create: false });
    };
    let missing =
        || format!("there is no queue `{}`; declare it or drop the rule", fixed.join("."));
    let mut deepest = find(root, first).ok_or_else(missing)?;
    for name in rest {
        match deepest.children.iter().find(|child| child.name == *name) {
            Some(child) => deepest = child,
            None if deepest.is_parent => {
                return Ok(Mapping { matches, queue: queue.into(), create: may_create });
            }
            None => return Err(missing()),
        }
    }
    match (is_fixed, deepest.is_leaf()) {
        (true, false) => Err(format!("`{queue}` is not a leaf queue; name one under it")),
        (false, true) => Err(format!("`{queue}` lies under a leaf queue; name a parent")),
        _ => Ok(Mapping { matches, queue: queue.into(), create: may_create && deepest.is_parent }),
    }
}

fn find<'a>(queue: &'a Queue, name: &str) -> Option<&'a Queue> {
    if queue.name == name {
        return Some(queue);
    }
    queue.children.iter().find_map(|child| find(child, name))
}
