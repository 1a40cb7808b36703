//! The vocabulary that every part of Creel shares: units, ids, resources and findings.

mod as_text;
mod finding;
mod ids;
mod indices;
mod job;
pub mod node;
mod resources;
pub mod sizing;
mod text;
mod time;
mod units;

pub use finding::{Finding, Severity};
pub use ids::{ContainerId, JobId};
pub use indices::Indices;
pub use job::{JobState, Progress, Sample};
pub use resources::Resources;
pub use text::{counted, printable};
pub use time::{Span, Time};
pub use units::{BadAmount, Mebibytes, Millicores};
