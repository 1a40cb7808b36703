//! Reading a YARN submission: its tags, its master, and what a Spark job's settings say it wants.

use std::cell::LazyCell;
use std::io::{Cursor, Read};
use std::time::Duration;

use creel_api::image::Image;
use creel_api::link::Program;
use creel_api::{LAUNCHER_VARIABLE, WATCHER_VARIABLE};
use creel_control::{Cluster, Hook, Refused, Submission, Work, Workers};
use creel_spark::{Demand, Settings, check_settings, mistyped_tags};
use creel_storage::{Address, Identity, JobIdentity, JobPlace};
use creel_types::node::capability;
use creel_types::{JobId, Resources, Span};
use creel_yarn::messages::{
    AmrmTokenIdentifier, ApplicationSubmissionContext, ContainerLaunchContext, Credentials, Token,
    YarnDelegationTokenIdentifier, more,
};
use creel_yarn::tokens::Identifier;
use prost::Message;
use tokio::time::timeout;

use crate::site::Site;
use crate::site::acls::Acl;
use crate::site::delegation::Delegations;
use crate::site::job_tokens::JobTokens;

/// In the master's environment, since tags are public.
const WEBHOOK_VARIABLE: &str = "CREEL_JOB_WEBHOOK";
const WEBHOOK_ON_VARIABLE: &str = "CREEL_JOB_WEBHOOK_ON";
const SPARK_CONF: &str = "__spark_conf__";
/// Of the archive, and of the settings in it.
const LARGEST_SETTINGS: u64 = 16 << 20;
const SETTINGS_PATIENCE: Duration = Duration::from_secs(10);

fn bad(message: impl Into<String>) -> Refused {
    Refused::new("bad-job", message)
}

pub struct Application {
    pub submission: Submission,
    /// Unless its master runs outside the cluster.
    pub master: Option<Master>,
    pub acl: Option<Acl>,
    pub tokens: Option<JobTokens>,
    /// The capability that its executors need for Spark's external shuffle.
    shuffle: Option<&'static str>,
}

pub struct Master {
    context: ContainerLaunchContext,
    credentials: Credentials,
}

