//! Removes the staging folder that a Spark job leaves when its last master fails or is killed.
//!
//! Spark does that only on what it takes for its last attempt, and it cannot know which that is.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use creel_spark::Settings;
use creel_storage::{Address, Identity, JobIdentity, JobPlace};
use creel_types::JobId;
use serde::{Deserialize, Serialize};

use crate::account::{Account, blocking_as};
use crate::folder::{Folder, replace};
use crate::supervisor::protocol::Terms;

/// Lies in the job's folder, so it outlives the agent.
const NOTE: &str = "staging-v1.json";
const SETTINGS: &str = "__spark_conf__/__spark_conf__.properties";
const LARGEST_SETTINGS: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub struct Staging {
    address: String,
    user: String,
    account: Option<Account>,
    /// The job's own keys to that storage, if it has any.
    variables: BTreeMap<String, String>,
    /// Its tokens for HDFS, as a file.
    #[serde(default)]
    credentials: Vec<u8>,
}

impl Staging {
    /// For a master whose files are in `own`. Call it with the job's rights.
    pub fn of(terms: &Terms, application: &str, reader: &JobIdentity, own: &Path) -> Option<Self> {
        let named = reader.environment.get("SPARK_YARN_STAGING_DIR")?;
        // Hadoop writes `file:/path`.
        let address: Address = match named.strip_prefix("file:").filter(|it| !it.starts_with("//"))
        {
            Some(path) => format!("file://{path}").parse().ok()?,
            None => named.parse().ok()?,
        };
        let is_its_own = address.path.ends_with(&format!("/.sparkStaging/{application}"));
        (is_its_own && !is_preserved(own)?).then(|| Self {
            address: address.to_string(),
            user: reader.user.into(),
            account: terms.account.clone(),
            variables: reader.variables_for(&address),
            credentials: reader.credentials(),
        })
    }

    pub fn note(&self, folder: &Folder, job: JobId) -> io::Result<()> {
        replace(&folder.job(job).join(NOTE), &serde_json::to_vec(self)?).map(drop)
    }

    /// For a job that has ended. It blocks.
    pub fn clear(folder: &Folder, job: JobId) {
        let Ok(stored) = fs::read(folder.job(job).join(NOTE)) else { return };
        let clear = || {
            let staging: Self = serde_json::from_slice(&stored)?;
            blocking_as(staging.account.as_ref(), || staging.remove())?
        };
        if let Err(error) = clear() {
            tracing::warn!("cannot remove the staging folder of job {job}: {error:#}");
        }
    }

    fn remove(&self) -> anyhow::Result<()> {
        let address: Address = self.address.parse().map_err(anyhow::Error::msg)?;
        if address.scheme == "file" {
            return match fs::remove_dir_all(&address.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
                _ => Ok(()),
            };
        }
        let owner = Identity { user: &self.user, environment: &self.variables };
        let owner = JobIdentity::new(owner, &self.credentials);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { JobPlace::open(&address, &owner)?.clear().await })
    }
}

fn is_preserved(own: &Path) -> Option<bool> {
    let file =
        fs::File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(own.join(SETTINGS));
    let mut text = Vec::new();
    file.ok()?.take(LARGEST_SETTINGS).read_to_end(&mut text).ok()?;
    let preserve = Settings::parse(&text).ok()?.flag("spark.yarn.preserve.staging.files");
    Some(preserve.ok()? == Some(true))
}
