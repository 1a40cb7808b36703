//! Starts a command beside a container's own processes, on pipes or on a terminal.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;

use creel_api::exec::Size;
use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use rustix::io::ioctl_fionbio;
use rustix::process::{
    Pid, Signal, chdir, getpid, ioctl_tiocsctty, kill_process_group, set_child_subreaper, setsid,
};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};

use super::command::Entry;
use crate::account::Account;
use crate::tree::Tree;

/// Dropping it kills all that it started.
pub struct Process {
    pub child: Child,
    pub tree: Tree,
    group: Option<Pid>,
}

pub struct Streams {
    pub input: Sender,
    pub stdout: Receiver,
    /// A terminal has one stream for both.
    pub stderr: Option<Receiver>,
}

/// It joins the container's control group, if there is one, through `doors`.
pub fn start(
    entry: Entry,
    doors: Vec<File>,
    terminal: Option<Size>,
) -> io::Result<(Process, Streams)> {
    let (program, arguments) =
        entry.arguments.split_first().ok_or_else(|| io::Error::other("name a program"))?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(entry.environment);
    let streams = match terminal {
        Some(size) => on_terminal(&mut command, size, entry.account.as_ref())?,
        None => on_pipes(&mut command)?,
    };
    let directory = CString::new(entry.directory.as_os_str().as_bytes())?;
    let become_user = entry.account.as_ref().map(Account::becomer);
    // SAFETY: the closure makes system calls only; it takes no lock and allocates nothing. Its
    // standard input is open by the time that it runs.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            terminal.map(|_| ioctl_tiocsctty(BorrowedFd::borrow_raw(0))).transpose()?;
            set_child_subreaper(Some(getpid()))?;
            doors.iter().try_for_each(|mut door| door.write_all(b"0"))?;
            become_user.as_ref().map_or(Ok(()), |become_user| become_user())?;
            // The folder may have been deleted under the container.
            Ok(chdir(directory.as_c_str()).or_else(|_| chdir(c"/"))?)
        });
    }
    let child = command.spawn()?;
    let pid = child.id().unwrap_or_default() as i32;
    Ok((Process { child, tree: Tree::beneath(pid), group: Pid::from_raw(pid) }, streams))
}

fn on_pipes(command: &mut Command) -> io::Result<Streams> {
    let ((stdin, input), (stdout, stdout_end), (stderr, stderr_end)) =
        (io::pipe()?, io::pipe()?, io::pipe()?);
    command.stdin(stdin).stdout(stdout_end).stderr(stderr_end);
    Ok(Streams {
        input: Sender::from_owned_fd(input.into())?,
        stdout: Receiver::from_owned_fd(stdout.into())?,
        stderr: Some(Receiver::from_owned_fd(stderr.into())?),
    })
}

fn on_terminal(command: &mut Command, size: Size, user: Option<&Account>) -> io::Result<Streams> {
    let ours = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
    grantpt(&ours)?;
    unlockpt(&ours)?;
    let path = ptsname_r(&ours)?;
    user.map(|user| user.give(path.as_ref())).transpose()?;
    let flags = OFlag::O_NOCTTY.bits();
    let theirs = File::options().read(true).write(true).custom_flags(flags).open(path)?;
    command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
    let ours = OwnedFd::from(ours);
    ioctl_fionbio(&ours, true)?;
    let input = Sender::from_owned_fd_unchecked(ours.try_clone()?)?;
    resize(&input, size);
    Ok(Streams { input, stdout: Receiver::from_owned_fd_unchecked(ours)?, stderr: None })
}

/// Does nothing to a pipe.
pub fn resize(input: &Sender, Size { rows, columns }: Size) {
    let _ =
        tcsetwinsize(input, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 });
}

impl Process {
    pub fn kill(&mut self) {
        if let Some(group) = self.group.take() {
            self.tree.signal(Signal::KILL);
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
