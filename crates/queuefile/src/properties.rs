//! Hadoop's `<configuration>` files, with a record of which keys were asked for.

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::xml::Element;
use crate::{Error, Result};

/// Hadoop's own limit on `${…}` references in one value.
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_SUBSTITUTED_BYTES: usize = 4096;

#[derive(Default)]
pub struct Properties(BTreeMap<String, Property>);

struct Property {
    value: String,
    is_final: bool,
    used: Cell<bool>,
}

impl Properties {
    pub fn of(configuration: &Element) -> Result<Self> {
        let mut properties = Self::default();
        properties.add_all(configuration)?;
        Ok(properties)
    }

    pub fn add_all(&mut self, configuration: &Element) -> Result<()> {
        for element in &configuration.children {
            match element.name.as_str() {
                "property" => self.add(element),
                "configuration" => self.add_all(element)?,
                name if name.ends_with(":include") => {
                    let problem = "other files are not read; paste their properties into this one";
                    return Err(Error::at(format!("<{name}>"), problem));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, property: &Element) {
        let field = |name| {
            let child = property.child(name).map(|child| child.text.as_str());
            child.or(property.attribute(name))
        };
        let Some(name) = field("name").map(str::trim) else { return };
        if !self.0.get(name).is_some_and(|earlier| earlier.is_final) {
            let value = field("value").unwrap_or_default().into();
            let is_final = field("final") == Some("true");
            self.0.insert(name.into(), Property { value, is_final, used: Cell::new(false) });
        }
    }

    /// The value, without counting the key as having an effect. An empty value is no value.
    pub fn peek(&self, key: &str) -> Option<String> {
        let mut value = self.0.get(key)?.value.clone();
        let mut from = 0;
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(start) = value[from..].find("${").map(|at| from + at) else { break };
            let Some(end) = value[start..].find('}').map(|at| start + at) else { break };
            match self.0.get(&value[start + 2..end]) {
                Some(other) if other.value.len() <= MAX_SUBSTITUTED_BYTES => {
                    other.used.set(true);
                    value.replace_range(start..=end, &other.value);
                }
                _ => from = end,
            }
        }
        Some(value).filter(|value| !value.is_empty())
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.0.get(key)?.used.set(true);
        self.peek(key)
    }

    /// `parse` gets the trimmed value, and says what it expected if that is bad.
    pub fn parsed<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Result<Option<T>> {
        let value = self.get(key);
        value.map(|value| parse(value.trim()).map_err(|why| Error::at(key, why))).transpose()
    }

    /// As in Hadoop, what is neither true nor false is not set.
    pub fn flag(&self, key: &str) -> Option<bool> {
        let flag = self.peek(key)?.trim().to_ascii_lowercase().parse().ok()?;
        self.get(key).map(|_| flag)
    }

    /// The rest of each key that starts with `prefix`.
    pub fn keys_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let from = self.0.range(prefix.to_owned()..);
        from.map_while(move |(key, _)| key.strip_prefix(prefix))
    }

    pub fn unused(&self) -> Vec<String> {
        let unused = self.0.iter().filter(|(_, property)| !property.used.get());
        unused.map(|(key, _)| key.clone()).collect()
    }
}
