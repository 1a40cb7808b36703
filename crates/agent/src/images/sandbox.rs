//! The first process of a container that has an image.
//!
//! In namespaces of its own it stacks the layers, and has the OCI runtime start the command. The
//! runtime finds the cgroups read-only, and so leaves the command in the one that the supervisor
//! chose. A child of this process is the container's process 1: were the command that, the kernel
//! would drop the signals for which it has no handler.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, exit};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::unistd::{ForkResult, fork};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind, mount_change, mount_remount,
};
use rustix::process::{WaitOptions, getegid, geteuid, wait};

use super::bundle::{PLAN, Plan};
use crate::account::blocking_as;

/// The statuses that `docker run` gives too.
const CANNOT_SET_UP: i32 = 125;
const CANNOT_RUN: i32 = 126;
const NO_SUCH_PROGRAM: i32 = 127;
/// Each bundle has its own state, so all the runtime's containers can have one name.
const NAME: &str = "creel";
/// Holds the number that process 1 has outside.
const INIT: &str = "init.pid";
const COMMAND: &str = "command.pid";
const HARMLESS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

/// Runs the container of a bundle, and ends as its command does. The process must have one thread.
pub fn run_sandbox(bundle: &Path) -> ! {
    let status = run(bundle).unwrap_or_else(|error| failure(&error));
    if let Some(signal) = status.signal().and_then(|number| Signal::try_from(number).ok()) {
        // SAFETY: the default action runs none of our code.
        #[allow(unsafe_code)]
        let _ = unsafe { nix::sys::signal::signal(signal, nix::sys::signal::SigHandler::SigDfl) };
        let _ =
            rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        let _ = SigSet::all().thread_unblock().and_then(|()| raise(signal));
    }
    exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

/// Runs another command in the container of a bundle, on a terminal of that kind if one is given.
pub fn enter_sandbox(bundle: &Path, terminal: Option<&str>, command: &[String]) -> ! {
    let enter = || {
        let plan: Plan = serde_json::from_slice(&fs::read(bundle.join(PLAN))?)?;
        // A container counts as running a moment before its runtime has started the command.
        for _ in (0..200).take_while(|_| bundle.exists() && !bundle.join(COMMAND).exists()) {
            std::thread::sleep(Duration::from_millis(50));
        }
        let init = fs::read_to_string(bundle.join(INIT))?;
        let own = (!geteuid().is_root()).then_some("user").into_iter().chain(["pid", "mnt"]);
        let spaces = own.map(|kind| File::open(format!("/proc/{init}/ns/{kind}")));
        for space in spaces.collect::<io::Result<Vec<_>>>()? {
            setns(space, CloneFlags::empty())?;
        }
        let flags = terminal.map(|kind| ["--tty".into(), format!("--env=TERM={kind}")]);
        let mut runtime = runtime(&plan);
        runtime
            .current_dir(bundle)
            .arg("exec")
            .args(flags.into_iter().flatten())
            .arg(NAME)
            .args(command);
        anyhow::Ok(runtime.status()?)
    };
    exit(enter().unwrap_or_else(|error| failure(&error)).code().unwrap_or(CANNOT_RUN))
}

fn failure(error: &anyhow::Error) -> ExitStatus {
    eprintln!("Error: the node cannot set up the container's image: {error:#}");
    exited(CANNOT_SET_UP)
}

fn exited(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}

fn run(bundle: &Path) -> Result<ExitStatus> {
    std::env::set_current_dir(bundle)?;
    let plan: Plan = serde_json::from_slice(&fs::read(PLAN)?)?;
    let is_root = geteuid().is_root();
    if !is_root {
        become_root_of_own()
            .context("its user may not make a user namespace; run the agent as root")?;
    }
    unshare(CloneFlags::CLONE_NEWNS).context("it may not make a mount namespace")?;
    mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)?;
    stack_layers(&plan, is_root).context(
        "the kernel refuses an overlay in its folder; give the agent a --dir on ext4 or XFS",
    )?;
    for (source, name) in &plan.mounts {
        open_mount(&plan, source, name)
            .with_context(|| format!("cannot mount {}", source.display()))?;
    }
    freeze_cgroups()?;

    unshare(CloneFlags::CLONE_NEWPID)?;
    let (mut outcome, teller) = io::pipe()?;
    // SAFETY: no other thread is left, so the child may do anything.
    #[allow(unsafe_code)]
    let ForkResult::Parent { child } = (unsafe { fork() })? else { be_init(&plan, teller) };
    drop(teller);
    // The command gets its own TERM, and how it ends is what counts.
    SigSet::from(Signal::SIGTERM).thread_block()?;
    fs::write(INIT, child.to_string())?;
    let mut status = [0; 4];
    let is_told = outcome.read_exact(&mut status).is_ok();
    Ok(ExitStatus::from_raw(if is_told {
        i32::from_ne_bytes(status)
    } else {
        Signal::SIGKILL as i32
    }))
}

