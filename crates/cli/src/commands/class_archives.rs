//! Class-data archives for the drivers that this user starts, and the flag for those of a node.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result};
use creel_agent::{ClassArchive, ClassArchives, SparkJvm};

use crate::locate::write_whole;

/// In an archive's folder: what it is made from. Its date is that of the last use.
const RECIPE: &str = "recipe.json";
const MOST_KEPT: usize = 4;
/// Spark's launcher ends with `exec` of the JVM's command line, which only it can work out.
const WITH_OUR_EXEC: &str =
    r#"creel=$1; shift; exec() { builtin exec "$creel" start-driver -- "$@"; }; . "$0""#;

#[derive(clap::Args)]
pub struct Flag {
    /// Start Spark's JVMs sooner, from archives of their classes: on or off
    #[arg(long, env = ClassArchives::VARIABLE, default_value = "on", value_name = "SWITCH")]
    pub class_archives: ClassArchives,
}

/// Runs Spark's `bin/spark-class` so that its JVM is started by [`start_driver`].
pub fn launcher(spark_class: &OsStr) -> Result<Command> {
    let mut command = Command::new("bash");
    command.args(["-c", WITH_OUR_EXEC]).arg(spark_class).arg(std::env::current_exe()?);
    Ok(command)
}

/// Becomes the JVM of that command line, with an archive if it can have one.
pub fn start_driver(command: Vec<OsString>) -> Result<ExitCode> {
    let command = equipped(&command).unwrap_or(command);
    let (java, arguments) = command.split_first().context("there is no command")?;
    Err(Command::new(java).args(arguments).exec()).context("cannot run Java")
}

fn equipped(command: &[OsString]) -> Option<Vec<OsString>> {
    let words = command.iter().map(|word| word.to_str().map(String::from));
    let words = words.collect::<Option<Vec<_>>>()?;
    let [java, flag, class_path, rest @ ..] = &words[..] else { return None };
    let java_home = Path::new(java).parent()?.parent().filter(|_| flag == "-cp")?;
    let mut entries = Vec::from_iter(class_path.split(':').map(String::from));
    let paths = Vec::from_iter(entries.iter().map(|entry| Path::new(".").join(entry)));
    let jvm = SparkJvm::of(java_home, &paths, rest)?;
    let folder = home()?.join(jvm.archive.name());
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    write_whole(&folder.join(RECIPE), &serde_json::to_vec(&jvm.archive).ok()?).ok()?;
    let options = jvm.options(&folder, process::id(), &mut entries);
    let start = [java.clone(), flag.clone(), entries.join(":")];
    Some([&start, &options[..], rest].concat().into_iter().map(Into::into).collect())
}

/// Leaves [`make`] running, if a driver that has just ended has made an archive due.
pub fn make_later() -> Result<()> {
    // Inside a container, it would be charged to the job and end with it.
    if std::env::var_os("CREEL_JOB").is_none() && folders().any(|it| ClassArchive::is_due(&it)) {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("make-class-archives").current_dir("/").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    }
    Ok(())
}

/// Also removes all but the archives used last.
pub fn make() -> Result<ExitCode> {
    let last_use = |folder: &PathBuf| folder.join(RECIPE).metadata()?.modified();
    let mut folders = Vec::from_iter(folders());
    folders.sort_by_cached_key(|it| last_use(it).unwrap_or(SystemTime::UNIX_EPOCH));
    folders.drain(..folders.len().saturating_sub(MOST_KEPT)).try_for_each(fs::remove_dir_all)?;
    for folder in folders.iter().rev() {
        let archive: ClassArchive = serde_json::from_reader(File::open(folder.join(RECIPE))?)?;
        archive.make_if_due(folder)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn home() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("creel/classes-v1"))
}

fn folders() -> impl Iterator<Item = PathBuf> {
    home().into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path())
}
