//! Java and Python errors in log text, and which of them is the real one.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use crate::frames::java_frame;
use crate::{Exhausted, short_stack, user_frame};

const MOST_FRAMES: usize = 128;
const LONGEST_MESSAGE: usize = 500;

/// What Spark says when something else has already gone wrong.
const CONSEQUENCES: &[&str] = &[
    "RpcEnv already stopped",
    "RpcEnvStoppedException",
    "FetchFailedException",
    "InterruptedException",
    "ClosedChannelException",
    "ClosedByInterruptException",
    "RejectedExecutionException",
    "TaskKilledException",
    "RpcEndpointNotFoundException",
    "BarrierTaskContext",
    "Connection reset",
    "Broken pipe",
    "Connection from",
    "Failed to connect to",
    "Could not find CoarseGrainedScheduler",
    "SparkContext was shut down",
    "stopped SparkContext",
    "has already stopped",
    "LiveListenerBus is stopped",
    "Filesystem closed",
    "Shutdown in progress",
    "RECEIVED SIGNAL",
    "Driver commanded a shutdown",
    "Lost executor",
    "ExecutorLostFailure",
    "aborting job",
    "Py4JNetworkError",
];

/// A thrown class, with its package, and what follows it.
static THROWN: LazyLock<Regex> = LazyLock::new(|| {
    let class =
        r"(?:[a-z][a-zA-Z0-9_]*\.)+[A-Z][a-zA-Z0-9_$]*(?:Exception|Error|Throwable|Failed|OOM)";
    Regex::new(&format!(
        r"({class})(?:: ?|$| thrown| \()|^\s*([A-Z][a-zA-Z]+(?:Exception|Error)) -- "
    ))
    .expect("a valid pattern")
});
/// The level of a log line, which stands near its start.
static LEVEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:[\[0-9].{0,60}?[ \[])?(TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL)[ \]:]")
        .expect("a valid pattern")
});

/// How likely an error is to be the reason a job failed, most likely first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Uncaught, or logged as an error.
    #[default]
    Fatal,
    /// It failed a task, which Spark may retry.
    FailedTask,
    /// An error line with no exception.
    Reported,
    /// The echo of an earlier failure, or of a shutdown.
    Consequence,
    /// Logged as a warning or less by code that went on.
    Handled,
}

/// One error, reduced to its innermost cause.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Trace {
    /// Empty for an error line with no exception.
    pub class: String,
    pub message: String,
    /// Innermost first, for Python too.
    pub frames: Vec<String>,
    /// The log line that introduced it, such as `ERROR Executor: Exception in task 0.0 …`.
    pub context: String,
    /// Where it starts, from 1.
    pub line: usize,
    pub standing: Standing,
}

impl Trace {
    /// The user's frame, or failing that the innermost.
    pub fn culprit(&self) -> Option<&str> {
        user_frame(&self.frames).or(self.frames.first().map(String::as_str))
    }

    pub fn exhausted(&self) -> Option<Exhausted> {
        Exhausted::of(&self.class, &self.message)
    }

    /// `class: message`, on one line.
    pub fn headline(&self) -> String {
        let colon = if self.class.is_empty() || self.message.is_empty() { "" } else { ": " };
        format!("{}{colon}{}", self.class, self.message)
    }

    fn describe(&mut self, class: &str, message: &str) {
        self.class = class.into();
        self.message = message.trim().chars().take(LONGEST_MESSAGE).collect();
    }
}

/// The headline and a short stack, on several lines.
impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        short_stack(&self.frames).iter().try_for_each(|frame| write!(f, "\n  {frame}"))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Message,
    JavaFrames,
    PythonFrames,
    /// Frames that are not the cause's: the JVM's under a Python error, or a suppressed error's.
    OtherFrames,
}

/// Gathers errors from lines given one at a time.
#[derive(Debug, Default)]
pub struct TraceScanner {
    open: Option<Trace>,
    part: Part,
    /// The latest log line and its standing, while an exception could still belong to it.
    context: Option<(String, Standing)>,
    line: usize,
}

