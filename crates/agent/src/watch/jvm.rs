//! Finds a container's JVM, and asks it questions through HotSpot's attach socket.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use procfs::process::{MMapPath, Process};
use rustix::fs::OFlags;
use rustix::process::{Gid, Signal, Uid, geteuid};
use rustix::thread::{set_thread_res_gid, set_thread_res_uid};

use super::counters::{Counters, Reading};
use crate::tree::{processes, send};

/// A thrashing JVM answers only between collections.
const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: u64 = 8 << 20;

pub struct Jvm {
    pub pid: i32,
    /// What it calls itself, which in an image is another number.
    own_pid: i32,
    counters: Option<Counters>,
    /// A JVM that forbids attaching prints a dump to its own log at each try, so it gets one.
    signalled: AtomicBool,
}

impl Jvm {
    /// Of several, the one with the largest heap.
    pub fn among(pids: &[i32]) -> Option<Self> {
        let is_java =
            |process: &Process| process.exe().is_ok_and(|program| program.ends_with("java"));
        let jvms = processes(pids).filter(is_java).map(|process| {
            let own_pid = own_pid(&process);
            let counters = find_counters(&process, own_pid);
            Self { pid: process.pid, own_pid, counters, signalled: AtomicBool::new(false) }
        });
        jvms.max_by_key(|jvm| jvm.read().map(|reading| reading.max_heap))
    }

    pub fn has_counters(&self) -> bool {
        self.counters.is_some()
    }

    pub fn read(&self) -> Option<Reading> {
        self.counters.as_ref()?.read()
    }

    pub fn awaits_waking(&self) -> bool {
        let allowed = self.counters.as_ref().is_some_and(|counters| counters.allows_attaching);
        allowed && !self.signalled.load(Ordering::Relaxed)
    }

    /// Starts the JVM's listener, which takes a little heap: by the time of a thrash there is none.
    pub fn wake(&self) {
        self.attach();
        self.signalled.store(true, Ordering::Relaxed);
    }

    pub fn thread_dump(&self) -> Option<String> {
        self.ask("threaddump", "")
    }

    /// Counts dead objects too, which spares the JVM one more full collection.
    pub fn class_histogram(&self) -> Option<String> {
        self.ask("inspectheap", "-all")
    }

    fn ask(&self, command: &str, argument: &str) -> Option<String> {
        let mut socket = self.attach()?;
        socket.set_read_timeout(Some(PATIENCE)).ok()?;
        socket.write_all(format!("1\0{command}\0{argument}\0\0\0").as_bytes()).ok()?;
        let mut answer = Vec::new();
        socket.take(LARGEST_ANSWER).read_to_end(&mut answer).ok()?;
        Some(String::from_utf8_lossy(answer.strip_prefix(b"0\n")?).into_owned())
    }

    /// Java 8 heeds only its own user, and not even root: it would take the signal for a request to
    /// print its threads. So root asks from a thread that has become that user.
    fn attach(&self) -> Option<UnixStream> {
        let attach = || self.connect().or_else(|| self.wake_listener());
        if !geteuid().is_root() {
            return attach();
        }
        let status = Process::new(self.pid).ok()?.status().ok()?;
        let (uid, gid) = (Uid::from_raw(status.euid), Gid::from_raw(status.egid));
        let as_its_user = || {
            // The real user stays root, so that the JVM's user cannot signal the agent.
            set_thread_res_gid(None, gid, None)
                .and_then(|()| set_thread_res_uid(None, uid, None))
                .ok()?;
            attach()
        };
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, as_its_user).ok()?.join().ok()?
        })
    }

    /// One of the files by which it is attached to, in the `/tmp` that it sees.
    fn file(&self, kind: &str) -> String {
        format!("/proc/{}/root/tmp/.{kind}_pid{}", self.pid, self.own_pid)
    }

    fn connect(&self) -> Option<UnixStream> {
        let socket = UnixStream::connect(self.file("java")).ok()?;
        // Anyone can make a socket of that name.
        (getsockopt(&socket, PeerCredentials).ok()?.pid() == self.pid).then_some(socket)
    }

    fn wake_listener(&self) -> Option<UnixStream> {
        // QUIT would kill a JVM that does not catch it, as under `-Xrs`.
        let caught = Process::new(self.pid).ok()?.status().ok()?.sigcgt;
        let forbidden = self.counters.as_ref().is_some_and(|counters| !counters.allows_attaching);
        if forbidden
            || caught & (1 << (Signal::QUIT.as_raw() - 1)) == 0
            || self.signalled.swap(true, Ordering::Relaxed)
        {
            return None;
        }
        let request = self.file("attach");
        let _ = File::create_new(&request);
        send(self.pid, Signal::QUIT);
        let pause = Duration::from_millis(50);
        let socket = (0..PATIENCE.as_millis() / pause.as_millis()).find_map(|_| {
            thread::sleep(pause);
            self.connect()
        });
        let _ = fs::remove_file(request);
        socket
    }
}

impl Drop for Jvm {
    /// A JVM that is killed leaves its socket behind.
    fn drop(&mut self) {
        if self.signalled.load(Ordering::Relaxed) && Process::new(self.pid).is_err() {
            let _ = fs::remove_file(format!("/tmp/.java_pid{}", self.pid));
        }
    }
}

fn own_pid(process: &Process) -> i32 {
    process.status().ok().and_then(|status| status.nspid?.pop()).unwrap_or(process.pid)
}

/// The process's own map names the file, whatever its user, and rules out a dead JVM's.
fn find_counters(process: &Process, own_pid: i32) -> Option<Counters> {
    let name = own_pid.to_string();
    let path = process.maps().ok()?.into_iter().find_map(|map| match map.pathname {
        MMapPath::Path(path)
            if path.to_str()?.contains("/hsperfdata_") && path.ends_with(&name) =>
        {
            Some(path)
        }
        _ => None,
    })?;
    let path = format!("/proc/{}/root{}", process.pid, path.display());
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
    Counters::open(File::options().read(true).custom_flags(flags.bits() as i32).open(path).ok()?)
}
