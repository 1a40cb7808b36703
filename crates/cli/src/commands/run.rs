//! `creel run`.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result};
use creel_api::image::Image;
use creel_api::{Client, Job, JobOptions, LogFilter, NewJob, SizedJob, Submission};
use creel_types::{Finding, JobState, Mebibytes, Millicores, Resources, Severity, Span};

use crate::daemon::StopSignals;
use crate::flow::Flow;
use crate::locate::Target;
use crate::output::{Format, note};
use crate::shipping::Shipping;
use crate::streams::{Layout, Printer, patiently};

#[derive(clap::Args)]
#[command(
    after_help = "Each copy runs in this folder with this environment, and finds its place in CREEL_INDEX (from 0) and CREEL_COUNT."
)]
pub struct Args {
    /// For each copy
    #[arg(long, default_value = "512m")]
    memory: Mebibytes,
    /// For each copy
    #[arg(long, default_value = "1")]
    cores: Millicores,
    /// For each copy
    #[arg(long, default_value_t = 0)]
    gpus: u64,
    /// Something else that each copy needs, such as licence=1
    #[arg(long = "resource", value_name = "NAME=COUNT", value_parser = named_count)]
    resources: Vec<(String, u64)>,
    /// How many copies to run
    #[arg(long, default_value_t = 1)]
    count: u32,
    /// Start all copies together or none; they find each other in CREEL_GANG_HOSTS
    #[arg(long)]
    gang: bool,
    #[arg(long)]
    queue: Option<String>,
    /// [default: the program's]
    #[arg(long)]
    name: Option<String>,
    /// Higher goes first in its queue
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// Stop a copy that runs longer, such as 10m. A job with a limit can start sooner
    #[arg(long, value_name = "TIME")]
    time_limit: Option<Span>,
    /// May borrow held room, and be stopped and run again to give it back
    #[arg(long)]
    preemptible: bool,
    /// Put the copies on different nodes where possible
    #[arg(long)]
    spread: bool,
    /// Run only on nodes with this label
    #[arg(long)]
    label: Option<String>,
    /// Hosts to prefer, such as those that store the input
    #[arg(long = "prefer-host", value_name = "HOST", value_delimiter = ',')]
    hosts: Vec<String>,
    /// Run a copy that fails again, up to this many times: after a pause that doubles, or with more memory if it ran out
    #[arg(long, default_value_t = 0)]
    retries: u32,
    /// Never give a retry more memory
    #[arg(long)]
    no_growth: bool,
    /// Reserve what each copy is predicted to use. One that uses more may be stopped, if its node
    /// runs short, and run again with all its --memory
    #[arg(long, conflicts_with = "no_right_size")]
    right_size: bool,
    /// Reserve all its --memory, whatever its queue says
    #[arg(long)]
    no_right_size: bool,
    /// End a copy that the watchdog finds stalled
    #[arg(long)]
    end_stalls: bool,
    /// How long its work may wait, as on a socket, before that is critical [default: the queue's, or 10m]
    #[arg(long, value_name = "TIME")]
    stall_after: Option<Span>,
    /// Run in an empty folder on the node, and pass on none of this environment
    #[arg(long)]
    scratch: bool,
    /// Run in this OCI image, as with --scratch: REGISTRY/NAME:TAG, or oci:FOLDER[:TAG] on the node
    #[arg(long, value_name = "REFERENCE")]
    image: Option<String>,
    /// Show this path of the node in the image; the operator must allow it
    #[arg(
        long = "mount",
        value_name = "SOURCE[:DESTINATION][:ro|rw]",
        value_delimiter = ',',
        requires = "image"
    )]
    mounts: Vec<String>,
    /// Set a variable, or with no value, pass on this shell's
    #[arg(long = "env", value_name = "NAME[=VALUE]", value_parser = variable)]
    variables: Vec<(String, String)>,
    #[command(flatten)]
    shipping: Shipping,
    #[command(flatten)]
    flow: Flow,
    /// Print the job's id and return
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
    /// The program and its arguments; no shell reads them
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

pub fn named_count(text: &str) -> Result<(String, u64), String> {
    let parts = text
        .split_once('=')
        .and_then(|(name, count)| Some((name.trim().to_string(), count.trim().parse().ok()?)));
    parts
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(|| "write a name and a whole number, such as licence=2".into())
}

fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some(("", _)) => Err("the variable's name is missing".into()),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => std::env::var(text).map(|value| (text.into(), value)).map_err(|it| it.to_string()),
    }
}

/// A layout's folder is named from here, as the job's other paths are.
fn image(reference: &str, mounts: Vec<String>) -> Result<Image> {
    let whole = match reference.trim().strip_prefix("oci:") {
        Some(place) => format!("oci:{}", std::path::absolute(place)?.display()),
        None => reference.into(),
    };
    Image::new(&whole, mounts).map_err(anyhow::Error::msg)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (target, format, detach) = (args.target.clone(), args.format, args.detach);
    let (shipping, flow) = (args.shipping.clone(), args.flow.clone());
    let mut options = JobOptions::default();
    options.stall_after_ms = args.stall_after;
    options.right_size = (args.right_size || args.no_right_size).then_some(args.right_size);
    let image = args.image.as_ref().map(|it| image(it, args.mounts.clone())).transpose()?;
    let mut wanted = describe(args)?;
    target.with_client(async |client| {
        wanted.files = shipping.stage().await?;
        wanted.directory.take_if(|_| !wanted.files.is_empty());
        let mut signals = StopSignals::catch()?;
        let SizedJob { job, sizing, notes, .. } = match flow.submission(&wanted, &options, image) {
            Some(submission) => submit(client, &submission).await?,
            None => client.submit_sized(&wanted, &options).await?,
        };
        if options.right_size == Some(true) && sizing.is_none() && notes.is_empty() {
            note("the manager is too old for --right-size, so the job is reserved in full");
        }
        notes.into_iter().for_each(note);
        warn_of_slips(client, &wanted).await;
        let has_warned = warn_of_input();
        if detach {
            return format.print(&job, |job| job.id.clone());
        }
        let status = attend(client, &job, format, &mut signals).await?;
        // What feeds the pipe may have been slower than the submission.
        let _ = has_warned || warn_of_input();
        Ok(status)
    })
}