impl TraceScanner {
    /// Returns the error that this line ends, if any.
    pub fn push(&mut self, line: &str) -> Option<Trace> {
        self.line += 1;
        let line = line.trim_end();
        if line.is_empty() || self.continues(line) {
            return None;
        }
        let level = LEVEL.captures(line).map(|found| found.extract::<1>().1[0]);
        let is_python = line.ends_with("Traceback (most recent call last):");
        let is_uncaught = line.starts_with("Exception in thread") || line.starts_with("Traceback");
        // Py4J puts a colon before the Java error that it passes on.
        let is_cause = line.starts_with("Caused by: ") || line.starts_with(": ");
        let wraps = self.part == Part::Message
            && !is_uncaught
            && self.open.as_ref().is_some_and(|open| open.exhausted().is_none());
        let ended = if level.is_none() && (is_cause || wraps) { None } else { self.close() };

        if let Some(level) = level {
            self.context =
                Some((line.chars().take(LONGEST_MESSAGE).collect(), standing(level, line)));
        } else if is_uncaught {
            self.context = Some((line.chars().take(LONGEST_MESSAGE).collect(), Standing::Fatal));
        }
        if is_python {
            self.begin(Part::PythonFrames).frames.clear();
        } else if let Some((class, message)) = thrown(line) {
            self.begin(Part::Message).describe(class, message);
        } else if matches!(level, Some("ERROR" | "FATAL")) || is_launch_error(line) {
            let message =
                level.and_then(|level| line.split_once(level)).map_or(line, |(_, rest)| rest);
            self.begin(Part::Message).describe("", message);
        } else if level.is_none() {
            self.context = None;
        }
        ended
    }

    pub fn finish(mut self) -> Option<Trace> {
        self.close()
    }

    /// Takes a line that belongs to the stack being read.
    fn continues(&mut self, line: &str) -> bool {
        let Some(trace) = &mut self.open else { return false };
        let indented = line.starts_with([' ', '\t']);
        if self.part == Part::PythonFrames {
            if !indented {
                let (class, message) = line.split_once(':').unwrap_or((line, ""));
                trace.describe(&class.chars().take(LONGEST_MESSAGE).collect::<String>(), message);
                trace.frames.reverse();
                self.part = Part::OtherFrames;
            } else if let Some(frame) = line.trim_start().strip_prefix("File ") {
                trace.frames.drain(..trace.frames.len().saturating_sub(MOST_FRAMES));
                trace.frames.push(frame.replace('"', ""));
            }
            return true;
        }
        let Some(frame) = java_frame(line) else {
            // A missing class's cause repeats its name, with only the class loader's frames.
            let adds_nothing = trace.class.ends_with("NoClassDefFoundError")
                && line.starts_with("Caused by: java.lang.ClassNotFound");
            if adds_nothing || line.trim_start().starts_with("Suppressed: ") {
                self.part = Part::OtherFrames;
                return true;
            }
            return indented && self.part != Part::Message;
        };
        if self.part == Part::Message {
            trace.frames.clear();
            self.part = Part::JavaFrames;
        }
        if self.part == Part::JavaFrames && trace.frames.len() < MOST_FRAMES {
            trace.frames.push(frame);
        }
        true
    }

    fn begin(&mut self, part: Part) -> &mut Trace {
        self.part = part;
        self.open.get_or_insert_with(|| {
            let (context, standing) = self.context.take().unwrap_or_default();
            Trace { context, standing, line: self.line, ..Trace::default() }
        })
    }

    fn close(&mut self) -> Option<Trace> {
        let mut trace = self.open.take()?;
        let headline = trace.headline();
        if trace.exhausted().is_some() {
            trace.standing = trace.standing.min(Standing::FailedTask);
        } else if CONSEQUENCES.iter().any(|echo| headline.contains(echo))
            || trace.frames.iter().any(|frame| frame.contains("SparkContext.stop("))
        {
            trace.standing = trace.standing.max(Standing::Consequence);
        } else if trace.class.is_empty() {
            trace.standing = Standing::Reported;
        }
        (!headline.is_empty()).then_some(trace)
    }
}

fn standing(level: &str, line: &str) -> Standing {
    match level {
        _ if line.contains("Lost task ") || line.contains("Exception in task ") => {
            Standing::FailedTask
        }
        "ERROR" | "FATAL" => Standing::Fatal,
        _ => Standing::Handled,
    }
}

