//! The lives of jobs, attempts, containers and nodes.
//!
//! A pure state machine around the scheduler, driven alike by the manager and the simulator.
//! Start at [`Cluster`].

mod allocate;
mod asks;
mod audit;
mod clock;
mod cluster;
mod container;
mod dependencies;
mod driver;
mod ending;
mod evictions;
mod exits;
mod filing;
mod findings;
mod grants;
mod growth;
mod images;
mod job;
mod lifetime;
mod limits;
mod lost_nodes;
mod master;
mod native;
mod node_changes;
mod node_set;
mod nodes;
mod outbox;
mod pausing;
mod progress;
mod public_why;
mod rejoin;
mod remedies;
mod reruns;
mod restore;
mod retries;
mod runs;
mod sizing;
mod stalls;
mod submit;
mod sweeps;
mod tags;
mod timeline;
mod updates;
mod usage;
mod why;
mod words;

pub use allocate::{Allocation, Heartbeat, MasterError};
pub use asks::{AskKey, AskRow};
pub use clock::ClockHistory;
pub use cluster::{Cluster, Refused, Settings};
pub use container::{Cause, Container, End, Role};
pub use driver::DriverExit;
pub use growth::Growth;
pub use images::Images;
pub use job::{
    Doom, Endpoint, Flow, Hook, Job, JobRecord, Key, Meters, Outcome, Part, Standing, Submission,
    Tally, Work, Workers,
};
pub use master::Verdict;
pub use node_changes::Availability;
pub use nodes::{Node, NodeCondition, NodeRecord};
pub use outbox::{Counters, Effect, Outbox, Terms, Write};
pub use reruns::Reruns;
pub use restore::Stored;
pub use runs::Run;
pub use sizing::{
    Identity, Profile, Remembered, Savings, Sizing, SizingOutbox, SizingWrite, Statement,
    StoredSizing,
};
pub use submit::MOST_COPIES;
pub use updates::Update;
pub use why::Why;
