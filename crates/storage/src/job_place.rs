//! A job's file or folder, reached with that job's rights and never with the daemon's Kerberos.

use std::io::Write;
use std::ops::Deref;

use anyhow::Result;
use creel_yarn::messages::{Credentials, Token};

use crate::delegate::{Delegate, Task};
use crate::hadoop_conf::HadoopConf;
use crate::identity::SignIn;
use crate::{Address, HDFS_TOKEN, Identity, Place};

/// An identity, with the delegation tokens that its job has for HDFS.
pub struct JobIdentity<'a> {
    identity: Identity<'a>,
    tokens: Vec<Token>,
}

impl<'a> JobIdentity<'a> {
    /// `credentials` is a Hadoop token file, as in a launch context, or is empty.
    pub fn new(identity: Identity<'a>, credentials: &[u8]) -> Self {
        let entries = Credentials::from_file(credentials).unwrap_or_default().tokens;
        let tokens = entries.into_iter().filter_map(|entry| entry.token);
        Self { identity, tokens: tokens.filter(|token| token.kind == HDFS_TOKEN).collect() }
    }

    /// Its tokens as a file again.
    pub fn credentials(&self) -> Vec<u8> {
        self.tokens.iter().cloned().fold(Credentials::default(), Credentials::with_token).to_file()
    }
}

impl<'a> Deref for JobIdentity<'a> {
    type Target = Identity<'a>;

    fn deref(&self) -> &Self::Target {
        &self.identity
    }
}

/// Its methods are those of [`Place`].
pub struct JobPlace(Way);

enum Way {
    Direct(Place),
    Delegated(Delegate),
}

impl JobPlace {
    pub fn open(address: &Address, job: &JobIdentity) -> Result<Self> {
        let is_hdfs = ["hdfs", "viewfs"].contains(&address.scheme.as_str());
        let is_secured = || !job.tokens.is_empty() || HadoopConf::of_process().is_secured();
        Ok(Self(match is_hdfs && is_secured() {
            true => Way::Delegated(Delegate::new(address, job.user, job.credentials())),
            false => Way::Direct(Place::open_with(address, job, SignIn::Name)?),
        }))
    }

    pub async fn download(&self, into: &mut impl Write) -> Result<i64> {
        match &self.0 {
            Way::Direct(place) => place.download(into).await,
            Way::Delegated(delegate) => delegate.run(Task::Download, into).await,
        }
    }

    pub async fn tree(&self) -> Result<Option<Vec<(String, Self)>>> {
        let files: Option<Vec<(String, Way)>> = match &self.0 {
            Way::Direct(place) => (place.tree().await?)
                .map(|all| all.into_iter().map(|(name, it)| (name, Way::Direct(it))).collect()),
            Way::Delegated(delegate) => {
                let names: Option<Vec<String>> = delegate.run(Task::Tree, &mut Vec::new()).await?;
                let file = |name: String| (name.clone(), Way::Delegated(delegate.within(&name)));
                names.map(|names| names.into_iter().map(file).collect())
            }
        };
        Ok(files.map(|files| files.into_iter().map(|(name, way)| (name, Self(way))).collect()))
    }

    /// Never, with tokens: the process that reads is the job's user's, so what it hands back is
    /// good for that user alone.
    pub async fn is_open_to_all(&self) -> Result<bool> {
        match &self.0 {
            Way::Direct(place) => place.is_open_to_all().await,
            Way::Delegated(_) => Ok(false),
        }
    }

    /// At most its first `limit` bytes.
    pub async fn read(&self, limit: u64) -> Result<Vec<u8>> {
        match &self.0 {
            Way::Direct(place) => Ok(place.read(0, limit).await?.0),
            Way::Delegated(delegate) => {
                let mut bytes = Vec::new();
                delegate.run::<()>(Task::Read(limit), &mut bytes).await?;
                Ok(bytes)
            }
        }
    }

    pub async fn clear(&self) -> Result<()> {
        match &self.0 {
            Way::Direct(place) => place.clear().await,
            Way::Delegated(delegate) => delegate.run(Task::Clear, &mut Vec::new()).await,
        }
    }
}
