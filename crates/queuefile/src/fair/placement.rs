//! The Fair Scheduler's rules for choosing a job's queue.

use creel_core::QueueConfig;
use creel_core::config::{Mapping, Who};

use crate::hadoop::Parsed;
use crate::xml::Element;
use crate::{Error, Result};

pub const ELEMENT: &str = "queuePlacementPolicy";

enum Rule {
    Specified { create: bool },
    Place { queue: String, create: bool, always_succeeds: bool },
    Reject,
}

pub fn apply(policy: Option<&Element>, config: &mut QueueConfig) -> Result<()> {
    let mut rules = match policy {
        Some(policy) => read_rules(policy).map_err(|why| Error::at(ELEMENT, why))?,
        None => Vec::new(),
    };
    if rules.is_empty() {
        rules = vec![Rule::Specified { create: true }, place("root.%user", true)];
    }
    config.mappings_override = true;
    for rule in rules {
        match rule {
            Rule::Specified { create } => {
                config.create_named_queues = create;
                config.mappings_override = config.mappings.iter().any(|earlier| earlier.create);
            }
            Rule::Place { queue, create, .. } => {
                config.mappings.push(Mapping { matches: Who::Anyone, queue, create });
            }
            Rule::Reject => {}
        }
    }
    Ok(())
}

fn read_rules(policy: &Element) -> Parsed<Vec<Rule>> {
    let elements = policy.children.iter().filter(|child| child.name.eq_ignore_ascii_case("rule"));
    let rules = elements.map(read_rule).collect::<Parsed<Vec<_>>>()?;
    let is_final =
        |rule: &Rule| matches!(rule, Rule::Reject | Rule::Place { always_succeeds: true, .. });
    match rules.iter().position(is_final).map(|position| position + 1) {
        Some(last) if last < rules.len() => {
            Err(format!("the rules after rule {last} can never be reached; remove them"))
        }
        None if !rules.is_empty() => {
            Err("a job could pass every rule; end with the rule `default` or `reject`".into())
        }
        _ => Ok(rules),
    }
}

fn place(queue: &str, create: bool) -> Rule {
    Rule::Place { queue: queue.into(), create, always_succeeds: create }
}

fn read_rule(rule: &Element) -> Parsed<Rule> {
    let create = rule.attribute("create").is_none_or(|it| it.eq_ignore_ascii_case("true"));
    Ok(match rule.attribute("name").unwrap_or_default() {
        "specified" => Rule::Specified { create },
        "reject" => Rule::Reject,
        "primaryGroup" => place("root.%primary_group", create),
        "secondaryGroupExistingQueue" => place("root.%secondary_group", false),
        "default" => {
            let queue = rule.attribute("queue").unwrap_or("default").trim();
            place(&format!("root.{}", queue.strip_prefix("root.").unwrap_or(queue)), create)
        }
        "user" if rule.child("rule").is_none() => place("root.%user", create),
        "user" | "nestedUserQueue" => match rule.child("rule").map(read_rule).transpose()? {
            Some(Rule::Place { queue, always_succeeds, .. }) => Rule::Place {
                queue: format!("{queue}.%user"),
                create,
                always_succeeds: create && always_succeeds,
            },
            _ => return Err("nestedUserQueue needs a rule inside it that names the parent".into()),
        },
        other => {
            return Err(format!(
                "`{other}` is not a rule; use specified, user, primaryGroup, \
                 secondaryGroupExistingQueue, nestedUserQueue, default or reject"
            ));
        }
    })
}
