//! Turns what the manager or a master asks for into a command that the supervisor can run.

mod cache;
mod classes;
mod environment;
mod heap;
mod runtime;
mod script;
mod shipping;
mod source;
mod unpack;
mod yarn;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use creel_types::node::{Exit, ExitReport, NodeInfo};
use creel_types::{ContainerId, Mebibytes};

pub use self::cache::Cache;
use self::classes::Classes;
use self::environment::Inherited;
use self::runtime::Runtime;
pub use self::source::open_plain;
use crate::disks::Disks;
use crate::folder::{Folder, make_passable, make_private};
use crate::images::Images;
use crate::supervisor::protocol::{Spawn, Terms};
use crate::{ClassArchives, machine};

/// Why a container never got a process.
#[derive(Debug, Clone)]
pub struct Failure {
    exit: Exit,
    message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into() }
    }

    /// It would fail on any node.
    pub fn of_request(why: impl Display) -> Self {
        Self::new(Exit::BadLaunch(1), format!("{why:#}"))
    }

    pub fn of_node(why: impl Display) -> Self {
        Self::new(Exit::NodeFault, format!("{why:#}"))
    }

    pub fn report(self, container: ContainerId) -> ExitReport {
        ExitReport {
            error: Some(self.message),
            ..ExitReport::new(container, machine::now(), self.exit)
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

/// Trouble with the node's own folder.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::of_node(format!("cannot prepare the container's folder: {error}"))
    }
}

pub struct Launcher {
    folder: Folder,
    node: NodeInfo,
    log_cap: Mebibytes,
    inherited: Inherited,
    pub disks: Disks,
    pub cache: Cache,
    pub classes: Classes,
    pub images: Option<Images>,
}

impl Launcher {
    pub fn new(
        folder: Folder,
        disks: Disks,
        cache: Cache,
        images: Option<Images>,
        node: NodeInfo,
        log_cap: Mebibytes,
        archives: ClassArchives,
    ) -> Self {
        let inherited = Inherited::from_agent();
        let java_home = inherited.java_home().filter(|_| archives == ClassArchives::On);
        let classes = Classes::new(folder.clone(), java_home);
        Self { folder, node, log_cap, inherited, disks, cache, classes, images }
    }

    /// A native copy that has nothing to wait for.
    pub fn native(
        &self,
        terms: Terms,
        arguments: Vec<String>,
        given: BTreeMap<String, String>,
        directory: Option<PathBuf>,
    ) -> Result<Spawn, Failure> {
        self.native_for(&Runtime::Host, terms, arguments, given, directory)
    }

    fn native_for(
        &self,
        runtime: &Runtime,
        mut terms: Terms,
        mut arguments: Vec<String>,
        given: BTreeMap<String, String>,
        directory: Option<PathBuf>,
    ) -> Result<Spawn, Failure> {
        let directory = directory.map_or_else(|| self.make_own_folder(&terms), Ok)?;
        heap::fit(&mut arguments, &mut terms);
        let mut environment = runtime.inherit(&self.inherited, &terms);
        environment.extend(given);
        environment.extend(environment::gpus(&terms, &self.node));
        Ok(Spawn {
            terms,
            arguments,
            environment,
            directory,
            log_cap: self.log_cap,
            limit: None,
            is_sandbox: false,
        })
    }

    /// The job's folder stays the agent's, so that nothing the agent makes in it can be diverted.
    fn make_own_folder(&self, terms: &Terms) -> io::Result<PathBuf> {
        make_passable(&self.folder.job(terms.id().job))?;
        let own = self.folder.container(terms.id());
        make_for(terms, &own)?;
        Ok(own)
    }
}

fn make_for(terms: &Terms, folder: &Path) -> io::Result<()> {
    make_private(folder)?;
    terms.account.as_ref().map_or(Ok(()), |account| account.give(folder))
}
