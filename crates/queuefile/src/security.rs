//! The settings in a Hadoop configuration folder that Kerberos depends on.

use std::collections::BTreeMap;
use std::path::Path;

use crate::properties::Properties;
use crate::{Error, Result, text_of, xml};

pub const RPC_PROTECTION: &str = "hadoop.rpc.protection";
pub const NAME_RULES: &str = "hadoop.security.auth_to_local";
pub const MANAGER_PRINCIPAL: &str = "yarn.resourcemanager.principal";
pub const NODE_PRINCIPAL: &str = "yarn.nodemanager.principal";
pub const DEFAULT_FILE_SYSTEM: &str = "fs.defaultFS";

#[derive(Debug, Default)]
pub struct SecuritySettings(BTreeMap<&'static str, String>);

impl SecuritySettings {
    /// From `core-site.xml` and then `yarn-site.xml`, either of which may be absent.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut properties = Properties::default();
        for path in ["core-site.xml", "yarn-site.xml"].map(|name| folder.join(name)) {
            if path.exists() {
                let added = xml::parse(&text_of(&path)?).and_then(|top| match &*top.name {
                    "configuration" => properties.add_all(&top),
                    other => Err(Error::at(format!("<{other}>"), "expected <configuration>")),
                });
                added.map_err(|error| error.in_file(&path))?;
            }
        }
        let keys =
            [RPC_PROTECTION, NAME_RULES, MANAGER_PRINCIPAL, NODE_PRINCIPAL, DEFAULT_FILE_SYSTEM];
        let setting = |key| Some((key, properties.peek(key)?.trim().to_string()));
        Ok(Self(keys.into_iter().filter_map(setting).filter(|it| !it.1.is_empty()).collect()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }
}
