//! The fields of Spark's events that the doctor reads. All are optional, since each version of
//! Spark has added some, and amounts are signed, since Spark writes -1 for "unknown".

use std::collections::BTreeMap;

use serde::Deserialize;

/// Declares structs whose fields have Spark's spaced names.
macro_rules! events {
    ($($name:ident { $($field:ident: $type:ty = $key:literal,)* })*) => {$(
        #[derive(Default, Deserialize)]
        #[cfg_attr(test, derive(Debug, PartialEq))]
        #[serde(default)]
        pub struct $name { $(#[serde(rename = $key)] pub $field: $type,)* }
    )*};
}

events! {
    Named { event: String = "Event", }
    Application {
        spark_version: Option<String> = "Spark Version",
        name: Option<String> = "App Name",
        id: Option<String> = "App ID",
        time: i64 = "Timestamp",
    }
    Environment { settings: BTreeMap<String, serde_json::Value> = "Spark Properties", }
    Executor {
        time: i64 = "Timestamp",
        id: String = "Executor ID",
        info: ExecutorInfo = "Executor Info",
        reason: Option<String> = "Removed Reason",
    }
    ExecutorInfo { cores: u32 = "Total Cores", }
    BlockManager {
        owner: Executor = "Block Manager ID",
        memory: i64 = "Maximum Memory",
        on_heap: Option<i64> = "Maximum Onheap Memory",
        time: i64 = "Timestamp",
    }
    Job {
        submitted: i64 = "Submission Time",
        completed: i64 = "Completion Time",
        result: JobResult = "Job Result",
    }
    JobResult { error: Option<JobError> = "Exception", }
    JobError {
        message: Option<String> = "Message",
    }
    StageEvent { info: StageInfo = "Stage Info", }
    StageInfo {
        number: u32 = "Stage ID",
        attempt: u32 = "Stage Attempt ID",
        call: String = "Stage Name",
        task_count: u32 = "Number of Tasks",
        rdds: Vec<Rdd> = "RDD Info",
        submitted: i64 = "Submission Time",
        completed: i64 = "Completion Time",
        failure: Option<String> = "Failure Reason",
    }
    Rdd {
        name: String = "Name",
        storage: Storage = "Storage Level",
    }
    Storage { in_memory: bool = "Use Memory", }
    StagePeaks {
        executor: String = "Executor ID",
        peaks: Peaks = "Executor Metrics",
    }
    Peaks {
        heap: i64 = "JVMHeapMemory",
        resident: i64 = "ProcessTreeJVMRSSMemory",
        python: i64 = "ProcessTreePythonRSSMemory",
    }
    TaskEvent {
        stage: u32 = "Stage ID",
        stage_attempt: u32 = "Stage Attempt ID",
        end: TaskEnd = "Task End Reason",
        info: TaskInfo = "Task Info",
        peaks: Option<Peaks> = "Task Executor Metrics",
        metrics: Option<Metrics> = "Task Metrics",
    }
    TaskInfo {
        id: u64 = "Task ID",
        index: i32 = "Index",
        attempt: u32 = "Attempt",
        executor: String = "Executor ID",
        launched: i64 = "Launch Time",
        fetching_result: i64 = "Getting Result Time",
        finished: i64 = "Finish Time",
    }
    TaskEnd {
        reason: String = "Reason",
        class: String = "Class Name",
        description: Option<String> = "Description",
        frames: Vec<Frame> = "Stack Trace",
        full_trace: Option<String> = "Full Stack Trace",
        loss: Option<String> = "Loss Reason",
        kill: Option<String> = "Kill Reason",
    }
    Frame {
        class: String = "Declaring Class",
        method: String = "Method Name",
        file: Option<String> = "File Name",
        line: i64 = "Line Number",
    }
    Metrics {
        deserialize: i64 = "Executor Deserialize Time",
        run: i64 = "Executor Run Time",
        cpu_ns: i64 = "Executor CPU Time",
        gc: i64 = "JVM GC Time",
        serialize: i64 = "Result Serialization Time",
        result_bytes: i64 = "Result Size",
        spilled: i64 = "Disk Bytes Spilled",
        shuffle: ShuffleRead = "Shuffle Read Metrics",
        input: Input = "Input Metrics",
    }
    ShuffleRead {
        remote: i64 = "Remote Bytes Read",
        local: i64 = "Local Bytes Read",
        records: i64 = "Total Records Read",
    }
    Input {
        bytes: i64 = "Bytes Read",
        records: i64 = "Records Read",
    }
}
