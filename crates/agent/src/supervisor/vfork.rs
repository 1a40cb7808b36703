//! Starts a program in a child that borrows our memory until then.
//!
//! The standard library forks whenever a child has to prepare itself, and copying the page tables
//! and faulting the pages back cost a quarter of a short task.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr;

use nix::libc;
use nix::sched::{CloneFlags, clone};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use rustix::io::Errno;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

const STACK: usize = 128 << 10;
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// Those that the supervisor handles or ignores. A handler of ours must not run in the child.
const CHANGED_SIGNALS: [Signal; 3] = [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGPIPE];

/// Texts, and the list of their addresses that `execve` takes.
struct Texts(Vec<CString>);

impl Texts {
    fn new(texts: impl Iterator<Item = String>) -> io::Result<Self> {
        Ok(Self(texts.map(CString::new).collect::<Result<_, _>>()?))
    }

    fn addresses(&self) -> Vec<*const c_char> {
        self.0.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect()
    }
}

/// Finds the program as `execvp` does, but on the `PATH` of `environment`. Gives the child's id.
///
/// # Safety
/// `prepare` runs in the child. It may make system calls only: no allocation, lock or panic.
#[allow(unsafe_code)]
pub unsafe fn spawn(
    (program, arguments): (&str, &[String]),
    environment: &BTreeMap<String, String>,
    [stdin, stdout, stderr]: [BorrowedFd; 3],
    prepare: impl Fn() -> Result<(), Errno>,
) -> io::Result<i32> {
    let path = environment.get("PATH").map_or(DEFAULT_PATH, String::as_str);
    let folders = if program.contains('/') { "" } else { path }.split(':');
    let files = Texts::new(
        folders.map(|it| if it.is_empty() { program.into() } else { format!("{it}/{program}") }),
    )?;
    // With a place in front for the shell, which runs a script that has no `#!` line.
    let words = ["/bin/sh", program].into_iter().map(String::from).chain(arguments.iter().cloned());
    let words = Texts::new(words)?;
    let variables = Texts::new(environment.iter().map(|(name, value)| format!("{name}={value}")))?;
    let (mut argv, envp) = (words.addresses(), variables.addresses());
    let last_error = || Errno::from_raw_os_error(nix::errno::Errno::last_raw());

    let mut start = || {
        dup2_stdin(stdin).and_then(|()| dup2_stdout(stdout)).and_then(|()| dup2_stderr(stderr))?;
        for changed in CHANGED_SIGNALS {
            // SAFETY: the child has a table of handlers of its own.
            let _ = unsafe { signal(changed, SigHandler::SigDfl) };
        }
        prepare()?;
        let _ = SigSet::empty().thread_set_mask();
        let mut worst = Errno::NOENT;
        for file in &files.0 {
            // SAFETY: both lists end in a null, and point to texts that outlive the child's use.
            unsafe { libc::execve(file.as_ptr(), argv[1..].as_ptr(), envp.as_ptr()) };
            match last_error() {
                Errno::NOEXEC => {
                    argv[1] = file.as_ptr();
                    // SAFETY: as above.
                    unsafe { libc::execve(argv[0], argv.as_ptr(), envp.as_ptr()) };
                    return Err(Errno::NOEXEC);
                }
                Errno::NOENT | Errno::NOTDIR => {}
                Errno::ACCESS => worst = Errno::ACCESS,
                other => return Err(other),
            }
        }
        Err::<(), _>(worst)
    };
    let failure = Cell::new(None);
    let child = Box::new(|| {
        failure.set(start().err());
        127
    });

    thread_local!(static CHILD_STACK: RefCell<Vec<u8>> = RefCell::new(vec![0; STACK]));
    let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: this thread sleeps until the child has left our memory, by `execve` or by ending.
    let pid = CHILD_STACK
        .with_borrow_mut(|stack| unsafe { clone(child, stack, flags, Some(libc::SIGCHLD)) });
    mask.thread_set_mask()?;
    failure.get().map_or(Ok(pid?.as_raw()), |error| Err(error.into()))
}
