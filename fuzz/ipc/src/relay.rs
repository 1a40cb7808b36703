//! A real client signs in and calls, through a relay that changes its frames as the input says.
//! Chance alone would never get past the first step of either mechanism.

use std::sync::LazyLock;

use creel_kerberos::{Keytab, Login, Principal};
use creel_yarn::Exception;
use creel_yarn::ipc::{self, *};
use creel_yarn::messages::{NodeId, Token};
use prost::Message;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};

const LEVELS: [Protection; 3] =
    [Protection::Authentication, Protection::Integrity, Protection::Privacy];
const WORD: &str = "the only call that the client makes";
const PASSWORD: &[u8] = b"password";

/// `make fuzz-ipc` starts a KDC, and has a ticket for this keytab's service.
pub static KEYS: LazyLock<(Keytab, Principal)> = LazyLock::new(|| {
    let path = std::env::var("KRB5_KTNAME").expect("run it by `make fuzz-ipc`");
    let keytab = Keytab::open(path.as_ref()).expect("the realm has written it");
    let principal = keytab.principals()[0].clone();
    (keytab, principal)
});

struct Witness(Security);

impl Service for Witness {
    type Caller = ();

    fn security(&self) -> &Security {
        &self.0
    }

    fn ticket_holder(&self, principal: &Principal, _: Peer) -> Result<(), Exception> {
        assert_eq!(principal.name, "ada", "a ticket was forged");
        Ok(())
    }

    fn token_holder(&self, _: &[u8]) -> Result<((), Vec<u8>), Exception> {
        Ok(((), PASSWORD.into()))
    }

    fn tokenless(&self, _: Peer) -> Result<(), Exception> {
        assert!(self.0.protections.allows(Protection::Authentication), "SASL was skipped");
        Ok(())
    }

    async fn call(&self, (): &(), call: Call) -> Result<Vec<u8>, Exception> {
        let is_intact = call.request::<NodeId>().is_ok_and(|it| it.host() == WORD);
        let is_unprotected = self.0.protections.allows(Protection::Authentication);
        assert!(is_intact || is_unprotected, "a protected call was altered");
        Ok(Vec::new())
    }
}

/// The first byte picks the mechanism and the protection, the second a frame, and the rest are
/// changes to it.
pub async fn play(input: &[u8], peer: Peer) {
    let [setup, target, changes @ ..] = input else { return };
    let protections = LEVELS[usize::from(setup / 2) % 3].into();
    let service = Witness(Security { protections, kerberos: Some(KEYS.clone()) });
    let token = Token { identifier: b"ada".into(), password: PASSWORD.into(), ..Token::default() };
    let credential = match setup % 2 {
        0 => Credential::Token(&token),
        _ => Credential::Ticket(Login::Cache, Box::new(|_| Ok(KEYS.1.clone()))),
    };
    let ((client, near), (far, server)) = (io::duplex(1 << 20), io::duplex(1 << 20));
    let ((from_client, mut to_client), (mut from_server, to_server)) =
        (io::split(near), io::split(far));
    let calls = async {
        let (reader, writer) = io::split(client);
        let (reader, writer) = (Box::new(reader), Box::new(writer));
        let mut client = Client::over(reader, writer, CLIENT_PROTOCOL, credential, 1 << 20).await?;
        let word = NodeId { host: Some(WORD.into()), port: None };
        client.call::<()>("first", &word).await?;
        client.call::<()>("second", &word).await
    };
    let back = async {
        io::copy(&mut from_server, &mut to_client).await.ok();
        to_client.shutdown().await.ok();
    };
    let (reader, writer) = io::split(server);
    let forth = relay(from_client, to_server, target % 8, changes);
    let (called, ..) =
        tokio::join!(calls, forth, back, ipc::converse(reader, writer, peer, &service));
    assert!(!changes.is_empty() || called.is_ok(), "an honest client is refused: {called:?}");
}

async fn relay(
    mut from: ReadHalf<DuplexStream>,
    mut to: WriteHalf<DuplexStream>,
    target: u8,
    changes: &[u8],
) {
    let pass_on = async {
        io::copy(&mut (&mut from).take(7), &mut to).await?;
        for number in 0..=u8::MAX {
            let mut frame = vec![0; from.read_u32().await? as usize];
            from.read_exact(&mut frame).await?;
            let frames = if number == target { changed(frame, changes) } else { vec![frame] };
            for frame in frames {
                to.write_u32(frame.len() as u32).await?;
                to.write_all(&frame).await?;
            }
        }
        io::Result::Ok(())
    };
    pass_on.await.ok();
    to.shutdown().await.ok();
}

fn changed(mut frame: Vec<u8>, changes: &[u8]) -> Vec<Vec<u8>> {
    let Some((how, rest)) = changes.split_first() else { return vec![frame] };
    match how % 5 {
        0 => return vec![frame.clone(), frame],
        1 => return vec![rest.into(), frame],
        2 => return vec![rest.into()],
        // Well formed as far as the mechanism's own token.
        3 => {
            let mut body = &frame[..];
            let header = creel_yarn::messages::RpcRequestHeader::decode_length_delimited(&mut body);
            let sasl = creel_yarn::messages::RpcSasl::decode_length_delimited(&mut body);
            if let (Ok(header), Ok(mut sasl), [kept, rest @ ..]) = (header, sasl, rest) {
                let token = sasl.token.get_or_insert_default();
                token.truncate(token.len() * usize::from(*kept) / 255);
                token.extend(rest);
                frame = header.encode_length_delimited_to_vec();
                frame.extend(sasl.encode_length_delimited_to_vec());
            }
        }
        _ => {
            for [high, low, mask] in rest.as_chunks().0 {
                let place = usize::from(u16::from_be_bytes([*high, *low])) % frame.len();
                frame[place] ^= mask;
            }
        }
    }
    vec![frame]
}
