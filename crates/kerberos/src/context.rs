//! A security context: two ends prove who they are, and can then sign and seal their messages.
#![allow(unsafe_code, reason = "the library is C")]

use std::ptr::null_mut;

use crate::library::{
    Buffer, HOST_SERVICE_NAME, Handle, KERBEROS, Library, Owned, PRINCIPAL_NAME, SPNEGO, library,
};
use crate::{Error, Keytab, Login, Principal};

/// Mutual proof, no replay, order, sealing and signing. The caller's tickets are not passed on.
const WANTED: u32 = 2 | 4 | 8 | 16 | 32;
/// Active Directory's own limit on a ticket with all its groups.
const LARGEST_TOKEN: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
    /// For SASL.
    Kerberos,
    /// For HTTP.
    Spnego,
}

pub struct Context {
    library: &'static Library,
    handle: Handle,
    /// A caller's credential and target, which it needs again for the server's proof.
    call: Option<(Owned, Owned, Mechanism)>,
}

// SAFETY: a context belongs to no thread, and every use of it takes `&mut self`.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

pub struct Accepted {
    pub context: Context,
    pub caller: Principal,
    /// The server's own proof. It is empty unless the caller asked for one.
    pub proof: Vec<u8>,
}

impl Context {
    /// Checks a caller's first token, which with Kerberos is all that it has to show.
    pub fn accept(keytab: &Keytab, token: &[u8]) -> Result<Accepted, Error> {
        if token.is_empty() || token.len() > LARGEST_TOKEN {
            return Err(Error::new(format!("a Kerberos token has 1 to {LARGEST_TOKEN} bytes")));
        }
        let (library, credential) = (library()?, keytab.acceptor()?);
        let mut context = Self { library, handle: null_mut(), call: None };
        let (mut name, mut proof, none) = (library.no_name(), Buffer::of(&[]), null_mut());
        // SAFETY: the token outlives the call, and what is not asked for may be declined.
        let outcome = library.call(|minor| unsafe {
            (library.gss_accept_sec_context)(
                minor,
                &mut context.handle,
                credential.handle,
                &Buffer::of(token),
                none,
                &mut name.handle,
                none,
                &mut proof,
                none,
                none,
                none,
            )
        });
        // SAFETY: the library has filled it, or left it empty.
        let proof = unsafe { library.take(proof) };
        if outcome.map_err(|error| error.at_server(keytab))? {
            return Err(Error::new("the caller showed no Kerberos ticket; run kinit"));
        }
        let mut text = Buffer::of(&[]);
        // SAFETY: a context that is complete has named its caller.
        let text = unsafe {
            library
                .call(|minor| (library.gss_display_name)(minor, name.handle, &mut text, none))?;
            library.take(text)
        };
        let text = String::from_utf8(text).map_err(|_| Error::new("the principal is not UTF-8"))?;
        Ok(Accepted { context, caller: text.parse()?, proof })
    }

    /// Gives the first token for `server`. Without a realm, `krb5.conf` settles that and the host's
    /// full name. It may ask the KDC, and blocks meanwhile.
    pub fn initiate(
        login: &Login,
        server: &Principal,
        mechanism: Mechanism,
    ) -> Result<(Self, Vec<u8>), Error> {
        let library = library()?;
        let target = match server {
            Principal { name, host: Some(host), realm: None } => {
                library.name(&format!("{name}@{host}"), &HOST_SERVICE_NAME)?
            }
            whole => library.name(&whole.to_string(), &PRINCIPAL_NAME)?,
        };
        let call = Some((login.initiator()?, target, mechanism));
        let mut context = Self { library, handle: null_mut(), call };
        match (context.step(&[]), mechanism) {
            (Ok((token, _)), _) => Ok((context, token)),
            // SPNEGO says only that it has no mechanism to offer.
            (Err(vague), Mechanism::Spnego) => {
                Self::initiate(login, server, Mechanism::Kerberos).and(Err(vague))
            }
            (Err(error), Mechanism::Kerberos) => Err(error),
        }
    }

    /// Checks the server's answer to the first token.
    pub fn confirm(&mut self, proof: &[u8]) -> Result<(), Error> {
        match proof.is_empty() || self.step(proof)?.1 {
            true => Err(Error::new("the server did not prove who it is")),
            false => Ok(()),
        }
    }

    fn step(&mut self, token: &[u8]) -> Result<(Vec<u8>, bool), Error> {
        let (credential, target, mechanism) = self.call.as_ref().expect("only a caller steps");
        let oid = if *mechanism == Mechanism::Spnego { &SPNEGO } else { &KERBEROS };
        let (library, mut answer, none) = (self.library, Buffer::of(&[]), null_mut());
        // SAFETY: the token outlives the call, and what is not asked for may be declined.
        let outcome = library.call(|minor| unsafe {
            (library.gss_init_sec_context)(
                minor,
                credential.handle,
                &mut self.handle,
                target.handle,
                oid,
                WANTED,
                0,
                none,
                &Buffer::of(token),
                none,
                &mut answer,
                none,
                none,
            )
        });
        // SAFETY: the library has filled it, or left it empty.
        Ok((unsafe { library.take(answer) }, outcome?))
    }

    /// Signs a message, and with `seal` encrypts it too.
    pub fn wrap(&mut self, message: &[u8], seal: bool) -> Result<Vec<u8>, Error> {
        let (library, plain) = (self.library, Buffer::of(message));
        let (mut wrapped, mut sealed) = (Buffer::of(&[]), 0);
        // SAFETY: the message outlives the call, which fills `wrapped` or leaves it empty.
        let (outcome, wrapped) = unsafe {
            let outcome = library.call(|minor| {
                let wrap = library.gss_wrap;
                wrap(minor, self.handle, seal.into(), 0, &plain, &mut sealed, &mut wrapped)
            });
            (outcome, library.take(wrapped))
        };
        outcome?;
        if seal && sealed == 0 { Err(Error::new("these keys cannot encrypt")) } else { Ok(wrapped) }
    }

    /// With `seal`, a message that was only signed is refused.
    pub fn unwrap(&mut self, wrapped: &[u8], seal: bool) -> Result<Vec<u8>, Error> {
        let (library, wrapped) = (self.library, Buffer::of(wrapped));
        let (mut plain, mut sealed) = (Buffer::of(&[]), 0);
        // SAFETY: the message outlives the call, which fills `plain` or leaves it empty.
        let (outcome, plain) = unsafe {
            let outcome = library.call(|minor| {
                let unwrap = library.gss_unwrap;
                unwrap(minor, self.handle, &wrapped, &mut plain, &mut sealed, null_mut())
            });
            (outcome, library.take(plain))
        };
        outcome?;
        if seal && sealed == 0 { Err(Error::new("a message was not encrypted")) } else { Ok(plain) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: it came from the library, and is deleted once.
            unsafe { (self.library.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
        }
    }
}
