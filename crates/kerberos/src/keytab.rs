//! A daemon's keytab, and whose tickets a caller shows.
#![allow(unsafe_code, reason = "the library is C")]

use std::ffi::{CStr, CString, c_int};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use crate::library::{
    Handle, KERBEROS, Library, List, Owned, PRINCIPAL_NAME, SPNEGO, Store, library, text_at,
};
use crate::{Error, Principal};

const INITIATE: c_int = 1;
const ACCEPT: c_int = 2;
const FOR_EVER: u32 = u32::MAX;

/// The file is read again for each ticket, so new keys need no restart.
#[derive(Debug, Clone)]
pub struct Keytab {
    path: PathBuf,
    /// As the library names it.
    name: CString,
    principals: Vec<Principal>,
}

/// Whose tickets a caller shows.
#[derive(Debug, Clone, Default)]
pub enum Login {
    /// Those from `kinit`.
    #[default]
    Cache,
    /// It gets them as it needs them, and keeps them in memory.
    Keytab(Keytab, Principal),
}

/// A `krb5_context`.
struct Session(&'static Library, Handle);

impl Session {
    fn open() -> Result<Self, Error> {
        let mut session = Self(library()?, null_mut());
        // SAFETY: it only fills the handle in.
        let code = unsafe { (session.0.krb5_init_context)(&mut session.1) };
        session.check(code).map_err(|why| Error::new(format!("cannot read krb5.conf: {why}")))?;
        Ok(session)
    }

    fn check(&self, code: i32) -> Result<(), String> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: the library always gives a text, even without a context.
        unsafe {
            let message = (self.0.krb5_get_error_message)(self.1, code);
            let text = text_at(message);
            (self.0.krb5_free_error_message)(self.1, message);
            Err(text)
        }
    }

    fn text(&self, fill: impl FnOnce(&mut *mut std::ffi::c_char) -> i32) -> Result<String, String> {
        let mut filled = null_mut();
        self.check(fill(&mut filled))?;
        // SAFETY: a call that succeeded has left a text that is ours to free.
        unsafe {
            let text = text_at(filled);
            (self.0.krb5_free_string)(self.1, filled);
            Ok(text)
        }
    }

    fn names_in(&self, keytab: &CStr) -> Result<Vec<String>, String> {
        let (Self(library, context), mut names) = (self, Vec::new());
        let (mut table, mut cursor, mut entry) = (null_mut(), null_mut(), MaybeUninit::uninit());
        // SAFETY: each handle is used only after its call has succeeded, and is then freed once.
        unsafe {
            self.check((library.krb5_kt_resolve)(*context, keytab.as_ptr(), &mut table))?;
            let started = self.check((library.krb5_kt_start_seq_get)(*context, table, &mut cursor));
            if started.is_ok() {
                let entry = entry.as_mut_ptr();
                while (library.krb5_kt_next_entry)(*context, table, entry, &mut cursor) == 0 {
                    let name = (*entry).principal;
                    names.extend(self.text(|it| (library.krb5_unparse_name)(*context, name, it)));
                    (library.krb5_free_keytab_entry_contents)(*context, entry);
                }
                (library.krb5_kt_end_seq_get)(*context, table, &mut cursor);
            }
            (library.krb5_kt_close)(*context, table);
            started.map(|()| names)
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: it is freed once, and the library lets it be null.
        unsafe { (self.0.krb5_free_context)(self.1) }
    }
}

/// That of `krb5.conf`, if it names one.
pub fn default_realm() -> Option<String> {
    let session = Session::open().ok()?;
    // SAFETY: the context is open.
    session.text(|realm| unsafe { (session.0.krb5_get_default_realm)(session.1, realm) }).ok()
}

impl Keytab {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let session = Session::open()?;
        let unusable = |why: &dyn std::fmt::Display| {
            Error::new(format!("cannot use the keytab {}: {why}", path.display()))
        };
        let path = std::path::absolute(path).map_err(|error| unusable(&error))?;
        if !path.metadata().map_err(|error| unusable(&error))?.is_file() {
            return Err(unusable(&"it is not a plain file"));
        }
        std::fs::File::open(&path).map_err(|error| unusable(&error))?;
        let name = CString::new([b"FILE:", path.as_os_str().as_bytes()].concat());
        let name = name.map_err(|error| unusable(&error))?;
        let remedy = "write one with kadmin's ktadd, and copy it as binary";
        let mut names =
            session.names_in(&name).map_err(|why| unusable(&format!("{why}; {remedy}")))?;
        names.sort();
        names.dedup();
        let principals = Vec::from_iter(names.iter().filter_map(|name| name.parse().ok()));
        match principals.is_empty() {
            true => Err(unusable(&format!("it holds no key; {remedy}"))),
            false => Ok(Self { path, name, principals }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// As they were when it was opened.
    pub fn principals(&self) -> &[Principal] {
        &self.principals
    }

    pub(crate) fn listing(&self) -> String {
        Vec::from_iter(self.principals.iter().map(Principal::to_string)).join(", ")
    }

    /// The principal that a daemon on `host` goes by: one that `wanted` covers, or else the one
    /// that looks most like YARN's.
    pub fn choose(&self, wanted: Option<&Principal>, host: &str) -> Result<Principal, Error> {
        let fitting = self.principals.iter().filter(|it| wanted.is_none_or(|want| want.covers(it)));
        let best = fitting.min_by_key(|it| {
            let usual = ["rm", "yarn", "creel"].iter().position(|name| *name == it.name);
            let is_elsewhere = !it.host.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(host));
            (it.host.is_none(), it.name == "HTTP", usual.unwrap_or(usize::MAX), is_elsewhere)
        });
        best.cloned().ok_or_else(|| {
            Error::new(format!(
                "the keytab {} has no key for {}, only for {}; add one with kadmin's ktadd",
                self.path.display(),
                wanted.map(Principal::to_string).unwrap_or_default(),
                self.listing()
            ))
        })
    }

    /// For any of its principals. SPNEGO may settle on Kerberos alone.
    pub(crate) fn acceptor(&self) -> Result<Owned, Error> {
        let library = library()?;
        let credential = acquire(library.no_name(), ACCEPT, &[(c"keytab", &self.name)])?;
        let only = [KERBEROS];
        // SAFETY: the credential is live, and the list is copied.
        library.call(|minor| unsafe {
            (library.gss_set_neg_mechs)(minor, credential.handle, &List::of(&only))
        })?;
        Ok(credential)
    }
}

impl Login {
    /// It may ask the KDC, and blocks meanwhile.
    pub(crate) fn initiator(&self) -> Result<Owned, Error> {
        let library = library()?;
        let Self::Keytab(keytab, principal) = self else { return Ok(library.no_credential()) };
        let cache = CString::new(format!("MEMORY:creel-{principal}"));
        let cache = cache.map_err(|error| Error::new(error.to_string()))?;
        let name = library.name(&principal.to_string(), &PRINCIPAL_NAME)?;
        let store = [(c"client_keytab", keytab.name.as_c_str()), (c"ccache", &cache)];
        acquire(name, INITIATE, &store).map_err(|error| {
            Error::new(format!("cannot log in as {principal} with {:?}: {error}", keytab.path))
        })
    }
}

fn acquire(name: Owned, usage: c_int, store: &[(&CStr, &CStr)]) -> Result<Owned, Error> {
    let library = library()?;
    let pairs = Vec::from_iter(store.iter().map(|(key, value)| [key.as_ptr(), value.as_ptr()]));
    let store = Store { count: pairs.len() as u32, pairs: pairs.as_ptr() };
    let (mut credential, mechanisms) = (library.no_credential(), [KERBEROS, SPNEGO]);
    // SAFETY: all that is pointed to outlives the call, and the last two results may be declined.
    library.call(|minor| unsafe {
        (library.gss_acquire_cred_from)(
            minor,
            name.handle,
            FOR_EVER,
            &List::of(&mechanisms),
            usage,
            Some(&store),
            &mut credential.handle,
            null_mut(),
            null_mut(),
        )
    })?;
    Ok(credential)
}
