//! Plays any bytes to the IPC server as one connection, and decodes every call that gets through.
//! The same bytes then steer the [`relay`].
#![no_main]

mod relay;

use creel_types::Resources;
use creel_yarn::ipc::{self, Call, Peer, Security, Service};
use creel_yarn::messages::*;
use creel_yarn::{ClusterId, Exception};

struct Decoder(Security);

impl Service for Decoder {
    type Caller = ();

    fn security(&self) -> &Security {
        &self.0
    }

    fn token_holder(&self, identifier: &[u8]) -> Result<((), Vec<u8>), Exception> {
        Ok(((), identifier.into()))
    }

    fn tokenless(&self, _: Peer) -> Result<(), Exception> {
        Ok(())
    }

    async fn call(&self, (): &(), call: Call) -> Result<Vec<u8>, Exception> {
        if let Ok(beat) = call.request::<AllocateRequest>() {
            let sizes = beat.asks.iter().flat_map(|ask| &ask.size).map(Resources::from);
            let ids = beat.releases.iter().map(|id| ClusterId(1).read_container(id));
            std::hint::black_box((sizes.count(), ids.count()));
        }
        let submitted = call.request::<SubmitApplicationRequest>()?.context.unwrap_or_default();
        let credentials = Credentials::from_file(submitted.master.unwrap_or_default().tokens());
        Ok(credentials.map_err(Exception::refused)?.to_file())
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A pair of 0xfe bytes ends a frame, so that most inputs get past the length prefix.
    let mut framed = b"hrpc\x09\0".to_vec();
    framed.push(if bytes.len() % 2 == 0 { 0 } else { 0xdf });
    for frame in bytes.chunk_by(|a, b| (*a, *b) != (0xfe, 0xfe)) {
        framed.extend((frame.len() as u32).to_be_bytes());
        framed.extend(frame);
    }
    let address = ([127, 0, 0, 1], 1).into();
    let peer = Peer { local: address, remote: address };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().expect("it needs no resources");
    let decoder = Decoder(Security { kerberos: Some(relay::KEYS.clone()), ..Security::default() });
    for input in [bytes, &framed] {
        runtime.block_on(ipc::converse(input, Vec::new(), peer, &decoder));
    }
    runtime.block_on(relay::play(bytes, peer));
    let _ = Credentials::from_file(bytes);
});