pub async fn read(
    site: &Site,
    context: ApplicationSubmissionContext,
    more: more::ApplicationSubmissionContext,
    user: &str,
    groups: Vec<String>,
) -> Result<Application, Refused> {
    let master_request = context.master_requests.first();
    let master_size =
        master_request.and_then(|request| request.size.as_ref()).or(context.master_size.as_ref());
    if master_size.is_some_and(|size| size.memory_mb() < 0) && !context.unmanaged() {
        return Err(Refused::new("bad-size", "the master's size is below zero; ask for more"));
    }
    let master = match (context.unmanaged(), master_size) {
        (true, _) => None,
        (false, size) => Some(Resources::from(
            size.ok_or_else(|| bad("the submission gives no size for its master"))?,
        )),
    };
    let staged = timeout(SETTINGS_PATIENCE, spark_settings(context.master.as_ref(), user));
    let settings = staged.await.ok().flatten();
    let shuffle = settings.as_ref().and_then(shuffle_capability);

    let work = Work::Yarn {
        kind: context.application_type().into(),
        master,
        max_attempts: u32::try_from(context.max_attempts()).ok().filter(|&attempts| attempts > 0),
        workers: settings.as_ref().map(executors).transpose()?,
    };
    let label = context
        .label
        .as_deref()
        .or(settings.as_ref().and_then(|it| it.get("spark.yarn.executor.nodeLabelExpression")));
    let mut submission = Submission {
        groups,
        // Clients fill in `default` when the user named no queue.
        queue: Some(context.queue().to_string())
            .filter(|queue| !["", "default"].contains(&queue.as_str())),
        priority: context.priority.map_or(0, |priority| priority.priority()),
        label: label.filter(|label| !label.is_empty()).map(Into::into),
        tags: context.tags.clone(),
        ..Submission::new(user, context.name(), work)
    };
    context
        .tags
        .iter()
        .try_for_each(|tag| apply_tag(&mut submission, &tag.trim().to_ascii_lowercase()))?;
    submission.flow.after = steps(site, &context.tags, Submission::AFTER_TAG)?.into();
    submission.flow.after_any = steps(site, &context.tags, Submission::AFTER_ANY_TAG)?.into();
    submission.flow.webhook = context.master.as_ref().map_or(Ok(None), webhook)?;
    submission.findings.extend(mistyped_tags(context.tags.iter().map(String::as_str)));
    submission
        .tags
        .extend(context.master.iter().flat_map(|it| origin_tags(it, context.unmanaged())));
    let master_label =
        master_request.and_then(|it| it.label.as_deref()).or(context.label.as_deref());
    if master_label.unwrap_or_default() != submission.label.as_deref().unwrap_or_default() {
        submission.set_tag(Submission::MASTER_LABEL_TAG, master_label.unwrap_or_default());
    }
    shuffle.inspect(|capability| submission.set_tag(Submission::NEEDS_TAG, capability));
    if let Some(image) = image(&context, settings.as_ref())? {
        submission.set_tag(Submission::IMAGE_TAG, &image.reference);
    }
    tag_attempts(&mut submission, &more)?;
    let has_keytab = settings.as_ref().is_some_and(|settings| {
        ["spark.kerberos.keytab", "spark.yarn.keytab"].iter().any(|key| settings.get(key).is_some())
    });
    let file = context.master.as_ref().map_or(&[][..], ContainerLaunchContext::tokens);
    let tokens = JobTokens::among(file, more.cancel_tokens(), has_keytab)?;
    let master = (!context.unmanaged()).then(|| Master::of(context.master.unwrap_or_default()));
    Ok(Application {
        submission,
        master: master.transpose()?,
        acl: acl(&more).unless_private(user)?,
        tokens,
        shuffle,
    })
}

/// That of its executors, or else of its master.
fn image(
    context: &ApplicationSubmissionContext,
    settings: Option<&Settings>,
) -> Result<Option<Image>, Refused> {
    let masters =
        context.master.iter().filter(|_| !context.unmanaged()).flat_map(|it| &it.environment);
    let master = Image::of_yarn(masters.map(|entry| (entry.key(), entry.value()))).map_err(bad)?;
    let all = settings.into_iter().flat_map(Settings::iter);
    let executors =
        all.filter_map(|(key, value)| Some((key.strip_prefix("spark.executorEnv.")?, value)));
    Ok(Image::of_yarn(executors).map_err(bad)?.or(master))
}

/// The jobs in tags such as `after=7` and `after=7+8`. A comma would begin another tag.
fn steps(site: &Site, tags: &[String], name: &str) -> Result<Vec<JobId>, Refused> {
    let values = tags.iter().filter_map(|tag| tag.split_once(['=', ':']));
    let values = values.filter(|(found, _)| found.trim().eq_ignore_ascii_case(name));
    let names = values.flat_map(|(_, value)| value.split(['+', ':']));
    let steps = names
        .map(|it| site.parse_job(it.trim()).map_err(|it| bad(it.message)))
        .collect::<Result<Vec<_>, _>>()?;
    match tags.iter().find(|tag| !steps.is_empty() && site.parse_job(tag.trim()).is_ok()) {
        Some(stray) => Err(Refused::new(
            "bad-job",
            format!("a comma begins a new tag, so `{stray}` is not waited for; write {name}=7+8"),
        )),
        None => Ok(steps),
    }
}

fn webhook(master: &ContainerLaunchContext) -> Result<Option<Box<Hook>>, Refused> {
    let variable =
        |name| master.environment.iter().find(|it| it.key() == name).map(|it| it.value().trim());
    let only_failures = match variable(WEBHOOK_ON_VARIABLE) {
        None | Some("end") => false,
        Some("failure") => true,
        Some(_) => return Err(bad(format!("{WEBHOOK_ON_VARIABLE} is `end` or `failure`"))),
    };
    Ok(variable(WEBHOOK_VARIABLE).map(|url| Hook { url: url.into(), only_failures }.into()))
}

