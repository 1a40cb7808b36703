//! Short stories played against the real scheduler, with the books audited after every step.

mod backfill;
mod cluster;
mod gangs;
mod holds;
mod jobs;
mod masters;
mod placement;
mod preemption;
mod queues;
mod why;
