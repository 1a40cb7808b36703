//! The scheduler's records and indexes. They keep themselves consistent and decide nothing.

pub mod bits;
pub mod grid;
pub mod history;
pub mod jobs;
pub mod lines;
pub mod nodes;
pub mod openings;
pub mod packing;
pub mod queues;
pub mod ranks;
pub mod room;
pub mod shapes;
pub mod sieve;
pub mod stays;
pub mod table;
pub mod tenants;
