//! Runs containers in OCI images: pulls one, and turns a command into one that starts a sandbox.

mod bundle;
mod contents;
mod layer;
mod login;
mod nvidia;
mod policy;
mod pull;
mod registrar;
mod sandbox;
mod source;
mod spark;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use creel_api::image::{Image, Mount};
use creel_types::{ContainerId, JobId};

use self::bundle::Bundle;
use self::login::Login;
pub use self::policy::ImagePolicy;
use self::pull::{Pull, Pulled};
pub use self::registrar::Registrar;
pub use self::sandbox::{enter_sandbox, run_sandbox};
use self::source::{Layout, Registry, Source, open_as, read_document};
use crate::account::blocking_as;
use crate::folder::Folder;
use crate::launch::{Cache, Failure};
use crate::lock;
use crate::supervisor::protocol::{Spawn, Terms};

/// So that the copies that start together do not each wait for a registry that is down.
const FAILURE_STANDS: Duration = Duration::from_secs(5);

/// A host path that a container sees.
#[derive(Clone)]
pub struct Bind {
    source: PathBuf,
    destination: PathBuf,
    writable: bool,
}

impl Bind {
    pub fn same(path: impl Into<PathBuf>, writable: bool) -> Self {
        let source = path.into();
        Self { destination: source.clone(), source, writable }
    }
}

/// What a container needs of its node.
pub struct Needs<'a> {
    /// Its folders and files.
    pub own: Vec<Bind>,
    /// The file in which to look for its registry's login.
    pub logins: PathBuf,
    pub environment: &'a BTreeMap<String, String>,
}

/// A job, and a reference that it uses.
type Wanted = (JobId, String);
type Outcome = Option<(Instant, Result<Arc<Pulled>, Failure>)>;

pub struct Images {
    policy: ImagePolicy,
    folder: Folder,
    pub registrar: Registrar,
    /// Whoever holds the inner lock pulls for the job's other containers.
    pulls: Mutex<BTreeMap<Wanted, Arc<Mutex<Outcome>>>>,
}

impl Images {
    pub fn new(policy: ImagePolicy, folder: Folder, registrar: Registrar) -> Self {
        Self { policy, folder, registrar, pulls: Mutex::default() }
    }

    /// Makes `spawn` run in the image. It blocks, and needs the agent's own rights.
    pub fn wrap(
        &self,
        spawn: Spawn,
        image: &Image,
        Needs { own, logins, environment }: Needs,
        cache: &Cache,
    ) -> Result<Spawn, Failure> {
        let terms = &spawn.terms;
        let allow =
            |text: &String| self.allow(text, terms).with_context(|| format!("cannot mount {text}"));
        let mut asked: Vec<_> =
            image.mounts.iter().map(allow).collect::<Result<_>>().map_err(Failure::of_request)?;
        let pulled = self.pull_once(&image.reference, terms, &logins, cache)?;
        asked.extend(spark::own_files(environment, &pulled.layers, terms.account.as_ref()));
        check_nesting(&asked, &own).map_err(Failure::of_request)?;
        let folder = self.folder.bundle(terms.id());
        Bundle {
            folder: &folder,
            runtime: &self.policy.runtime,
            image: &pulled,
            spawn: &spawn,
            own,
            asked,
        }
        .write()?;
        let arguments = self.sandbox(terms.id());
        // It starts with the agent's rights, so it gets nothing that the job chose.
        Ok(Spawn {
            arguments,
            environment: BTreeMap::new(),
            directory: "/".into(),
            is_sandbox: true,
            ..spawn
        })
    }

    /// The command that starts the container from its bundle.
    pub fn sandbox(&self, container: ContainerId) -> Vec<String> {
        let words =
            self.policy.sandbox.iter().map(PathBuf::from).chain([self.folder.bundle(container)]);
        words.map(|word| word.display().to_string()).collect()
    }

