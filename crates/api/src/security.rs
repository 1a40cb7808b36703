//! How a cluster wants YARN's clients to sign in.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// In a refusal that asks for a Kerberos ticket, it names the manager's principal for HTTP.
pub const PRINCIPAL_HEADER: &str = "creel-principal";

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Security {
    /// The value for `yarn.resourcemanager.principal`, if the manager takes Kerberos.
    pub principal: Option<String>,
    /// The value for `hadoop.rpc.protection`, unless any will do.
    pub rpc_protection: Option<String>,
}
