//! The first real error, and the ones that only followed from a cause.

use std::collections::BTreeSet;

use creel_spark::{Standing, short_stack, user_frame};
use creel_types::{Finding, Severity, counted};

use super::fix;
use crate::case::Case;
use crate::pattern;
use crate::run::Fault;

/// A failure that is not in the user's code, or whose cause the inputs lack.
pub const JOB_FAILED: &str = "job-failed";

pub fn describe(fault: &Fault) -> Vec<String> {
    let times = if fault.count > 1 { format!(" ({} times)", fault.count) } else { String::new() };
    let mut lines = vec![format!("{}: {}{times}", fault.place, fault.trace.headline())];
    lines.extend(short_stack(&fault.trace.frames).into_iter().map(|frame| format!("  {frame}")));
    lines
}

/// What a reader would meet in the logs and might take for the cause.
pub fn consequences(case: &Case, cause: &Finding) -> Vec<String> {
    let run = &case.run;
    let is_told =
        |fault: &Fault| cause.evidence.iter().any(|line| line.contains(&fault.trace.headline()));
    let echoes = run.faults.iter().filter(|fault| {
        !fault.trace.class.is_empty() && fault.trace.exhausted().is_none() && !is_told(fault)
    });
    let echoes = echoes.filter(|fault| {
        fault.trace.standing == Standing::Consequence || (fault.is_final && !fault.on_executor)
    });
    let mut classes = BTreeSet::new();
    let echoes = echoes.filter(|fault| classes.insert(&fault.trace.class));
    let fetches = (run.fetch_failures > 0).then(|| {
        format!(
            "{}, as shuffle files went with their executors",
            counted(run.fetch_failures, "fetch failure")
        )
    });
    let brief = |fault: &Fault| {
        format!("{}: {}", fault.place, fault.trace.headline().chars().take(160).collect::<String>())
    };
    fetches
        .into_iter()
        .chain(echoes.take(3).map(brief))
        .map(|line| format!("followed from it: {line}"))
        .collect()
}

/// A bug in a task, which is no consequence of whatever else went wrong.
pub fn separate_error(case: &Case) -> Option<Finding> {
    let is_bug = |fault: &&Fault| {
        fault.on_executor
            && is_real(fault)
            && fault.trace.exhausted().is_none()
            && user_frame(&fault.trace.frames).is_some()
    };
    case.run.faults.iter().find(is_bug).map(|fault| {
        error_finding(fault, if fault.is_final { Severity::Critical } else { Severity::Warning })
    })
}

pub fn first_error(case: &Case) -> Option<Finding> {
    let run = &case.run;
    let real =
        run.faults.iter().filter(|fault| is_real(fault) && fault.trace.exhausted().is_none());
    let fault = real.min_by_key(|fault| (!fault.is_final, !fault.on_executor));
    let has_failed = run.jobs.failed > 0 || run.faults.iter().any(|fault| fault.is_final);
    let mut finding = match fault {
        Some(fault) if fault.is_final || (has_failed && run.jobs.last_failure.is_none()) => {
            error_finding(fault, Severity::Critical)
        }
        _ if has_failed => unexplained_failure(case),
        Some(fault) if run.jobs.succeeded > 0 && run.jobs.running() == 0 => {
            let message = format!("The job got over an error: {}", fault.trace.headline());
            let remedy = "Nothing, unless it recurs: each retry costs time, and four failures of one task end the job.";
            return Some(
                Finding::new("recovered-error", Severity::Info, message, remedy)
                    .with_evidence(describe(fault)),
            );
        }
        Some(fault) => error_finding(fault, Severity::Warning),
        // A healthy executor logs errors too, as it is stopped.
        None if run.jobs.succeeded == 0 && run.faults.iter().any(|fault| !fault.on_executor) => {
            Finding { severity: Severity::Warning, ..unexplained_failure(case) }
        }
        None => return None,
    };
    let consequences = consequences(case, &finding);
    finding.evidence.extend(consequences);
    Some(finding)
}

fn is_real(fault: &Fault) -> bool {
    fault.trace.standing <= Standing::FailedTask
}

