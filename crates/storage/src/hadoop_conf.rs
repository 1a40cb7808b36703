//! The few settings of this process's `HADOOP_CONF_DIR` that tokens depend on. It reads the same
//! files as the HDFS client, which does not share what it has read.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

pub const AUTHENTICATION: &str = "hadoop.security.authentication";
pub const NAME_NODE_PORT: u16 = 8020;

pub struct HadoopConf(BTreeMap<String, String>);

impl HadoopConf {
    /// A broken file counts as empty here; the HDFS client reports it.
    pub fn of_process() -> Self {
        let home = || Some(PathBuf::from(env::var_os("HADOOP_HOME")?).join("etc/hadoop"));
        let folder = env::var_os("HADOOP_CONF_DIR").map(PathBuf::from).or_else(home);
        let read = |name| settings_in(&fs::read_to_string(folder.as_ref()?.join(name)).ok()?);
        Self(["core-site.xml", "hdfs-site.xml"].into_iter().filter_map(read).flatten().collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn is_secured(&self) -> bool {
        self.get(AUTHENTICATION).is_some_and(|it| it.eq_ignore_ascii_case("kerberos"))
    }

    /// Those of a name service, each as `host:port`.
    pub fn name_nodes(&self, service: &str) -> Vec<&str> {
        let ids = self.get(&format!("dfs.ha.namenodes.{service}")).unwrap_or_default().split(',');
        let key = |id: &str| format!("dfs.namenode.rpc-address.{service}.{}", id.trim());
        ids.filter_map(|id| self.get(&key(id))).collect()
    }

    /// MapReduce writes the usual port after a name service, which has none.
    pub fn without_idle_port<'a>(&self, authority: &'a str) -> &'a str {
        let host = authority.strip_suffix(&format!(":{NAME_NODE_PORT}"));
        host.filter(|host| !self.name_nodes(host).is_empty()).unwrap_or(authority)
    }

    /// The host, and any port, of each `hdfs://` address among the values, as in a viewfs table.
    pub fn authorities(&self) -> impl Iterator<Item = &str> {
        self.0.values().filter_map(|value| value.strip_prefix("hdfs://")?.split('/').next())
    }
}

fn settings_in(text: &str) -> Option<Vec<(String, String)>> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(text, options).ok()?;
    let setting = |property: roxmltree::Node| {
        let field = |name| property.children().find(|it| it.has_tag_name(name))?.text();
        Some((field("name")?.trim().into(), field("value")?.trim().into()))
    };
    Some(document.root_element().children().filter_map(setting).collect())
}
