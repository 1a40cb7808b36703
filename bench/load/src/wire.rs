//! The busiest of YARN's messages, cut down to what the generator uses, so that it leaves the
//! processors to the manager. The bytes on the wire are those of the whole messages.

use creel_yarn::messages::{ContainerId, Resource};
use prost::Message;

/// `AllocateResponse`.
#[derive(Message)]
pub struct Allocation {
    #[prost(int32, tag = "2")]
    pub response_id: i32,
    #[prost(message, repeated, tag = "3")]
    pub granted: Vec<Grant>,
    #[prost(message, repeated, tag = "4")]
    pub completed: Vec<Completion>,
}

/// `Container`.
#[derive(Message)]
pub struct Grant {
    #[prost(message, required, tag = "1")]
    pub id: ContainerId,
    #[prost(message, required, tag = "2")]
    pub node: Port,
    #[prost(message, required, tag = "4")]
    pub size: Size,
}

/// `NodeId`.
#[derive(Message)]
pub struct Port {
    #[prost(int32, tag = "2")]
    pub port: i32,
}

/// `Resource`.
#[derive(Message, Clone, Copy)]
pub struct Size {
    #[prost(int64, tag = "1")]
    memory_mb: i64,
    #[prost(int32, tag = "2")]
    cores: i32,
}

/// `ContainerStatus`.
#[derive(Message)]
pub struct Completion {
    #[prost(int32, optional, tag = "4", default = "-1000")]
    pub exit_status: Option<i32>,
}

impl From<Size> for Resource {
    fn from(Size { memory_mb, cores }: Size) -> Self {
        Self { memory_mb: Some(memory_mb), cores: Some(cores), named: Vec::new() }
    }
}
