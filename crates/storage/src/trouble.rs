//! Which of a storage service's errors may be gone in a moment.

use hdfs_native::HdfsError;

use crate::delegate::Failed;

/// Java's names for a name node that is failing over, starting or overloaded.
const NOT_READY: [&str; 4] =
    ["StandbyException", "RetriableException", "SafeModeException", "RpcServerException"];

/// Whether the same request is worth making again. A missing file or a refusal is not.
pub fn is_passing(error: &anyhow::Error) -> bool {
    use HdfsError::*;
    error.chain().any(|cause| match (cause.downcast_ref(), cause.downcast_ref()) {
        (Some(IOError(_) | DataTransferError(_) | ChecksumError | BlocksNotFound(_)), _) => true,
        (Some(RPCError(class, _)), _) => NOT_READY.iter().any(|name| class.ends_with(name)),
        // The library gives names of their own to the answers that are final.
        (_, Some(object_store::Error::Generic { .. })) => true,
        _ => match cause.downcast_ref::<Failed>() {
            Some(failed) => failed.is_passing,
            None => cause.is::<tokio::time::error::Elapsed>(),
        },
    })
}
