//! The last step of SASL GSSAPI (RFC 4752), in which the two ends agree on a protection.

use creel_kerberos::Context;

use super::security::{Protection, Protections};
use super::wire::Layer;
use crate::Exception;

/// The largest wrapped message that we ask for, in three bytes.
const BUFFER: [u8; 3] = [1, 0, 0];

impl From<creel_kerberos::Error> for Exception {
    fn from(error: creel_kerberos::Error) -> Self {
        Self::access_denied(error)
    }
}

/// The server's offer, or the client's choice.
pub fn write_levels(context: &mut Context, levels: Protections) -> Result<Vec<u8>, Exception> {
    let has_layer = levels != Protection::Authentication.into();
    let buffer = if has_layer { BUFFER } else { [0; 3] };
    Ok(context.wrap(&[&[levels.0][..], &buffer].concat(), false)?)
}

/// Also gives whom the peer asks to act as, which may be empty.
pub fn read_levels(
    context: &mut Context,
    token: &[u8],
) -> Result<(Protections, Vec<u8>), Exception> {
    match context.unwrap(token, false)?.as_slice() {
        [levels, _, _, _, name @ ..] => Ok((Protections(*levels), name.into())),
        _ => Err(Exception::access_denied("the SASL message names no protection")),
    }
}

pub fn layer(context: Context, level: Protection) -> Option<Layer> {
    let seals = level == Protection::Privacy;
    (level != Protection::Authentication).then_some(Layer::Kerberos { context, seals })
}