    pub fn forget(&self, job: JobId) {
        lock(&self.pulls).retain(|(other, _), _| *other != job);
    }

    fn allow(&self, text: &str, terms: &Terms) -> Result<Bind> {
        let Mount { source, destination, writable, .. } =
            text.parse().map_err(|it: String| anyhow!(it))?;
        let destination = PathBuf::from(destination);
        let mut ours = ["/proc", "/sys", "/dev"].iter().map(Path::new).chain([self.folder.root()]);
        ensure!(
            destination.parent().is_some() && !ours.any(|ours| destination.starts_with(ours)),
            "the container needs {} for itself; choose another destination",
            destination.display()
        );
        let found = blocking_as(terms.account.as_ref(), || Path::new(&source).canonicalize())?;
        let source =
            found.with_context(|| format!("{} cannot reach it on this node", terms.grant.user))?;
        Ok(Bind { writable: self.policy.allow_mount(&source, writable)?, source, destination })
    }

    fn pull_once(
        &self,
        reference: &str,
        terms: &Terms,
        logins: &Path,
        cache: &Cache,
    ) -> Result<Arc<Pulled>, Failure> {
        let turn = lock(&self.pulls).entry((terms.id().job, reference.into())).or_default().clone();
        let mut outcome = lock(&turn);
        outcome.take_if(|(at, outcome)| outcome.is_err() && at.elapsed() > FAILURE_STANDS);
        let pull = || {
            let pulled = self.pull(reference, terms, logins, cache);
            let pulled = pulled.map(Arc::new).map_err(|error| self.blame(reference, error));
            (Instant::now(), pulled)
        };
        outcome.get_or_insert_with(pull).1.clone()
    }

    fn pull(&self, reference: &str, terms: &Terms, logins: &Path, cache: &Cache) -> Result<Pulled> {
        let (user, account) = (terms.grant.user.as_str(), terms.account.as_ref());
        let login = |registry: &str| {
            let name = logins.display().to_string();
            let contents = match open_as(account, logins) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                    ) =>
                {
                    None
                }
                file => Some(
                    file.and_then(read_document).with_context(|| format!("cannot read {name}"))?,
                ),
            };
            Login::find(registry, &name, contents.as_deref())
        };
        let source: Box<dyn Source> = match reference.strip_prefix("oci:") {
            Some(place) => Box::new(Layout::new(place, user, account)?),
            None => Box::new(Registry::new(reference, &self.policy, login)?),
        };
        let (job, registrar) = (terms.id().job, &self.registrar);
        Pull { job, user, reference, source: &*source, cache, registrar }.run()
    }

    fn blame(&self, reference: &str, error: anyhow::Error) -> Failure {
        match Cache::is_local_trouble(&error) {
            true => Failure::of_node(format!(
                "cannot pull the image {reference}: the disk of {} is full or read-only ({}); free some of it, or use a smaller image",
                self.folder.root().display(),
                error.root_cause()
            )),
            false => {
                Failure::of_request(error.context(format!("cannot pull the image {reference}")))
            }
        }
    }
}

/// The runtime makes missing mount points as root, and must not make them in a folder of the host's.
fn check_nesting(asked: &[Bind], own: &[Bind]) -> Result<()> {
    for (at, outer) in asked.iter().enumerate().filter(|(_, it)| it.writable) {
        let is_there =
            |inner: &&Bind| outer.source == outer.destination && inner.source == inner.destination;
        let later = asked[at + 1..].iter().chain(own).filter(|inner| !is_there(inner));
        let mut points =
            later.map(|it| it.destination.as_path()).chain([Path::new(nvidia::FOLDER)]);
        if let Some(inner) = points.find(|it| it.starts_with(&outer.destination)) {
            bail!(
                "cannot mount {} inside the writable mount {}; choose another destination",
                inner.display(),
                outer.destination.display()
            );
        }
    }
    Ok(())
}
