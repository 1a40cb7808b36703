//! The parts of etcd's gRPC messages that Creel uses. They are spelled out here, because the
//! generated clients need `protoc` to build.

use prost::Message;

#[derive(Clone, Message)]
pub struct Header {
    #[prost(int64, tag = 3)]
    pub revision: i64,
}

/// One key, or with `end` all from it up to that. Reads and deletes both take it.
#[derive(Clone, Message)]
pub struct Range {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub end: String,
    #[prost(int64, tag = 3)]
    pub limit: i64,
    #[prost(int64, tag = 4)]
    pub revision: i64,
}

#[derive(Clone, Message)]
pub struct Page {
    #[prost(message, required, tag = 1)]
    pub header: Header,
    #[prost(message, repeated, tag = 2)]
    pub entries: Vec<Entry>,
    #[prost(bool, tag = 3)]
    pub more: bool,
}

#[derive(Clone, Message)]
pub struct Entry {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 5)]
    pub value: String,
}

#[derive(Clone, Message)]
pub struct Put {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub value: String,
    #[prost(int64, tag = 3)]
    pub lease: i64,
}

/// One of the two.
#[derive(Clone, Message)]
pub struct Operation {
    #[prost(message, optional, tag = 2)]
    put: Option<Put>,
    #[prost(message, optional, tag = 3)]
    delete: Option<Range>,
}

#[derive(Clone, Message)]
struct Condition {
    #[prost(int32, tag = 2)]
    target: i32,
    #[prost(string, tag = 3)]
    key: String,
    #[prost(int64, optional, tag = 5)]
    created: Option<i64>,
}

#[derive(Clone, Message)]
pub struct Transaction {
    #[prost(message, required, tag = 1)]
    condition: Condition,
    #[prost(message, repeated, tag = 2)]
    operations: Vec<Operation>,
}

#[derive(Clone, Message)]
pub struct Outcome {
    #[prost(message, required, tag = 1)]
    pub header: Header,
    #[prost(bool, tag = 2)]
    pub succeeded: bool,
}

#[derive(Clone, Message)]
pub struct NewLease {
    #[prost(int64, tag = 1)]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub struct LeaseId {
    #[prost(int64, tag = 1)]
    pub id: i64,
}

#[derive(Clone, Message)]
pub struct Lease {
    #[prost(int64, tag = 2)]
    pub id: i64,
    #[prost(int64, tag = 3)]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub struct Login {
    #[prost(string, tag = 1)]
    pub user: String,
    #[prost(string, tag = 2)]
    pub password: String,
}

#[derive(Clone, Message)]
pub struct Session {
    #[prost(string, tag = 2)]
    pub token: String,
}

impl Operation {
    pub fn put(key: String, value: String, lease: Option<i64>) -> Self {
        Self { put: Some(Put { key, value, lease: lease.unwrap_or(0) }), delete: None }
    }

    pub fn delete(key: String, end: Option<String>) -> Self {
        let range = Range { key, end: end.unwrap_or_default(), ..Range::default() };
        Self { put: None, delete: Some(range) }
    }
}

impl Transaction {
    /// Has an effect only if `key` was created at `revision`; zero means that it is absent.
    pub fn if_created(key: String, revision: i64, operations: Vec<Operation>) -> Self {
        const CREATION: i32 = 1;
        Self { condition: Condition { target: CREATION, key, created: Some(revision) }, operations }
    }
}