fn shuffle_capability(settings: &Settings) -> Option<&'static str> {
    let is_on = |key| settings.get(key).is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
    is_on("spark.shuffle.service.enabled").then(|| match is_on("spark.authenticate") {
        true => capability::SPARK_SHUFFLE,
        false => capability::OPEN_SPARK_SHUFFLE,
    })
}

impl Application {
    /// Refuses a job that would wait for ever for a node with the shuffle service.
    pub fn check_nodes(&self, cluster: &Cluster) -> Result<(), Refused> {
        let any_has = |capability| cluster.nodes().any(|(_, node)| node.has(capability));
        if self.shuffle.is_none_or(any_has) || cluster.nodes().next().is_none() {
            return Ok(());
        }
        Err(bad(match any_has(capability::SPARK_SHUFFLE) {
            true => {
                "the nodes serve Spark's external shuffle only to jobs with a secret; set \
                     spark.authenticate=true, or start their agents with --open-spark-shuffle"
            }
            false => {
                "the nodes have no external shuffle service for Spark; upgrade their agents, or set \
                      spark.shuffle.service.enabled=false"
            }
        }))
    }
}

fn tag_attempts(
    submission: &mut Submission,
    more: &more::ApplicationSubmissionContext,
) -> Result<(), Refused> {
    if let Ok(window @ 1..) = u64::try_from(more.attempt_window_ms()) {
        submission.set_span(Submission::ATTEMPT_WINDOW_TAG, Span(window));
    }
    if more.keep_containers() {
        submission.set_tag(Submission::KEEP_WORKERS_TAG, "");
    }
    match more.timeouts.last().map(|timeout| u64::try_from(timeout.seconds())) {
        Some(Ok(seconds @ 1..)) => {
            submission.set_span(Submission::LIFETIME_TAG, Span::seconds(seconds))
        }
        Some(_) => return Err(bad("an application's time-out must be above zero")),
        None => {}
    }
    Ok(())
}

fn acl(more: &more::ApplicationSubmissionContext) -> Acl {
    let list = |access| {
        let mut lists = more.master.iter().flat_map(|master| &master.acls);
        lists.find(|it| it.access() == access).map(|it| it.list().into()).unwrap_or_default()
    };
    Acl {
        view: list(more::ApplicationAccessType::AppaccessViewApp),
        modify: list(more::ApplicationAccessType::AppaccessModifyApp),
    }
}

/// What `creel env` has Spark say of where a job came from, and whether its driver stayed there.
fn origin_tags(
    master: &ContainerLaunchContext,
    is_unmanaged: bool,
) -> impl Iterator<Item = String> {
    let variable =
        |name| master.environment.iter().find(|it| it.key() == name).map(|it| it.value());
    let launcher =
        variable(LAUNCHER_VARIABLE).map(|job| format!("{}={job}", Submission::LAUNCHER_TAG));
    let is_launcher = master.command.iter().any(|word| word.ends_with(".yarn.ExecutorLauncher"));
    let driver = match variable(WATCHER_VARIABLE) {
        Some(watcher) if is_unmanaged || is_launcher => {
            Some(format!("{}={watcher}", Submission::DRIVER_TAG))
        }
        _ => (is_launcher && !is_unmanaged).then(|| Submission::DRIVER_TAG.into()),
    };
    launcher.into_iter().chain(driver)
}

