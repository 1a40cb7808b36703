//! YARN on the wire: Hadoop IPC, SASL, tokens and messages. It knows nothing of scheduling.

pub mod credentials;
mod exception;
pub mod exit_status;
mod ids;
pub mod ipc;
pub mod messages;
mod resource;
pub mod shuffle;
pub mod tokens;

pub use exception::Exception;
pub use ids::ClusterId;

/// The release whose protocols these are.
pub const HADOOP_VERSION: &str = "3.5.0";