fn become_root_of_own() -> Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("0 {uid} 1"))?;
    Ok(fs::write("/proc/self/gid_map", format!("0 {gid} 1"))?)
}

fn stack_layers(plan: &Plan, is_root: bool) -> Result<()> {
    let marks = if is_root { "" } else { ",userxattr" };
    let options = format!("lowerdir={},upperdir=upper,workdir=work{marks}", plan.layers.join(":"));
    let stack = |more: &str| {
        let options = CString::new(options.clone() + more)?;
        anyhow::Ok(mount(
            "overlay",
            "rootfs",
            "overlay",
            MountFlags::NOSUID | MountFlags::NODEV,
            &*options,
        )?)
    };
    // Without it, each container's end flushes the whole disk. Linux has it from 5.10.
    stack(",volatile").or_else(|_| stack(""))?;
    // The kernel makes these with no rights at all, and only root could then remove them.
    for folder in ["work/work", "work/work/incompat", "work/work/incompat/volatile"] {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    }
    Ok(())
}

/// What is mounted is what was opened, so no link that the job makes meanwhile can divert it.
fn open_mount(plan: &Plan, source: &Path, name: &str) -> Result<()> {
    let open = || rustix::fs::open(source, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let opened = File::from(blocking_as(plan.account.as_ref(), open)??);
    let handle = format!("/proc/self/fd/{}", opened.as_raw_fd());
    ensure!(fs::read_link(&handle)? == source, "it has just become a link");
    if opened.metadata()?.is_dir() {
        fs::create_dir(name)?
    } else {
        fs::write(name, "")?
    }
    Ok(mount_bind(handle, name)?)
}

fn freeze_cgroups() -> Result<()> {
    let mounts = procfs::process::Process::myself()?.mountinfo()?;
    for found in mounts.iter().filter(|it| it.fs_type.starts_with("cgroup")) {
        mount_remount(&found.mount_point, MountFlags::BIND | MountFlags::RDONLY | HARMLESS, "")
            .with_context(|| format!("cannot make {} read-only", found.mount_point.display()))?;
    }
    Ok(())
}

/// Tells how the command ended, and stays for as long as anything that it started.
fn be_init(plan: &Plan, mut teller: PipeWriter) -> ! {
    let command = start(plan).unwrap_or_else(|error| Err(failure(&error)));
    let mut tell = |status: i32| drop(teller.write_all(&status.to_ne_bytes()));
    if let Err(status) = command {
        tell(status.into_raw());
    }
    while let Ok(Some((pid, status))) = wait(WaitOptions::empty()) {
        if command == Ok(pid.as_raw_nonzero().get()) {
            tell(status.as_raw());
        }
    }
    exit(0)
}

/// Gives the command's process, or the status for the runtime's refusal, which that has printed.
fn start(plan: &Plan) -> Result<Result<i32, ExitStatus>> {
    mount("proc", "/proc", "proc", HARMLESS, None).context("cannot mount /proc")?;
    let mut runtime = runtime(plan);
    runtime.args([
        "--log",
        "runtime.log",
        "run",
        "--detach",
        "--no-new-keyring",
        "--pid-file",
        COMMAND,
        NAME,
    ]);
    if runtime.status().with_context(|| format!("cannot run {}", plan.runtime.display()))?.success()
    {
        return Ok(Ok(fs::read_to_string(COMMAND)?.trim().parse()?));
    }
    let said = fs::read_to_string("runtime.log").unwrap_or_default();
    let is_missing =
        said.contains("exec: ") && (said.contains("not found") || said.contains("no such file"));
    Ok(Err(exited(if is_missing { NO_SUCH_PROGRAM } else { CANNOT_RUN })))
}

fn runtime(plan: &Plan) -> Command {
    let mut runtime = Command::new(&plan.runtime);
    runtime.args(["--root", "state", "--rootless", "true"]);
    runtime
}
