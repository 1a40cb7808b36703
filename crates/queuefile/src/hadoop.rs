//! Values that both of Hadoop's schedulers write the same way.

use std::collections::BTreeSet;

use creel_core::config::{Access, Amount, Queue, Quota, Ratio};
use creel_types::{Mebibytes, Millicores, Resources};

/// A value, or what is wrong with it; the caller adds the key.
pub type Parsed<T> = Result<T, String>;

pub fn number(text: &str) -> Parsed<f64> {
    // Java's parser takes a type suffix, and some of Hadoop's own examples have one.
    let number = text.trim().trim_end_matches(['f', 'F', 'd', 'D']).parse::<f64>();
    number.ok().filter(|it| it.is_finite()).ok_or(format!("`{text}` is not a number like 12.5"))
}

pub fn integer(text: &str) -> Parsed<i64> {
    text.trim().parse().map_err(|_| format!("`{text}` is not a whole number"))
}

/// A negative limit is no limit.
pub fn limit(text: &str) -> Parsed<Option<u32>> {
    Ok(integer(text)?.min(u32::MAX.into()).try_into().ok())
}

pub fn ratio(value: f64) -> Parsed<Ratio> {
    Ratio::from_f64(value).ok_or(format!("{value} is out of range; use zero or more"))
}

pub fn percentage(text: &str) -> Parsed<Ratio> {
    match number(text)? {
        percent @ 0.0..=100.0 => ratio(percent / 100.0),
        _ => Err(format!("`{text}` is not a percentage from 0 to 100")),
    }
}

/// Masters' part of a queue, from 0 to 1. A negative one is no limit.
pub fn master_share(text: &str) -> Parsed<Ratio> {
    Ok(Ratio::from_f64(number(text)?).unwrap_or(Ratio::ONE).min(Ratio::ONE))
}

pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

/// `users groups`, each a list with commas; `*` is anyone, and a lone space is nobody.
pub fn access(text: &str) -> Access {
    let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
    let names = |text| list(text).map(String::from).collect::<BTreeSet<_>>();
    if [text, users, groups].iter().any(|part| part.trim() == "*") {
        return Access { anyone: true, ..Access::default() };
    }
    Access { anyone: false, users: names(users), groups: names(groups) }
}

/// In Hadoop any ancestor's list lets a user in, and root's list of submitters is `*` until set.
/// Creel asks only the nearest list, so each takes in those above it.
pub fn merge_access_downwards(root: &mut Queue) {
    fn merge(own: &mut Option<Access>, above: &Access) -> Access {
        let Some(own) = own else { return above.clone() };
        own.anyone |= above.anyone;
        own.users.extend(above.users.iter().cloned());
        own.groups.extend(above.groups.iter().cloned());
        own.clone()
    }
    fn descend(queue: &mut Queue, submitters: &Access, administrators: &Access) {
        let submitters = merge(&mut queue.settings.submitters, submitters);
        let administrators = merge(&mut queue.settings.administrators, administrators);
        queue.children.iter_mut().for_each(|child| descend(child, &submitters, &administrators));
    }
    let anyone = root.settings.submitters.is_none();
    descend(root, &Access { anyone, ..Access::default() }, &Access::default());
}

/// `memory=4Gi, vcores=2, yarn.io/gpu=1`. `relative` reads the amounts that end in `%` or `w`.
pub fn resource_list(text: &str, relative: impl Fn(&str) -> Parsed<Amount>) -> Parsed<Quota> {
    let mut quota = Quota::default();
    for pair in list(text) {
        let (name, value) =
            pair.split_once('=').ok_or(format!("`{pair}` is not of the form name=amount"))?;
        let (name, value) = (name.trim(), value.trim());
        let amount = |absolute: fn(&str) -> Parsed<u64>| match value.ends_with(['%', 'w']) {
            true => relative(value),
            false => absolute(value).map(Amount::Absolute),
        };
        match name.to_ascii_lowercase().as_str() {
            "memory" | "memory-mb" => quota.memory = Some(amount(mebibytes)?),
            "vcores" => quota.cpu = Some(amount(millicores)?),
            "yarn.io/gpu" => drop(quota.extras.insert(Resources::GPU.into(), amount(count)?)),
            _ => drop(quota.extras.insert(name.into(), amount(count)?)),
        }
    }
    Ok(quota)
}

/// In these lists, unlike in Spark's settings, `G` is 10^9 and only `Gi` is 2^30.
fn mebibytes(text: &str) -> Parsed<u64> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let bytes_per_unit = match unit {
        "" | "Mi" => 2f64.powi(20),
        "Ki" => 2f64.powi(10),
        "Gi" => 2f64.powi(30),
        "Ti" => 2f64.powi(40),
        "Pi" => 2f64.powi(50),
        "k" => 1e3,
        "M" => 1e6,
        "G" => 1e9,
        "T" => 1e12,
        "P" => 1e15,
        _ => {
            return Err(format!("`{text}` has a unit that Hadoop does not know; use Mi, Gi or Ti"));
        }
    };
    Ok((quantity(digits)? * bytes_per_unit / 2f64.powi(20)) as u64)
}

pub fn millicores(text: &str) -> Parsed<u64> {
    Ok(Millicores::cores(count(text)?).0)
}

pub fn count(text: &str) -> Parsed<u64> {
    Ok(quantity(text)? as u64)
}

fn quantity(text: &str) -> Parsed<f64> {
    Some(number(text)?).filter(|&it| it >= 0.0).ok_or(format!("`{text}` is below zero"))
}

/// The absolute amounts of a quota; the others are zero.
pub fn absolute_part(quota: &Quota) -> Resources {
    let figure = |amount| if let Some(Amount::Absolute(figure)) = amount { figure } else { 0 };
    let base = Resources::new(Mebibytes(figure(quota.memory)), Millicores(figure(quota.cpu)));
    quota.extras.iter().fold(base, |all, (name, &it)| all.with_extra(name, figure(Some(it))))
}

/// Where Hadoop lets a guarantee exceed its maximum, the maximum wins.
pub fn cap_guarantee(queue: &mut Queue) {
    let (guarantee, maximum) = (&mut queue.guarantee, &queue.maximum);
    for pair in [(&mut guarantee.memory, maximum.memory), (&mut guarantee.cpu, maximum.cpu)] {
        if let (Some(Amount::Absolute(guarantee)), Some(Amount::Absolute(maximum))) = pair {
            *guarantee = maximum.min(*guarantee);
        }
    }
}
