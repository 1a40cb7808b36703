//! Picks the wanted numbers out of a task event without parsing the rest.
//!
//! Nine tenths of a log is the starts and successful ends of tasks, of whose hundreds of fields the
//! doctor needs twenty. A quoted key cannot lie inside a JSON string, where its quotes would be
//! escaped, so a search finds only real keys. Any line not in Spark's own layout is left to the parser.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::event_types::*;

/// What follows the first occurrence of some text.
macro_rules! after {
    ($bytes:expr, $($text:literal),+) => {{
        static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(concat!($($text),+)));
        FINDER.find($bytes).map(|start| &$bytes[start + FINDER.needle().len()..])
    }};
}

macro_rules! number {
    ($bytes:expr, $key:literal) => {
        after!($bytes, '"', $key, "\":").and_then(leading_number)
    };
}

fn leading_number<T: TryFrom<i64>>(bytes: &[u8]) -> Option<T> {
    let mut digits =
        bytes.iter().take_while(|byte| byte.is_ascii_digit()).map(|digit| i64::from(digit - b'0'));
    let first = digits.next()?;
    digits.try_fold(first, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?.try_into().ok()
}

pub fn task_start(line: &[u8]) -> Option<TaskEvent> {
    let info = after!(line, r#""Task Info":{"#).filter(|_| line.ends_with(b"}}"))?;
    let executor = after!(info, r#""Executor ID":""#)?.split(|&byte| byte == b'"').next()?;
    Some(TaskEvent {
        stage: number!(line, "Stage ID")?,
        stage_attempt: number!(line, "Stage Attempt ID")?,
        info: TaskInfo {
            id: number!(info, "Task ID")?,
            index: number!(info, "Index")?,
            attempt: number!(info, "Attempt")?,
            executor: str::from_utf8(executor).ok()?.into(),
            launched: number!(info, "Launch Time")?,
            fetching_result: number!(info, "Getting Result Time")?,
            finished: number!(info, "Finish Time")?,
        },
        ..TaskEvent::default()
    })
}

pub fn task_success(line: &[u8]) -> Option<TaskEvent> {
    let rest = after!(line, r#""Task End Reason":{"Reason":"Success"}"#)?;
    let rest = after!(rest, r#"]},"Task "#)?;
    let metrics =
        rest.strip_prefix(br#"Metrics":{"#).or_else(|| after!(rest, r#""Task Metrics":{"#))?;
    let peaks = &rest[..rest.len() - metrics.len()];
    Some(TaskEvent {
        end: TaskEnd { reason: "Success".into(), ..TaskEnd::default() },
        peaks: Some(Peaks {
            heap: number!(peaks, "JVMHeapMemory").unwrap_or(0),
            resident: number!(peaks, "ProcessTreeJVMRSSMemory").unwrap_or(0),
            python: number!(peaks, "ProcessTreePythonRSSMemory").unwrap_or(0),
        }),
        metrics: Some(Metrics {
            deserialize: number!(metrics, "Executor Deserialize Time")?,
            run: number!(metrics, "Executor Run Time")?,
            cpu_ns: number!(metrics, "Executor CPU Time").unwrap_or(0),
            gc: number!(metrics, "JVM GC Time")?,
            serialize: number!(metrics, "Result Serialization Time")?,
            result_bytes: number!(metrics, "Result Size")?,
            spilled: number!(metrics, "Disk Bytes Spilled")?,
            shuffle: ShuffleRead {
                remote: number!(metrics, "Remote Bytes Read").unwrap_or(0),
                local: number!(metrics, "Local Bytes Read").unwrap_or(0),
                records: number!(metrics, "Total Records Read").unwrap_or(0),
            },
            input: Input {
                bytes: number!(metrics, "Bytes Read").unwrap_or(0),
                records: number!(metrics, "Records Read").unwrap_or(0),
            },
        }),
        ..task_start(line)?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skimming_agrees_with_parsing_whatever_an_accumulable_holds() {
        let line = include_str!("../../../../fuzz/seeds/events/task").trim();
        assert_eq!(task_success(line.as_bytes()), Some(serde_json::from_str(line).unwrap()));
        assert_eq!(task_success(line.replace("Success", "TaskKilled").as_bytes()), None);
        assert_eq!(task_success(&line.as_bytes()[..line.len() - 1]), None);
    }
}
