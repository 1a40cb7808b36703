//! The doctor and the planner, through their public interface.

mod causes;
mod gc_logs;
mod incidents;
mod inputs;
mod plan;
mod samples;
mod story;