/// Tags that are not ours are other people's labels, and stay as they are.
fn apply_tag(submission: &mut Submission, tag: &str) -> Result<(), Refused> {
    match tag.split_once(['=', ':']).map_or((tag, None), |(name, value)| (name, Some(value))) {
        ("preemptible", None) => submission.preemptible = true,
        ("spread", None) => submission.spread = true,
        ("no-growth", None) => submission.growth = false,
        ("end-stalls", None) => submission.end_stalls = true,
        ("time-limit", limit) => {
            let limit = limit
                .unwrap_or_default()
                .parse()
                .map_err(|error| bad(format!("in the tag time-limit, {error}")))?;
            submission.time_limit = Some(limit);
        }
        ("gang", size) => {
            let Work::Yarn { workers: Some(workers), .. } = &mut submission.work else {
                return Err(bad(
                    "the tag gang needs the executors' size, but no Spark settings were staged where the manager can read them",
                ));
            };
            if let Some(size) = size {
                let unclear =
                    || bad(format!("in the tag gang, `{size}` is not a number of executors"));
                workers.count = size.parse().ok().filter(|&count| count > 0).ok_or_else(unclear)?;
            }
            submission.gang = true;
        }
        _ => {}
    }
    Ok(())
}

/// Only a hint, so a job whose settings cannot be read goes on without.
async fn spark_settings(master: Option<&ContainerLaunchContext>, user: &str) -> Option<Settings> {
    let staged = master?.local_resources.iter().find(|entry| entry.key() == SPARK_CONF)?;
    let url = staged.value.as_ref()?.url.as_ref()?;
    // Opening a pipe or a device could block for ever.
    if url.scheme() == "file" && !tokio::fs::metadata(url.file()).await.ok()?.is_file() {
        return None;
    }
    let environment = master?
        .environment
        .iter()
        .map(|entry| (entry.key().into(), entry.value().into()))
        .collect();
    let address = Address {
        scheme: url.scheme().into(),
        authority: url.authority(),
        path: url.file().into(),
    };
    let reader = JobIdentity::new(Identity { user, environment: &environment }, master?.tokens());
    let bytes = JobPlace::open(&address, &reader).ok()?.read(LARGEST_SETTINGS).await.ok()?;
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).ok()?;
    let mut text = Vec::new();
    archive
        .by_name(&format!("{SPARK_CONF}.properties"))
        .ok()?
        .take(LARGEST_SETTINGS)
        .read_to_end(&mut text)
        .ok()?;
    Settings::parse(&text).ok()
}

/// Refuses settings with which no task could ever run.
fn executors(settings: &Settings) -> Result<Workers, Refused> {
    if let Some(fatal) = check_settings(settings).first() {
        return Err(bad(format!("{} Try: {}", fatal.message, fatal.fix)));
    }
    let demand = Demand::of(settings).map_err(|error| bad(error.to_string()))?;
    let count = demand.initial_executors.try_into().unwrap_or(u32::MAX);
    Ok(Workers { count, resources: demand.executor.container(), fixed: demand.dynamic.is_none() })
}

impl Master {
    fn of(context: ContainerLaunchContext) -> Result<Self, Refused> {
        if context.command.is_empty() {
            return Err(bad("the submission gives no command for its master"));
        }
        let credentials =
            Credentials::from_file(context.tokens()).map_err(|error| bad(error.to_string()))?;
        // A job that submits one passes on its own master's token too.
        Ok(Self { context, credentials: credentials.without_kind(AmrmTokenIdentifier::KIND) })
    }

    /// Clients copy their tokens for the manager into the context. A personal one is not ours to
    /// store or pass on, and a lent one may end before the job does, so the job gets its own.
    pub fn into_program(mut self, user: &str, own_token: impl FnOnce() -> Token) -> Program {
        let is_users = |token: &&mut Token| {
            YarnDelegationTokenIdentifier::of(token).is_some_and(|it| {
                it.is_personal() || (it.owner() == user && Delegations::would_know(&it))
            })
        };
        let own = LazyCell::new(own_token);
        let tokens = self.credentials.tokens.iter_mut().filter_map(|entry| entry.token.as_mut());
        for token in tokens.filter(is_users) {
            *token = Token { service: token.service.clone(), ..own.clone() };
        }
        self.context.tokens = Some(self.credentials.to_file());
        Program::Yarn(self.context.encode_to_vec())
    }
}
