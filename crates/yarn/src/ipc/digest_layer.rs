//! How DIGEST-MD5 signs and encrypts messages (RFC 2831, sections 2.3 and 2.4).
//!
//! The cipher is 3DES, the strongest that the mechanism has, and the one that Java picks.

use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, Mac};
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::wire::Side;

const BLOCK: usize = 8;
const SIGNATURE: usize = 10;
const VERSION: [u8; 2] = [0, 1];

pub struct DigestLayer {
    outgoing: Direction<cbc::Encryptor<TdesEde2>>,
    incoming: Direction<cbc::Decryptor<TdesEde2>>,
}

struct Direction<Cipher> {
    signer: Hmac<Md5>,
    /// Its chain runs on from one message to the next.
    cipher: Option<Cipher>,
    sequence: u32,
}

impl<Cipher: KeyIvInit> Direction<Cipher> {
    fn new(session: &[u8; 16], way: &str, seals: bool) -> Self {
        let derive = |label: String| Md5::new_with_prefix(session).chain_update(label).finalize();
        let signing = derive(format!("Digest session key to {way} signing key magic constant"));
        let sealing = derive(format!("Digest H(A1) to {way} sealing key magic constant"));
        let key = [des_key(&sealing[..7]), des_key(&sealing[7..14])].concat();
        let cipher = || Cipher::new_from_slices(&key, &sealing[8..]).expect("they fit 3DES");
        Self {
            signer: Mac::new_from_slice(&signing).expect("HMAC takes keys of any length"),
            cipher: seals.then(cipher),
            sequence: 0,
        }
    }

    /// The next message's signature, and the trailer that numbers it.
    fn sign(&mut self, message: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
        let number = self.sequence.to_be_bytes();
        self.sequence = self.sequence.checked_add(1)?;
        let mac = self.signer.clone().chain_update(number).chain_update(message).finalize();
        Some((mac.into_bytes()[..SIGNATURE].into(), [&VERSION[..], &number].concat()))
    }
}

/// DES takes seven bits of each byte.
fn des_key(seven: &[u8]) -> [u8; 8] {
    let bits = seven.iter().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
    std::array::from_fn(|index| (bits >> (49 - 7 * index) << 1) as u8)
}

impl DigestLayer {
    pub fn new(session: &[u8; 16], side: Side, seals: bool) -> Self {
        let (sent, received) = match side {
            Side::Client => ("client-to-server", "server-to-client"),
            Side::Server => ("server-to-client", "client-to-server"),
        };
        Self {
            outgoing: Direction::new(session, sent, seals),
            incoming: Direction::new(session, received, seals),
        }
    }

    /// `None` once the messages' numbers have run out.
    pub fn wrap(&mut self, message: &[u8]) -> Option<Vec<u8>> {
        let (signature, trailer) = self.outgoing.sign(message)?;
        let Some(cipher) = &mut self.outgoing.cipher else {
            return Some([message, &signature, &trailer].concat());
        };
        let padding = BLOCK - (message.len() + SIGNATURE) % BLOCK;
        let mut wrapped = [message, &vec![padding as u8; padding], &signature].concat();
        for block in wrapped.as_chunks_mut::<BLOCK>().0 {
            cipher.encrypt_block(block.into());
        }
        wrapped.extend(trailer);
        Some(wrapped)
    }

    /// `None` if it was altered, replayed or reordered.
    pub fn unwrap(&mut self, wrapped: &[u8]) -> Option<Vec<u8>> {
        let (body, trailer) = wrapped.split_last_chunk::<6>()?;
        let mut body = body.to_vec();
        if let Some(cipher) = &mut self.incoming.cipher {
            let (blocks, []) = body.as_chunks_mut::<BLOCK>() else { return None };
            blocks.iter_mut().for_each(|block| cipher.decrypt_block(block.into()));
        }
        let signature = body.split_off(body.len().checked_sub(SIGNATURE)?);
        if self.incoming.cipher.is_some() {
            // Bad padding fails where a bad signature does, so that the two cannot be told apart.
            let padding = usize::from(*body.last()?).clamp(1, BLOCK);
            body.truncate(body.len().saturating_sub(padding));
        }
        let expected = self.incoming.sign(&body)?;
        (bool::from(expected.0.ct_eq(&signature)) && expected.1 == trailer).then_some(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_arrives_once_in_order_and_unaltered_or_not_at_all() {
        for seals in [false, true] {
            let end = |side| DigestLayer::new(&[7; 16], side, seals);
            let (mut client, mut server) = (end(Side::Client), end(Side::Server));
            let messages = Vec::from_iter((0..20).map(|length| vec![b'm'; length]));
            let wrapped = Vec::from_iter(messages.iter().map(|it| client.wrap(it).unwrap()));
            for (message, wrapped) in messages.iter().zip(&wrapped) {
                assert_eq!(server.unwrap(wrapped).as_ref(), Some(message));
            }
            assert_eq!(wrapped[19].starts_with(&messages[19]), !seals);
            assert_eq!(server.unwrap(&wrapped[19]), None, "replayed");
            assert_eq!(end(Side::Server).unwrap(&wrapped[1]), None, "reordered");
            assert_eq!(end(Side::Client).unwrap(&wrapped[0]), None, "reflected");
            let first = end(Side::Client).wrap(b"a message").unwrap();
            for index in 0..first.len() {
                let mut altered = first.clone();
                altered[index] ^= 1;
                assert_eq!(end(Side::Server).unwrap(&altered), None, "altered at {index}");
                assert_eq!(end(Side::Server).unwrap(&first[..index]), None, "cut at {index}");
            }
        }
    }
}