async fn submit(client: &Client, submission: &Submission) -> Result<SizedJob> {
    let submitted = match client.submit_flow(submission).await {
        // With a key, it is safe to ask again when the answer was lost.
        Err(error) if submission.key.is_some() && error.is_passing() => {
            note(format!("{error}\nTrying again."));
            patiently(async || client.submit_flow(submission).await).await?
        }
        answer => answer?,
    };
    if submitted.repeated {
        note(format!("job {} has that key, so no other is started", submitted.job.job.id));
    }
    Ok(submitted.job)
}

/// Shows the job's output until it ends, and kills it if this command is stopped first.
pub async fn attend(
    client: &Client,
    job: &Job,
    format: Format,
    signals: &mut StopSignals,
) -> Result<ExitCode> {
    let gave_up = tokio::select! {
        followed = follow(client, job, format) => match followed {
            Ok(status) => return Ok(status),
            Err(error) => Err(error),
        },
        signal = signals.next() => Ok(ExitCode::from(128 + signal as u8)),
    };
    // Nobody is left to read its output.
    if client.kill(&job.application_id).await.is_ok() {
        tokio::select! {
            _ = client.wait(&job.application_id) => note(format!("killed job {}", job.id)),
            _ = signals.next() => {}
        }
    }
    gave_up
}

async fn warn_of_slips(client: &Client, job: &NewJob) {
    if job.resources.cpu == Millicores::ZERO {
        note(
            "--cores 0 reserves no processor, so the job gets next to none on a busy node; 0.1 asks for a small share",
        );
    }
    if let Some(label) = &job.label
        && let Ok(nodes) = client.nodes().await
        && !nodes.iter().any(|node| node.labels.contains(label))
    {
        let labels: BTreeSet<_> = nodes.into_iter().flat_map(|node| node.labels).collect();
        let present = Some(Vec::from_iter(labels).join(", ")).filter(|labels| !labels.is_empty());
        note(format!(
            "no node has the label `{label}`, so the job waits until one does; the nodes have {}",
            present.as_deref().unwrap_or("no labels")
        ));
    }
}

/// Whether there was input to warn of.
fn warn_of_input() -> bool {
    let waiting = rustix::io::ioctl_fionread(io::stdin()).unwrap_or(0);
    let is_dropped = waiting > 0 && !io::stdin().is_terminal();
    if is_dropped {
        note(
            "a job gets no standard input, so what was piped in is dropped; put it in a file, or use </dev/null",
        );
    }
    is_dropped
}

fn describe(args: Args) -> Result<NewJob> {
    let base = Resources::new(args.memory, args.cores).with_extra(Resources::GPU, args.gpus);
    let mut job = NewJob {
        command: args.command,
        name: args.name,
        queue: args.queue,
        resources: args
            .resources
            .iter()
            .fold(base, |sum, (name, count)| sum.with_extra(name, *count)),
        copies: args.count,
        gang: args.gang,
        priority: args.priority,
        time_limit_ms: args.time_limit,
        preemptible: args.preemptible,
        spread: args.spread,
        label: args.label,
        hosts: args.hosts,
        retries: args.retries,
        growth: !args.no_growth,
        end_stalls: args.end_stalls,
        ..NewJob::default()
    };
    if args.image.is_some() {
        job.environment.extend(variable("DOCKER_CONFIG"));
    } else if !args.scratch {
        let here =
            std::env::current_dir().ok().and_then(|path| path.into_os_string().into_string().ok());
        job.directory = Some(here.context(
            "this folder is gone or its name is not UTF-8; run from another, or use --scratch",
        )?);
        let text = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        // The job's environment is stored, and a token should not be.
        job.environment = text.filter(|(name, _)| name != "CREEL_TOKEN").collect();
    }
    job.environment.extend(args.variables);
    Ok(job)
}

async fn follow(client: &Client, job: &Job, format: Format) -> Result<ExitCode> {
    if format.json {
        let job = patiently(async || client.wait(&job.application_id).await).await?;
        format.print(&job, |_| String::new())?;
        return Ok(status_of(&job));
    }
    let layout = if job.copies == 1 { Layout::Raw } else { Layout::Lines };
    let filter = LogFilter { follow: true, ..LogFilter::default() };
    let (job, why) = Printer::new(layout)
        .print(client, &job.application_id, &filter)
        .await?
        .context("the job's output ended before the job")?;
    if job.state != JobState::Succeeded {
        note(format!("job {} {}: {}\n{}", job.id, job.state, why.message, why.remedy));
    } else if let Some(finding) =
        why.findings.iter().find(|finding| finding.severity == Severity::Warning)
    {
        note(format!("{} {}", finding.message, finding.fix));
    }
    why.findings
        .iter()
        .filter(|it| it.code == Finding::RIGHT_SIZED)
        .for_each(|it| note(&it.message));
    Ok(status_of(&job))
}

fn status_of(job: &Job) -> ExitCode {
    let own = job
        .exit_code
        .filter(|_| job.copies == 1)
        .and_then(|code| u8::try_from(code).ok())
        .filter(|&code| code != 0);
    ExitCode::from(if job.state == JobState::Succeeded { 0 } else { own.unwrap_or(1) })
}
