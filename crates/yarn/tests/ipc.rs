//! The IPC server against our own client and against garbage. Real Hadoop clients are in `tests/e2e`.

use std::net::SocketAddr;
use std::sync::Arc;

use creel_yarn::Exception;
use creel_yarn::ipc::{self, CLIENT_PROTOCOL, Call, Client, Peer, Service};
use creel_yarn::messages::{NodeId, Token};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// Answers `whoami` with the token's identifier. Its password is always `secret`.
struct WhoAmI;

impl Service for WhoAmI {
    type Caller = String;

    fn token_holder(&self, identifier: &[u8]) -> Result<(String, Vec<u8>), Exception> {
        Ok((String::from_utf8_lossy(identifier).into(), b"secret".into()))
    }

    fn tokenless(&self, _: Peer) -> Result<String, Exception> {
        Err(Exception::access_denied("bring a token"))
    }

    async fn call(&self, caller: &String, call: Call) -> Result<Vec<u8>, Exception> {
        match call.method.as_str() {
            "whoami" => Ok(NodeId { host: Some(caller.clone()), port: None }.encode_to_vec()),
            _ => Err(call.unknown()),
        }
    }
}

async fn start() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(ipc::serve(listener, Arc::new(WhoAmI)));
    address
}

async fn connect(address: SocketAddr, password: &str) -> Result<Client, Exception> {
    let token =
        Token { identifier: b"ada".into(), password: password.into(), ..Default::default() };
    Client::connect(address, CLIENT_PROTOCOL, Some(&token)).await
}

async fn whoami(client: &mut Client) -> Result<String, Exception> {
    Ok(client.call::<NodeId>("whoami", &()).await?.host().into())
}

#[tokio::test]
async fn a_token_names_its_holder_and_a_wrong_or_missing_one_is_refused() {
    let address = start().await;
    assert_eq!(whoami(&mut connect(address, "secret").await.unwrap()).await.unwrap(), "ada");
    assert!(connect(address, "guess").await.err().unwrap().class.ends_with("InvalidToken"));
    let mut tokenless = Client::connect(address, CLIENT_PROTOCOL, None).await.unwrap();
    assert_eq!(whoami(&mut tokenless).await, Err(Exception::access_denied("bring a token")));
}

#[tokio::test]
async fn an_unknown_method_is_named_and_the_connection_goes_on() {
    let mut client = connect(start().await, "secret").await.unwrap();
    let error = client.call::<()>("getMoon", &()).await.unwrap_err();
    assert!(error.message.contains("getMoon"), "{error}");
    assert_eq!(whoami(&mut client).await.unwrap(), "ada");
}

#[tokio::test]
async fn a_bad_frame_closes_its_own_connection_only() {
    let address = start().await;
    let mut bystander = connect(address, "secret").await.unwrap();
    let cases: [(&[u8], &str); 3] = [
        (b"GET / HTTP/1.1\r\n\r\n", "use CREEL_URL"),
        (b"hrpc\x09\0\0\x7f\xff\xff\xff", "frame too large"),
        (b"hrpc\x09\0\0\0\0\0\x02\x09\xff", "malformed frame"),
    ];
    for (bytes, cause) in cases {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(bytes).await.unwrap();
        let mut answer = Vec::new();
        socket.read_to_end(&mut answer).await.unwrap();
        assert!(String::from_utf8_lossy(&answer).contains(cause), "{cause}");
    }
    assert_eq!(whoami(&mut bystander).await.unwrap(), "ada");
}

#[tokio::test]
async fn a_half_sent_frame_is_not_waited_for() {
    let mut socket = TcpStream::connect(start().await).await.unwrap();
    socket.write_all(b"hrpc\x09\0\0\0\0\0\x40half").await.unwrap();
    tokio::time::pause();
    assert_eq!(socket.read(&mut [0]).await.unwrap_or(0), 0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn garbage_is_refused_with_an_exception(frames in prop::collection::vec(any::<Vec<u8>>(), 1..4), sasl: bool) {
        let mut input = b"hrpc\x09\0".to_vec();
        input.push(if sasl { 0xDF } else { 0 });
        for frame in frames {
            input.extend((frame.len() as u32).to_be_bytes());
            input.extend(frame);
        }
        let address = "127.0.0.1:1".parse().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let mut output = Vec::new();
        runtime.block_on(ipc::converse(&input[..], &mut output, Peer { local: address, remote: address }, &WhoAmI));
        prop_assert!(String::from_utf8_lossy(&output).contains("org.apache.hadoop."));
    }
}