fn error_finding(fault: &Fault, severity: Severity) -> Finding {
    let trace = &fault.trace;
    let headline = trace.headline();
    let who = if fault.on_executor { "A task" } else { "The driver" };
    let frame = user_frame(&trace.frames);
    let place = frame.map(|frame| format!(" in {frame}")).unwrap_or_default();
    let (code, remedy) = match known_remedy(&headline) {
        Some(known) => known,
        None if frame.is_none() && !trace.frames.is_empty() && trace.class.contains('.') => (
            JOB_FAILED,
            "The error arose outside the job's own code: check what its message names.".into(),
        ),
        None => (
            Finding::USER_CODE_ERROR,
            format!("Mend the code{place}, or the data it was given. No Spark setting will help."),
        ),
    };
    Finding::new(code, severity, format!("{who} failed{place}: {headline}"), remedy)
        .with_evidence(describe(fault))
}

fn unexplained_failure(case: &Case) -> Finding {
    let fault = case.run.faults.iter().min_by_key(|fault| fault.trace.standing);
    let last = case
        .run
        .jobs
        .last_failure
        .clone()
        .or(fault.map(|fault| (fault.trace.headline(), fault.place.clone())));
    let text = last.as_ref().map_or("no error is logged", |(text, _)| text);
    let (code, remedy) = known_remedy(text).unwrap_or((
        JOB_FAILED,
        "These inputs show no first cause. Add the executors' logs, above all that of the first executor to be lost.".into(),
    ));
    let evidence = last.as_ref().map(|(text, place)| format!("{place}: {text}"));
    Finding::new(code, Severity::Critical, format!("The job failed: {text}"), remedy)
        .with_evidence(evidence)
}

fn known_remedy(error: &str) -> Option<(&'static str, String)> {
    let java_option = |option: String| {
        let flags = ["spark.driver.extraJavaOptions", "spark.executor.extraJavaOptions"]
            .map(|key| (key, option.clone()));
        (Finding::USER_CODE_ERROR, fix(&flags, "Keep any Java options that the job already has."))
    };
    if let Some(found) = pattern!(r"(jdk[./]incubator[./][a-z]+)").captures(error) {
        return Some(java_option(format!("--add-modules={}", found[1].replace('/', "."))));
    }
    if let Some(found) =
        pattern!(r#"([a-z.]+) is not open to unnamed module|does not "opens ([a-z.]+)""#)
            .captures(error)
    {
        return Some(java_option(format!(
            "--add-opens=java.base/{}=ALL-UNNAMED",
            found.extract::<1>().1[0]
        )));
    }
    const REMEDIES: &[(&str, &str, &str)] = &[
        (
            "spark.driver.maxResultSize",
            "driver-at-risk",
            "Write the result to storage, or raise spark.driver.maxResultSize and the driver's heap together.",
        ),
        (
            "No space left on device",
            JOB_FAILED,
            "Free or enlarge the disks under spark.local.dir, or spread the job over more nodes.",
        ),
        (
            "Kryo serialization failed: Buffer overflow",
            JOB_FAILED,
            "--conf spark.kryoserializer.buffer.max=1g",
        ),
        (
            "NotSerializableException",
            Finding::USER_CODE_ERROR,
            "Make that object inside the task, or make it serializable.",
        ),
        (
            "ClassNotFoundException",
            Finding::USER_CODE_ERROR,
            "Ship the class with --jars or --packages, and check --class.",
        ),
        (
            "NoClassDefFoundError",
            Finding::USER_CODE_ERROR,
            "Ship the class with --jars or --packages.",
        ),
        (
            "NoSuchMethodError",
            Finding::USER_CODE_ERROR,
            "Build against the cluster's versions of Spark, Scala and that library.",
        ),
        (
            "ModuleNotFoundError",
            Finding::USER_CODE_ERROR,
            "Install the module on every node, or ship it with --py-files or --archives.",
        ),
    ];
    REMEDIES
        .iter()
        .find(|(sign, ..)| error.contains(sign))
        .map(|&(_, code, remedy)| (code, remedy.into()))
}
