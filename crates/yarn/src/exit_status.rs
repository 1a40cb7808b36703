//! The negative statuses with which YARN says that it, and not the program, ended a container.

/// Still running.
pub const NONE: i32 = -1000;
/// Released, expired or lost with its node. Spark shows our text and counts no failure.
pub const ABORTED: i32 = -100;
/// Spark replaces our text with its own.
pub const PREEMPTED: i32 = -102;
/// Spark keeps only a phrase like `1.2 GB of 1 GB physical memory used`, and blames the task.
pub const OVER_MEMORY: i32 = -104;
pub const OVER_VIRTUAL_MEMORY: i32 = -103;
pub const KILLED_BY_MASTER: i32 = -105;
/// Spark shows our text and counts no failure.
pub const KILLED_BY_MANAGER: i32 = -106;
pub const KILLED_AFTER_JOB_END: i32 = -107;
