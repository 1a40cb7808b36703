//! Gives the node's Spark containers class-data archives, which it keeps for each user in its cache.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use creel_types::{JobId, Mebibytes};
use tokio::sync::Semaphore;

use super::{Cache, Failure, make_for};
use crate::account::{Account, acting_as, blocking_as};
use crate::folder::Folder;
use crate::supervisor::protocol::Terms;
use crate::{ClassArchive, ClassArchives, SparkJvm, lock};

const JAVA: &str = "{{JAVA_HOME}}/bin/java";
const CLASS_PATH: &str = "CLASSPATH";
const SEPARATOR: &str = "<CPS>";
/// What an archive counts as in the cache, which wants a size before the archive is made.
const USUAL_SIZE: Mebibytes = Mebibytes(128);

pub struct Classes {
    folder: Folder,
    /// The node's own, unless archives are off. No Java that a job names runs outside a container.
    java_home: Option<PathBuf>,
    used: Mutex<BTreeMap<JobId, Used>>,
    making: Semaphore,
}

/// One job's archives, by their folders.
#[derive(Default)]
struct Used {
    account: Option<Account>,
    archives: BTreeMap<PathBuf, ClassArchive>,
}

/// A YARN container's command and variables, before they are expanded, and its own folder.
pub struct Launch<'a> {
    pub command: &'a mut Vec<String>,
    pub variables: &'a mut BTreeMap<String, String>,
    pub own: &'a Path,
}

impl Classes {
    pub fn new(folder: Folder, java_home: Option<PathBuf>) -> Self {
        Self { folder, java_home, used: Mutex::default(), making: Semaphore::new(1) }
    }

    /// It blocks, and needs the agent's own rights.
    pub fn equip(&self, launch: Launch, terms: &Terms, cache: &Cache) -> Result<(), Failure> {
        let wish = launch.variables.get(ClassArchives::VARIABLE).map(|it| it.parse()).transpose();
        if wish.map_err(Failure::of_request)? != Some(ClassArchives::Off) {
            self.equip_if_able(launch, terms, cache);
        }
        Ok(())
    }

    fn equip_if_able(&self, launch: Launch, terms: &Terms, cache: &Cache) -> Option<()> {
        let Launch { command, variables, own } = launch;
        let java_home = self.java_home.as_ref().filter(|_| !variables.contains_key("JAVA_HOME"))?;
        let after_java = 1 + command.iter().position(|word| word == JAVA)?;
        let mut entries =
            Vec::from_iter(variables.get(CLASS_PATH)?.split(SEPARATOR).map(String::from));
        // What any other entry stands for is known only to the container's shell.
        let paths = entries.iter().map(|entry| entry.replace("{{PWD}}", "."));
        let paths = paths.take_while(|path| !path.contains(['$', '{', ':', '`']));
        let paths = Vec::from_iter(paths.map(|path| own.join(path)));

        let (job, account) = (terms.id().job, terms.account.as_ref());
        let jvm = blocking_as(account, || SparkJvm::of(java_home, &paths, command)).ok()??;
        // Jars that came with this job will serve no other.
        if jvm.archive.jars().starts_with(self.folder.job(job)) {
            return None;
        }
        let name = ["classes-v1", &terms.grant.user, jvm.archive.name()];
        let give = |folder: &Path| Ok(make_for(terms, folder).map(|()| USUAL_SIZE.bytes())?);
        let folder = cache.keep(&name, job, give).ok()?;
        let options = blocking_as(account, || jvm.options(&folder, job.0, &mut entries)).ok()?;
        command.splice(after_java..after_java, options);
        variables.insert(CLASS_PATH.into(), entries.join(SEPARATOR));
        let mut used = lock(&self.used);
        let used = used.entry(job).or_default();
        used.account = account.cloned();
        used.archives.insert(folder, jvm.archive);
        Some(())
    }

    /// Makes the archives that an ended job has made due, unless the node is making another.
    pub async fn follow(&self, job: JobId) {
        let Used { account, archives } = lock(&self.used).remove(&job).unwrap_or_default();
        let Ok(_alone) = self.making.try_acquire() else { return };
        for (folder, archive) in archives {
            let made = acting_as(account.as_ref(), move || archive.make_if_due(&folder)).await;
            if let Err(error) = made.unwrap_or_else(|error| Err(error.into())) {
                tracing::warn!("cannot make a class-data archive after job {job}: {error:#}");
            }
        }
    }
}
