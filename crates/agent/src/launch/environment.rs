//! The part of the agent's environment that containers get. The rest may hold its secrets.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use creel_types::Resources;
use creel_types::node::NodeInfo;

use crate::gpus;
use crate::supervisor::protocol::Terms;

const BASICS: &[&str] = &["PATH", "HOME", "USER", "LOGNAME", "JAVA_HOME", "LANG", "LC_ALL", "TZ"];
const FOR_YARN: &[&str] = &[
    "HADOOP_HOME",
    "HADOOP_COMMON_HOME",
    "HADOOP_HDFS_HOME",
    "HADOOP_MAPRED_HOME",
    "HADOOP_YARN_HOME",
    "HADOOP_CONF_DIR",
    "LD_LIBRARY_PATH",
    ARENAS,
];
/// Unbounded, glibc's arenas swell a JVM that has many threads. Hadoop allows four.
pub const ARENAS: &str = "MALLOC_ARENA_MAX";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

type Variables = BTreeMap<String, String>;

pub struct Inherited {
    basics: Variables,
    pub for_yarn: Variables,
}

impl Inherited {
    pub fn from_agent() -> Self {
        let take = |names: &[&str]| -> Variables {
            let set = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
            names.iter().filter_map(|&name| Some((name.into(), set(name)?))).collect()
        };
        let mut basics = take(BASICS);
        let path = basics.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
        if let Some(home) = java_home(path) {
            basics.entry("JAVA_HOME".into()).or_insert(home);
        }
        let mut for_yarn = take(FOR_YARN);
        for_yarn.entry(ARENAS.into()).or_insert_with(|| "4".into());
        Self { basics, for_yarn }
    }

    pub fn java_home(&self) -> Option<PathBuf> {
        self.basics.get("JAVA_HOME").map(PathBuf::from)
    }

    pub fn basics(&self, terms: &Terms) -> Variables {
        let mut variables = self.basics.clone();
        if let Some(account) = &terms.account {
            variables.insert("HOME".into(), account.home.display().to_string());
            variables.extend(["USER", "LOGNAME"].map(|name| (name.into(), account.name.clone())));
        }
        variables
    }
}

/// On a node with GPUs, a container that was given none sees none.
pub fn gpus(terms: &Terms, node: &NodeInfo) -> Option<(String, String)> {
    (node.capacity.extra(Resources::GPU) > 0).then(|| (gpus::VISIBLE.into(), terms.gpus.join(",")))
}

fn java_home(path: &str) -> Option<String> {
    let java = env::split_paths(path).find_map(|folder| folder.join("java").canonicalize().ok())?;
    Some(java.parent()?.parent()?.to_str()?.into())
}
