//! Settings that say one thing while the run shows another.

use creel_types::{Finding, Mebibytes, Severity};

use super::fix;
use crate::case::Case;
use crate::lint::spark_version;

const CODE: &str = "setting-contradicted";

/// Settings whose values are sizes and counts, and so safe to print.
const SIZING: &[&str] = &[
    "spark.executor.memory",
    "spark.driver.memory",
    "spark.executor.cores",
    "spark.executor.instances",
    "spark.cores.max",
    "spark.task.cpus",
];

pub fn check(case: &Case) -> Vec<Finding> {
    [real_heap, real_cores, unused_storage, overridden]
        .iter()
        .filter_map(|check| check(case))
        .collect()
}

fn real_heap(case: &Case) -> Option<Finding> {
    let stated = case.run.settings.memory("spark.executor.memory").ok()??;
    let is_executors =
        |file: &str, heap| !file.contains("driver") && Some(heap) != case.heap("driver");
    let logged = case.gc_logs.iter().find_map(|log| {
        let heap = log.max_heap.filter(|&heap| is_executors(&log.file, heap))?;
        Some((heap, format!("{}: the JVM's limit is {heap}", log.file)))
    });
    let (real, evidence) = logged.or_else(|| heap_behind_storage(case))?;
    // A JVM reports up to a ninth less than its -Xmx.
    if real * 5 > stated * 4 {
        return None;
    }
    let message = format!(
        "spark.executor.memory says {stated}, but the heap that ran tasks was about {real}."
    );
    let remedy = match case.is_local() {
        true => fix(&[("spark.driver.memory", stated.as_setting())], "In local mode tasks run in the driver."),
        false => "Look for an -Xmx in Java options or spark-env.sh, or a setting made after the executors had started.".into(),
    };
    Some(Finding::new(CODE, Severity::Warning, message, remedy).with_evidence([evidence]))
}

/// Spark sizes an executor's storage from its real heap, by a formula that changed in 1.6.
fn heap_behind_storage(case: &Case) -> Option<(Mebibytes, String)> {
    let (storage, place) = case.run.storage_memory.as_ref()?;
    let settings = &case.run.settings;
    let fraction = |key, default| {
        settings.number(key).ok().flatten().filter(|&share| share > 0.0).unwrap_or(default)
    };
    let version = spark_version(case).unwrap_or((1, 0));
    let heap = match version < (1, 6) || settings.get("spark.memory.useLegacyMode") == Some("true")
    {
        true => {
            storage.0 as f64
                / fraction("spark.storage.memoryFraction", 0.6)
                / fraction("spark.storage.safetyFraction", 0.9)
        }
        false => storage.0 as f64 / fraction("spark.memory.fraction", 0.6) + 300.0,
    };
    // Spark 1.6 announced only a part of it.
    (version != (1, 6) && storage.0 > 0).then(|| {
        (Mebibytes(heap as u64), format!("{place}: an executor announced {storage} for storage"))
    })
}

fn real_cores(case: &Case) -> Option<Finding> {
    let (stated, executors) = (case.count("spark.executor.cores")?, &case.run.executors);
    (executors.at_most.count() > 0 && !executors.at_most.0.contains_key(&stated)).then(|| {
        let message = format!(
            "spark.executor.cores says {stated}, but the executors had {}.",
            executors.at_most
        );
        let remedy = "Set it on the command line: the platform or a resource profile overrode it.";
        Finding::new(CODE, Severity::Info, message, remedy)
            .with_evidence([format!("{}: executors added", executors.at_most_place)])
    })
}

fn unused_storage(case: &Case) -> Option<Finding> {
    let key = "spark.storage.memoryFraction";
    let share = case.run.settings.number(key).ok()?.filter(|&share| share > 0.6)?;
    (case.has_events && !case.run.caches && !case.run.stages.is_empty()).then(|| {
        let message = format!("{key}={share} is meant to keep that share of the heap for cached data, but nothing was cached.");
        Finding::new(CODE, Severity::Info, message, format!("Remove {key}, or cache() the data that the job reads again."))
    })
}

fn overridden(case: &Case) -> Option<Finding> {
    let differing = SIZING.iter().filter_map(|&key| {
        let (asked, ran) = (&case.asked, &case.run.settings);
        let differs = asked.memory(key).ok()?? != ran.memory(key).ok()??;
        differs.then_some(format!(
            "{key} is {} in the settings given, but the job ran with {}",
            asked.get(key)?,
            ran.get(key)?
        ))
    });
    let evidence: Vec<String> = differing.collect();
    let remedy = "Change it where it wins: the job's code overrides the command line, which overrides spark-defaults.conf.";
    Some(
        Finding::new(CODE, Severity::Info, format!("{}.", evidence.first()?), remedy)
            .with_evidence(&evidence[1..]),
    )
}
