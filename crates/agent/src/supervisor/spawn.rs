//! Starts a container's first process, and says why when it cannot.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use creel_types::node::Exit;
use rustix::fs::{Mode, OFlags, open};
use rustix::io::Errno;
use rustix::process::{chdir, getpid, set_child_subreaper, setsid};

use super::protocol::Spawn;
use super::vfork;
use crate::account::Account;
use crate::launch::Failure;
use crate::tree::EXPENDABLE;

// Only an error number gets out of the child. These two cannot come from `exec`.
const CANNOT_CONFINE: Errno = Errno::NOTRECOVERABLE;
const CANNOT_ENTER: Errno = Errno::NOTEMPTY;

pub struct Child {
    pub pid: i32,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

/// The process joins its control group through `doors`, or without one becomes a subreaper.
pub fn spawn(order: &Spawn, doors: Option<Arc<[File]>>) -> Result<Child, Failure> {
    let Some((program, arguments)) = order.arguments.split_first() else {
        return Err(Failure::new(Exit::BadLaunch(127), "the command is empty; name a program"));
    };
    let start = || {
        let directory = CString::new(order.directory.as_os_str().as_bytes())?;
        let become_user =
            order.terms.account.as_ref().filter(|_| !order.is_sandbox).map(Account::becomer);
        let has_lent = order.terms.has_lent();
        let confine = move || {
            setsid()?;
            if has_lent {
                let score = open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty())?;
                File::from(score).write_all(EXPENDABLE)?;
            }
            match &doors {
                Some(doors) => doors.iter().try_for_each(|mut door| door.write_all(b"0"))?,
                None => set_child_subreaper(Some(getpid()))?,
            }
            become_user.as_ref().map_or(Ok(()), |become_user| become_user())
        };
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let prepare = || {
            confine().map_err(|_: io::Error| CANNOT_CONFINE)?;
            chdir(directory.as_c_str()).map_err(|_| CANNOT_ENTER)
        };
        let stdin = File::open("/dev/null")?;
        let streams = [stdin.as_fd(), stdout_end.as_fd(), stderr_end.as_fd()];
        // SAFETY: `prepare` makes system calls only; it takes no lock and allocates nothing.
        #[allow(unsafe_code)]
        let pid =
            unsafe { vfork::spawn((program, arguments), &order.environment, streams, prepare) }?;
        Ok(Child { pid, stdout: stdout.into(), stderr: stderr.into() })
    };
    start().map_err(|error| explain(&error, program, order))
}

fn explain(error: &io::Error, program: &str, order: &Spawn) -> Failure {
    let (exit, why) = match Errno::from_io_error(error) {
        Some(Errno::NOENT) if let Some(why) = bad_first_line(program, order) => {
            (Exit::BadLaunch(127), why.into())
        }
        Some(Errno::NOENT | Errno::NOTDIR) => (
            Exit::BadLaunch(127),
            "this node has no such program; check its name and PATH, or install it".into(),
        ),
        Some(Errno::ACCESS) => {
            (Exit::BadLaunch(126), "permission denied; is it an executable file?".into())
        }
        Some(CANNOT_ENTER) => (
            Exit::BadLaunch(126),
            format!(
                "the folder {} is missing or closed on this node; run from one that every node has",
                order.directory.display()
            ),
        ),
        Some(CANNOT_CONFINE) => {
            (Exit::NodeFault, "the node could not set its cgroup or user".into())
        }
        Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => {
            (Exit::NodeFault, error.to_string())
        }
        _ => (Exit::BadLaunch(126), error.to_string()),
    };
    Failure::new(exit, format!("cannot run `{program}`: {why}"))
}

/// The kernel calls a script missing when it is its interpreter that is. The line itself is not
/// quoted, since the job's user may have no right to read it.
fn bad_first_line(program: &str, order: &Spawn) -> Option<&'static str> {
    let path = order.environment.get("PATH").filter(|_| !program.contains('/'));
    let folders = std::env::split_paths(path.map_or("", String::as_str));
    let mut files = folders.map(|folder| order.directory.join(folder).join(program));
    let file = files.find(|file| file.is_file())?;
    let mut start = [0; 256];
    let flags = OFlags::NONBLOCK.bits() as i32;
    let length =
        File::options().read(true).custom_flags(flags).open(file).ok()?.read(&mut start).ok()?;
    let line = start[..length].strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    Some(match line.ends_with(b"\r") {
        true => "it has CRLF line ends, so its #! line names no interpreter",
        false => "this node lacks the interpreter that its #! line names",
    })
}