/// The last class named on a line, since each wrapper quotes the error it wraps.
fn thrown(line: &str) -> Option<(&str, &str)> {
    let found = THROWN.captures_iter(line).last()?;
    let (whole, class) = (found.get(0)?, found.get(1).or(found.get(2))?);
    let has_message = !whole.as_str().ends_with(['n', '(']);
    Some((class.as_str(), if has_message { &line[whole.end()..] } else { "" }))
}

fn is_launch_error(line: &str) -> bool {
    [
        "Error: ",
        "Error occurred during initialization",
        "Unrecognized VM option",
        "Invalid maximum heap size",
    ]
    .iter()
    .any(|start| line.starts_with(start))
}

/// Every error in a log, in order.
pub fn traces(log: &str) -> Vec<Trace> {
    let mut scanner = TraceScanner::default();
    let mut found: Vec<Trace> = log.lines().filter_map(|line| scanner.push(line)).collect();
    found.extend(scanner.finish());
    found
}

/// The error most likely to be why a process failed: the earliest of the best standing.
pub fn first_error(log: &str) -> Option<Trace> {
    traces(log)
        .into_iter()
        .filter(|trace| trace.standing != Standing::Handled)
        .min_by_key(|trace| trace.standing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_real_error_is_found_among_its_echoes() {
        let log = "\
24/01/02 10:00:00 WARN Shell: Did not find a helper
java.io.FileNotFoundException: helper
\tat org.apache.hadoop.util.Shell.check(Shell.java:1)
24/01/02 10:00:01 ERROR TransportRequestHandler: Error while invoking RpcHandler#receive()
org.apache.spark.rpc.RpcEnvStoppedException: RpcEnv already stopped.
\tat org.apache.spark.rpc.netty.Dispatcher.postMessage(Dispatcher.scala:158)
24/01/02 10:00:02 ERROR ApplicationMaster: User class threw exception: 
org.apache.spark.SparkException: Exception thrown in awaitResult
\tat org.apache.spark.util.ThreadUtils$.awaitResult(ThreadUtils.scala:1)
Caused by: ml.dmlc.xgboost4j.java.XGBoostError: XGBoostModel training failed
\tat ml.dmlc.xgboost4j.scala.spark.XGBoost$.train(XGBoost.scala:364)
\t... 3 more
24/01/02 10:00:03 INFO ApplicationMaster: Final app status: FAILED, exitCode: 15";
        let error = first_error(log).unwrap();
        assert_eq!(error.line, 7);
        assert_eq!(
            error.to_string(),
            "ml.dmlc.xgboost4j.java.XGBoostError: XGBoostModel training failed\n  \
             at ml.dmlc.xgboost4j.scala.spark.XGBoost$.train(XGBoost.scala:364)"
        );
    }

    #[test]
    fn a_python_error_is_dug_out_of_its_java_wrappers() {
        let log = r#"Traceback (most recent call last):
  File "/jobs/job.py", line 9, in <module>
    rdd.collect()
py4j.protocol.Py4JJavaError: An error occurred while calling o1.collect.
: org.apache.spark.SparkException: Job aborted: org.apache.spark.api.python.PythonException: Traceback (most recent call last):
  File "/opt/pyspark/worker.py", line 1, in main
  File "/jobs/job.py", line 4, in ratio
    return 1 / x
ZeroDivisionError: division by zero

	at org.apache.spark.api.python.BasePythonRunner.read(PythonRunner.scala:1)
"#;
        let error = first_error(log).unwrap();
        assert_eq!(error.headline(), "ZeroDivisionError: division by zero");
        assert_eq!(error.culprit(), Some("/jobs/job.py, line 4, in ratio"));
    }

    #[test]
    fn errors_without_a_stack_count_and_a_quiet_log_has_none() {
        let headline = |log| first_error(log).map(|error| error.headline());
        assert_eq!(
            headline("Error: Could not find or load main class X").unwrap(),
            "Error: Could not find or load main class X"
        );
        assert_eq!(
            headline("Failed:\n   IllegalCallerException -- not open").unwrap(),
            "IllegalCallerException: not open"
        );
        assert_eq!(
            headline("24/01/02 10:00:00 INFO Retry: after java.io.IOException: busy\ndone"),
            None
        );
    }
}
