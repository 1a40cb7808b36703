//! Lays out a YARN container's folder: its files, its tokens and its script.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use creel_api::image::Image;
use creel_storage::{Identity, JobIdentity};
use creel_yarn::ClusterId;
use creel_yarn::messages::{AmrmTokenIdentifier, ContainerLaunchContext, Credentials};
use creel_yarn::tokens::Identifier;

use super::classes::Launch;
use super::runtime::{Belongings, Runtime};
use super::{Failure, Launcher, environment, heap, make_for, script};
use crate::account::{acting_as, blocking_as};
use crate::folder::replace;
use crate::staging::Staging;
use crate::supervisor::protocol::{Role, Spawn, Terms};
use crate::{logs, shuffle};

const SCRIPT: &str = ".creel-launch.sh";
const TOKENS: &str = ".creel-tokens";

struct Places {
    own: PathBuf,
    logs: PathBuf,
    scratch: Vec<PathBuf>,
}

impl Launcher {
    pub async fn yarn(
        self: Arc<Self>,
        terms: Terms,
        context: ContainerLaunchContext,
        cluster: ClusterId,
    ) -> Result<Spawn, Failure> {
        acting_as(None, move || self.lay_out(terms, context, cluster)).await?
    }

    fn lay_out(
        &self,
        mut terms: Terms,
        mut context: ContainerLaunchContext,
        cluster: ClusterId,
    ) -> Result<Spawn, Failure> {
        let wanted = Image::of_yarn(context.environment.iter().map(|it| (it.key(), it.value())));
        let runtime = Runtime::choose(self.images.as_ref(), wanted)?;
        let (job, places) = (terms.id().job, self.make_places(&terms)?);
        shuffle::enrol(&self.folder, &terms, &context)?;
        let mut command = std::mem::take(&mut context.command);
        heap::fit(&mut command, &mut terms);
        let ours = self.variables(&terms, cluster, &places);
        let given = context.environment.iter().filter(|entry| !ours.contains_key(entry.key()));
        let mut given: BTreeMap<_, _> =
            given.map(|entry| (entry.key().into(), entry.value().into())).collect();
        let credentials = credentials(&context, terms.role)?;
        let (account, own) = (terms.account.as_ref(), &places.own);
        blocking_as(account, || {
            replace(&own.join(TOKENS), &credentials.to_file())?;
            // Keeps the name from any shipped file.
            replace(&own.join(SCRIPT), b"")?;
            // The JVM's temporary folder, by YARN's convention.
            fs::create_dir_all(own.join("tmp"))
        })??;

        let (user, as_given) = (terms.grant.user.clone(), given.clone());
        let reader =
            JobIdentity::new(Identity { user: &user, environment: &as_given }, context.tokens());
        let files = self.ship(&context.local_resources, &terms, &reader, own)?;
        if matches!(runtime, Runtime::Host) {
            let launch = Launch { command: &mut command, variables: &mut given, own };
            self.classes.equip(launch, &terms, &self.cache)?;
        }
        let script =
            script::write(&given, &command, &ours["LOG_DIRS"]).map_err(Failure::of_request)?;
        blocking_as(account, || fs::write(own.join(SCRIPT), script))??;
        if terms.role == Role::Master {
            let staging = || Staging::of(&terms, &cluster.application_name(job), &reader, own);
            blocking_as(account, staging)?.map(|it| it.note(&self.folder, job)).transpose()?;
        }
        let environment =
            runtime.inherit(&self.inherited, &terms).into_iter().chain(ours).collect();
        let (arguments, log_cap) = (vec!["bash".into(), SCRIPT.into()], self.log_cap);
        let Places { own: directory, logs, mut scratch } = places;
        let spawn = Spawn {
            terms,
            arguments,
            environment,
            directory,
            log_cap,
            limit: None,
            is_sandbox: false,
        };
        scratch.push(logs);
        runtime.wrap(spawn, Belongings { folders: scratch, files }, &reader, &self.cache)
    }

    fn make_places(&self, terms: &Terms) -> io::Result<Places> {
        let (own, logs) = (self.make_own_folder(terms)?, self.folder.logs(terms.id()));
        logs::make_folder(&logs)?;
        make_for(terms, &logs)?;
        let scratch = self.disks.prepare(terms.id().job, |folder| make_for(terms, folder))?;
        Ok(Places { own, logs, scratch })
    }

    /// What a launch context cannot override.
    fn variables(
        &self,
        terms: &Terms,
        cluster: ClusterId,
        places: &Places,
    ) -> BTreeMap<String, String> {
        let scratch = Vec::from_iter(places.scratch.iter().map(|it| it.display().to_string()));
        let shuffle = shuffle::advertisement(self.node.http_port);
        let variables = [
            ("CONTAINER_ID", cluster.container_name(terms.id())),
            ("NM_HOST", self.node.host.clone()),
            ("NM_PORT", self.node.rpc_port.to_string()),
            ("NM_HTTP_PORT", self.node.http_port.to_string()),
            ("NM_AUX_SERVICE_mapreduce_shuffle", BASE64_STANDARD.encode(shuffle.value())),
            ("HADOOP_TOKEN_FILE_LOCATION", places.own.join(TOKENS).display().to_string()),
            ("LOCAL_DIRS", scratch.join(",")),
            ("LOG_DIRS", places.logs.display().to_string()),
            ("USER", terms.grant.user.clone()),
        ];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value));
        variables.chain(environment::gpus(terms, &self.node)).collect()
    }
}

/// Masters pass on all they hold. A worker may submit jobs with a token that was lent, but it is
/// not the master, and a master outside the cluster holds its user's personal token.
fn credentials(context: &ContainerLaunchContext, role: Role) -> Result<Credentials, Failure> {
    let all = Credentials::from_file(context.tokens()).map_err(Failure::of_request)?;
    Ok(match role {
        Role::Worker => all.without_kind(AmrmTokenIdentifier::KIND).without_personal_tokens(),
        _ => all,
    })
}
