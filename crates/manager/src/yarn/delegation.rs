//! The calls that issue, renew and cancel delegation tokens.

use creel_control::Refused;
use creel_yarn::Exception;
use creel_yarn::ipc::Call;
use creel_yarn::messages::more::*;
use prost::Message;

use super::exception;
use crate::site::access::Caller;
use crate::site::clock::wall_time;
use crate::site::delegation::Delegations;
use crate::term::Term;

pub async fn answer(term: &Term, caller: Caller, call: Call) -> Result<Vec<u8>, Exception> {
    match call.method.as_str() {
        "cancelDelegationToken" => {
            let CancelDelegationTokenRequest { token } = call.request()?;
            change(term, move |all| all.cancel(wall_time(), &caller.user, &token)).await?;
            Ok(Vec::new())
        }
        // Otherwise a token could be made to last for ever.
        _ if caller.delegation.is_some() => Err(Exception::refused(
            "a delegation token cannot be used to get or renew one; sign in as yourself",
        )),
        "renewDelegationToken" => {
            let RenewDelegationTokenRequest { token } = call.request()?;
            let expires =
                change(term, move |all| all.renew(wall_time(), &caller.user, &token)).await?;
            Ok(RenewDelegationTokenResponse { expires_ms: expires.0 }.encode_to_vec())
        }
        _ => {
            let GetDelegationTokenRequest { renewer } = call.request()?;
            let renewer = term.site.short_name(renewer);
            let token = change(term, move |all| {
                all.issue(wall_time(), &caller.user, caller.token, &renewer)
            });
            Ok(GetDelegationTokenResponse { token: Some(token.await?) }.encode_to_vec())
        }
    }
}

async fn change<T: Send + 'static>(
    term: &Term,
    change: impl FnOnce(&mut Delegations) -> Result<T, Refused> + Send + 'static,
) -> Result<T, Exception> {
    let changed = term.engine.call(|state, _| state.delegate(change)).await;
    changed.map_err(exception)?.map_err(Exception::refused)
}
