//! The C functions of MIT Kerberos that Creel calls, and owners for what they hand out.
//!
//! The types and signatures are those of RFC 2744, and of MIT's `gssapi_ext.h` and `krb5.h`.
#![allow(unsafe_code, reason = "the library is C")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use crate::Error;

/// Its handle also finds the functions of `libkrb5`, which it links to.
const FILE: &str = "libgssapi_krb5.so.2";
const MAJOR_CODE: c_int = 1;
const MINOR_CODE: c_int = 2;

/// Any of the library's opaque objects.
pub type Handle = *mut c_void;

#[repr(C)]
pub struct Buffer {
    length: usize,
    value: *mut c_void,
}

#[repr(C)]
pub struct Oid {
    length: u32,
    elements: *const u8,
}

#[repr(C)]
pub struct List<T> {
    count: usize,
    elements: *const T,
}

#[repr(C)]
pub struct Store {
    pub count: u32,
    pub pairs: *const [*const c_char; 2],
}

#[repr(C)]
pub struct KeytabEntry {
    magic: i32,
    pub principal: Handle,
    timestamp: i32,
    version: u32,
    key_magic: i32,
    key_type: i32,
    key_length: u32,
    key: Handle,
}

// Object identifiers, in DER.
pub const KERBEROS: Oid = Oid::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");
pub const SPNEGO: Oid = Oid::of(b"\x2b\x06\x01\x05\x05\x02");
pub const PRINCIPAL_NAME: Oid = Oid::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");
pub const HOST_SERVICE_NAME: Oid = Oid::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04");

macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: each symbol is given the signature that its header declares.
            unsafe {
                let loaded = libloading::Library::new(FILE)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
            }
        }
    };
}

functions! {
    gss_import_name(&mut u32, &Buffer, &Oid, &mut Handle) -> u32;
    gss_display_name(&mut u32, Handle, &mut Buffer, Handle) -> u32;
    gss_release_name(&mut u32, &mut Handle) -> u32;
    gss_acquire_cred_from(
        &mut u32, Handle, u32, &List<Oid>, c_int, Option<&Store>, &mut Handle, Handle, Handle
    ) -> u32;
    gss_set_neg_mechs(&mut u32, Handle, &List<Oid>) -> u32;
    gss_release_cred(&mut u32, &mut Handle) -> u32;
    gss_init_sec_context(
        &mut u32, Handle, &mut Handle, Handle, &Oid, u32, u32, Handle, &Buffer, Handle,
        &mut Buffer, Handle, Handle
    ) -> u32;
    gss_accept_sec_context(
        &mut u32, &mut Handle, Handle, &Buffer, Handle, &mut Handle, Handle, &mut Buffer, Handle,
        Handle, Handle
    ) -> u32;
    gss_delete_sec_context(&mut u32, &mut Handle, Handle) -> u32;
    gss_wrap(&mut u32, Handle, c_int, u32, &Buffer, &mut c_int, &mut Buffer) -> u32;
    gss_unwrap(&mut u32, Handle, &Buffer, &mut Buffer, &mut c_int, Handle) -> u32;
    gss_release_buffer(&mut u32, &mut Buffer) -> u32;
    gss_display_status(&mut u32, u32, c_int, Handle, &mut u32, &mut Buffer) -> u32;
    krb5_init_context(&mut Handle) -> i32;
    krb5_free_context(Handle) -> ();
    krb5_get_error_message(Handle, i32) -> *mut c_char;
    krb5_free_error_message(Handle, *mut c_char) -> ();
    krb5_get_default_realm(Handle, &mut *mut c_char) -> i32;
    krb5_free_string(Handle, *mut c_char) -> ();
    krb5_kt_resolve(Handle, *const c_char, &mut Handle) -> i32;
    krb5_kt_close(Handle, Handle) -> i32;
    krb5_kt_start_seq_get(Handle, Handle, &mut Handle) -> i32;
    krb5_kt_next_entry(Handle, Handle, *mut KeytabEntry, &mut Handle) -> i32;
    krb5_kt_end_seq_get(Handle, Handle, &mut Handle) -> i32;
    krb5_free_keytab_entry_contents(Handle, *mut KeytabEntry) -> i32;
    krb5_unparse_name(Handle, Handle, &mut *mut c_char) -> i32;
}

pub fn library() -> Result<&'static Library, Error> {
    static LOADED: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(load);
    LOADED.as_ref().map_err(|error| {
        let cause = std::error::Error::source(error).unwrap_or(error);
        Error::new(format!(
            "Kerberos needs {FILE}, which cannot be loaded ({cause}); install libgssapi-krb5-2 on \
             Debian or Ubuntu, or krb5-libs on Red Hat"
        ))
    })
}

impl Library {
    /// Makes a GSSAPI call, which is given the place for its minor status. Gives whether the peer
    /// has to answer.
    pub fn call(&self, function: impl FnOnce(&mut u32) -> u32) -> Result<bool, Error> {
        let mut minor = 0;
        match function(&mut minor) {
            0 => Ok(false),
            1 => Ok(true),
            // Replayed and reordered messages end here too, though GSSAPI only warns of them.
            major if minor == 0 => Err(Error::explaining(&self.words_for(major, MAJOR_CODE))),
            _ => Err(Error::explaining(&self.words_for(minor, MINOR_CODE))),
        }
    }

    fn words_for(&self, status: u32, kind: c_int) -> String {
        let mut words = Buffer::of(&[]);
        // SAFETY: the library fills the buffer, or leaves it empty.
        unsafe {
            (self.gss_display_status)(&mut 0, status, kind, null_mut(), &mut 0, &mut words);
            String::from_utf8_lossy(&self.take(words)).trim_end_matches('\0').into()
        }
    }

    /// # Safety
    /// The buffer is empty, or the library has filled it.
    pub unsafe fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.value.is_null() {
            return Vec::new();
        }
        // SAFETY: it holds `length` bytes until it is released.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value.cast(), buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }

    pub fn no_name(&self) -> Owned {
        Owned { handle: null_mut(), release: self.gss_release_name }
    }

    pub fn no_credential(&self) -> Owned {
        Owned { handle: null_mut(), release: self.gss_release_cred }
    }

    pub fn name(&self, text: &str, kind: &Oid) -> Result<Owned, Error> {
        let (mut name, text) = (self.no_name(), Buffer::of(text.as_bytes()));
        // SAFETY: the text outlives the call, which copies it.
        self.call(|minor| unsafe { (self.gss_import_name)(minor, &text, kind, &mut name.handle) })?;
        Ok(name)
    }
}

/// A name or a credential, or none yet.
pub struct Owned {
    pub handle: Handle,
    release: unsafe extern "C" fn(&mut u32, &mut Handle) -> u32,
}

// SAFETY: the library's objects belong to no thread.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: it came from the library, and is released once.
            unsafe { (self.release)(&mut 0, &mut self.handle) };
        }
    }
}

impl Buffer {
    /// Lends the bytes to a call that only reads them. An empty one takes a call's output.
    pub fn of(bytes: &[u8]) -> Self {
        let value = if bytes.is_empty() { null_mut() } else { bytes.as_ptr().cast_mut().cast() };
        Self { length: bytes.len(), value }
    }
}

impl Oid {
    const fn of(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, elements: bytes.as_ptr() }
    }
}

impl<T> List<T> {
    pub fn of(elements: &[T]) -> Self {
        Self { count: elements.len(), elements: elements.as_ptr() }
    }
}

/// # Safety
/// The text is the library's, and ends with a NUL.
pub unsafe fn text_at(text: *const c_char) -> String {
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}
