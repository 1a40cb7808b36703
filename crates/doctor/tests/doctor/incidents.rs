//! Logs written from the figures of four public reports of jobs that went wrong.

use creel_types::Severity;
use serde_json::json;

use crate::story::{Story, assert_says, codes, diagnose};

#[test]
fn one_job_takes_the_memory_with_a_quarter_of_the_cores_and_another_starves() {
    let settings = "master=spark://master:7077 cores.max=6 executor.memory=6g";
    let holder = Story::new("1.2.0", settings)
        .executor(1.0, 0, 3)
        .executor(1.0, 1, 3)
        .executor_lost(600.0, 0, "remote Akka client disassociated")
        .executor(601.0, 2, 1)
        .executor(601.0, 3, 1)
        .executor(602.0, 4, 1);
    let waiter = Story::new("1.2.0", settings).stage(2.0, 6).ends(900.0);

    let first = &holder.diagnose().findings[0];
    assert_eq!(first.code, "fragmented-executors");
    assert_says(first, &["held 24 GB where 12 GB would do", "--conf spark.executor.cores=3"]);
    let both = diagnose(&[("holder/events", &holder.text), ("waiter/events", &waiter.text)]);
    assert_eq!(codes(&both.findings)[..2], ["starved", "fragmented-executors"]);
    assert_says(&both.findings[0], &["waiter/events", "waited 14m 58s"]);
}

#[test]
fn xgboost_s_error_is_found_among_the_rpc_errors_of_the_shutdown() {
    let echo = "17/05/02 10:10:01 ERROR TransportRequestHandler: Error while invoking RpcHandler#receive()\n\
        org.apache.spark.rpc.RpcEnvStoppedException: RpcEnv already stopped.\n\
        \tat org.apache.spark.rpc.netty.Dispatcher.postMessage(Dispatcher.scala:152)\n"
        .repeat(20);
    let log = format!(
        "17/05/02 10:10:00 INFO YarnClusterSchedulerBackend: Disabling executor 633.\n{echo}\
         17/05/02 10:10:02 ERROR ApplicationMaster: User class threw exception: ml.dmlc.xgboost4j.java.XGBoostError: XGBoostModel training failed\n\
         ml.dmlc.xgboost4j.java.XGBoostError: XGBoostModel training failed\n\
         \tat ml.dmlc.xgboost4j.scala.spark.XGBoost$.postTrackerReturnProcessing(XGBoost.scala:322)\n\
         17/05/02 10:10:02 INFO ApplicationMaster: Final app status: FAILED, exitCode: 15\n\
         17/05/02 10:10:03 INFO YarnClusterSchedulerBackend: Disabling executor 4632.\n{echo}"
    );
    let report = diagnose(&[("driver.log", &log)]);
    assert_eq!(codes(&report.findings), ["gang-cannot-start", "executor-churn"]);
    assert_says(
        &report.findings[0],
        &[
            "XGBoostModel training failed",
            "followed from it",
            "RpcEnv already stopped",
            "num_workers",
        ],
    );
    assert_says(&report.findings[1], &["4632"]);
}

#[test]
fn a_combiner_that_fills_the_heap_is_named_and_not_the_fetch_failure_that_ends_the_job() {
    let settings = "executor.memory=21g executor.cores=3 default.parallelism=20000 driver.memory=80g driver.maxResultSize=0";
    let report = Story::new("1.6.1", settings)
        .executor(1.0, 1, 3)
        .stage(2.0, 20_000)
        .task_throws(
            300.0,
            "java.lang.OutOfMemoryError: GC overhead limit exceeded\n\
             \tat org.apache.sysml.runtime.matrix.data.FrameBlock.ensureAllocatedColumns(FrameBlock.java:281)\n\
             \tat org.apache.spark.util.collection.ExternalSorter.insertAll(ExternalSorter.scala:192)",
        )
        .executor_lost(301.0, 1, "Command exited with code 52")
        .fails(900.0, "Job aborted due to stage failure: org.apache.spark.shuffle.MetadataFetchFailedException: Missing an output")
        .diagnose();
    assert_eq!(codes(&report.findings), ["out-of-memory", "driver-at-risk"]);
    assert_says(
        &report.findings[0],
        &[
            "21 GB heap",
            "FrameBlock.java:281",
            "--conf spark.executor.memory=42g",
            "followed from it",
        ],
    );
}

fn five_tasks_of_twenty_hang() -> Story {
    let settings = "executor.memory=14G storage.memoryFraction=0.8 default.parallelism=1";
    let storage = (10.0 * 0.8 * 0.9 * f64::from(1 << 30)) as u64;
    Story::new("1.0.1", settings)
        .event(
            "BlockManagerAdded",
            json!({"Block Manager ID": {"Executor ID": "1"}, "Maximum Memory": storage}),
        )
        .stage(1.0, 20)
        .open_tasks(5, 2.0)
        .tasks(
            15,
            2.0,
            15.5,
            json!({"Executor Run Time": 4500, "JVM GC Time": 1500, "Result Size": 4_912_000}),
        )
}

#[test]
fn five_tasks_that_run_for_an_hour_are_a_stall_and_not_thrash() {
    let young = |second: u32| {
        format!(
            "{second}.0: [GC [PSYoungGen: 3000000K->100000K(3400000K)] 7300000K->4430000K(10400000K), 1.5 secs]\n"
        )
    };
    let gc_log: String = (1..9).map(|count| young(count * 2)).collect();
    let report = diagnose(&[
        ("events", &five_tasks_of_twenty_hang().ends(3962.0).text),
        ("gc.log", &gc_log),
    ]);
    assert_eq!(
        codes(&report.findings),
        [
            "stall",
            "scheduler-delay",
            "setting-contradicted",
            "too-few-partitions",
            "large-results",
            "setting-contradicted"
        ]
    );
    assert_says(&report.findings[0], &["5 tasks", "1h 6m", "jstack", "not memory"]);
    assert_says(&report.findings[2], &["says 14 GB", "about 10 GB"]);
    assert_says(&report.findings[5], &["nothing was cached"]);
}

#[test]
fn the_same_log_cut_off_early_cannot_tell() {
    assert_eq!(five_tasks_of_twenty_hang().diagnose().findings[0].code, "cannot-tell");
}

#[test]
fn a_null_pointer_in_the_user_s_function_is_blamed_on_no_setting() {
    let trace = "java.lang.NullPointerException\n\tat Pairs.call(Pairs.java:31)\n\tat org.apache.spark.scheduler.Task.run(Task.scala:51)";
    let story = Story::new("1.0.1", "").stage(1.0, 20).task_throws(2.0, trace);
    let first =
        &story.fails(3.0, &format!("Job aborted: Lost task 0.3: {trace}")).diagnose().findings[0];
    assert_eq!((first.code.as_str(), first.severity), ("user-code-error", Severity::Critical));
    assert_says(first, &["Pairs.java:31", "No Spark setting will help"]);
}
