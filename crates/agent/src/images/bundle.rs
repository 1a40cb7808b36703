//! Writes the folder from which a sandbox starts one container. Only the agent may enter it.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::pull::Pulled;
use super::{Bind, nvidia};
use crate::account::Account;
use crate::supervisor::protocol::Spawn;

pub const PLAN: &str = "plan-v1.json";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The host's network needs the host's names.
const FROM_HOST: [&str; 2] = ["/etc/hosts", "/etc/resolv.conf"];

/// What the sandbox does before it calls the runtime. Its paths are from the bundle.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub runtime: PathBuf,
    /// The topmost first.
    pub layers: Vec<String>,
    /// Paths with no link in them that the job asked for. Each is opened with the account's rights.
    pub mounts: Vec<(PathBuf, String)>,
    pub account: Option<Account>,
}

pub struct Bundle<'a> {
    pub folder: &'a Path,
    pub runtime: &'a Path,
    pub image: &'a Pulled,
    pub spawn: &'a Spawn,
    /// Chosen by the node, and by the job.
    pub own: Vec<Bind>,
    pub asked: Vec<Bind>,
}

impl Bundle<'_> {
    pub fn write(&self) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(self.folder)?;
        for (name, mode) in
            [("rootfs", 0o755), ("work", 0o700), ("upper", 0o755), ("upper/tmp", 0o1777)]
        {
            fs::create_dir(self.folder.join(name))?;
            fs::set_permissions(self.folder.join(name), Permissions::from_mode(mode))?;
        }
        // The kernel refuses a layer twice, and the upper of the two hides the lower.
        let mut layers = Vec::new();
        for (at, layer) in self.image.layers.iter().enumerate().rev() {
            if !self.image.layers[at + 1..].contains(layer) {
                layers.push(format!("l{at}"));
                symlink(layer, self.folder.join(format!("l{at}")))?;
            }
        }
        let mounts =
            self.asked.iter().enumerate().map(|(at, it)| (it.source.clone(), format!("m{at}")));
        let account = self.spawn.terms.account.clone();
        let plan = Plan { runtime: self.runtime.into(), layers, mounts: mounts.collect(), account };
        fs::write(self.folder.join(PLAN), serde_json::to_vec(&plan)?)?;
        fs::write(self.folder.join("config.json"), serde_json::to_vec(&self.spec(&plan)?)?)
    }

    /// Without root, the agent's user is the sandbox's root.
    fn ids(&self) -> (u32, u32, &[u32]) {
        self.spawn.terms.account.as_ref().map_or((0, 0, &[]), Account::ids)
    }

    /// A JVM stops if its user has no name.
    fn name_the_user(&self) -> io::Result<[Bind; 2]> {
        let ((uid, gid, _), home) = (self.ids(), self.spawn.directory.display());
        let user = self.spawn.terms.grant.user.replace([':', '\n'], "_");
        let write = |name: &str, text: String| {
            let source = self.folder.join(name);
            fs::write(&source, text)?;
            fs::set_permissions(&source, Permissions::from_mode(0o644))?;
            io::Result::Ok(Bind {
                source,
                destination: Path::new("/etc").join(name),
                writable: false,
            })
        };
        Ok([
            write(
                "passwd",
                format!("{user}:x:{uid}:{gid}::{home}:/bin/sh\nroot:x:0:0::/root:/bin/sh\n"),
            )?,
            write("group", format!("{user}:x:{gid}:\nroot:x:0:\n"))?,
        ])
    }

    fn environment(&self) -> Vec<String> {
        let (home, user) =
            (self.spawn.directory.to_string_lossy(), self.spawn.terms.grant.user.as_str());
        let of_image = self.image.environment.iter().filter_map(|it| it.split_once('='));
        let of_user = [("HOME", &*home), ("USER", user), ("LOGNAME", user)];
        let of_job =
            self.spawn.environment.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let all = [("PATH", DEFAULT_PATH)].into_iter().chain(of_image).chain(of_user).chain(of_job);
        let mut all: BTreeMap<_, String> = all.map(|(name, value)| (name, value.into())).collect();
        if !self.spawn.terms.gpus.is_empty() {
            for list in ["PATH", "LD_LIBRARY_PATH"] {
                all.entry(list)
                    .and_modify(|it| *it += &format!(":{}", nvidia::FOLDER))
                    .or_insert(nvidia::FOLDER.into());
            }
        }
        all.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
    }

    fn mounts(&self, plan: &Plan) -> io::Result<Vec<Value>> {
        let shared_memory = format!("size={}m", self.spawn.terms.grant.resources.memory.0);
        let mount = |kind: &str, source: &Path, destination: &Path, options: &[&str]| json!({"type": kind, "source": source, "destination": destination, "options": options});
        let made = |kind: &str, at: &str, options: &[&str]| {
            mount(kind, kind.as_ref(), at.as_ref(), options)
        };
        let system = [
            made("proc", "/proc", &["nosuid", "nodev", "noexec"]),
            made("tmpfs", "/dev", &["nosuid", "mode=755", "size=1m"]),
            made("devpts", "/dev/pts", &["nosuid", "noexec", "newinstance", "ptmxmode=0666"]),
            made("tmpfs", "/dev/shm", &["nosuid", "nodev", "mode=1777", &shared_memory]),
            // A JVM reads its limits from the cgroups in it.
            mount(
                "bind",
                "/sys".as_ref(),
                "/sys".as_ref(),
                &["rbind", "ro", "nosuid", "nodev", "noexec"],
            ),
        ];
        let of_host = FROM_HOST
            .iter()
            .map(Path::new)
            .filter(|it| it.exists())
            .map(|it| Bind::same(it, false));
        let opened = |(bind, (_, name)): (&Bind, &(_, String))| Bind {
            source: self.folder.join(name),
            ..bind.clone()
        };
        let gpus = if self.spawn.terms.gpus.is_empty() { &[] } else { nvidia::BINDS.as_slice() };
        let binds = of_host
            .chain(self.name_the_user()?)
            .chain(self.asked.iter().zip(&plan.mounts).map(opened));
        let binds = binds.chain(self.own.iter().chain(gpus).cloned()).map(|it| {
            mount(
                "bind",
                &it.source,
                &it.destination,
                &["bind", if it.writable { "rw" } else { "ro" }],
            )
        });
        Ok(system.into_iter().chain(binds).collect())
    }

    /// The sandbox has made the namespace for processes, and the supervisor the cgroup.
    fn spec(&self, plan: &Plan) -> io::Result<Value> {
        let (uid, gid, groups) = self.ids();
        Ok(json!({
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {
                "args": self.spawn.arguments,
                "env": self.environment(),
                "cwd": self.spawn.directory,
                "user": {"uid": uid, "gid": gid, "additionalGids": groups},
                "capabilities": {},
                "noNewPrivileges": true,
            },
            "mounts": self.mounts(plan)?,
            "linux": {
                "namespaces": [{"type": "mount"}, {"type": "ipc"}],
                "readonlyPaths": ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"],
            },
        }))
    }
}
