//! Has Java make an archive from the lists that earlier JVMs recorded.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, set_parent_process_death_signal, setpriority_process};
use zip::ZipArchive;

use super::{ARCHIVE, ClassArchive, LOG, TOP_NAMES, jars_in, recordings};
use crate::launch::open_plain;
use crate::tree::Tree;

/// A job that runs only once would not repay the work.
const LEAST_RECORDINGS: usize = 2;
/// An executor loads about 7,000. Far fewer means that those JVMs failed as they started.
const LEAST_CLASSES: usize = 4000;
const LARGEST_RECORDING: u64 = 16 << 20;
const LIST: &str = "classes.list";
const DRAFT: &str = "draft.jsa";

impl ClassArchive {
    /// Whether the folder has enough recordings, and no try has been made.
    pub fn is_due(folder: &Path) -> bool {
        !folder.join(LOG).exists() && recordings(folder).len() >= LEAST_RECORDINGS
    }

    /// Blocks for about half a minute, and needs the rights of the folder's user. A try that comes
    /// to an end is the last, whatever its outcome.
    pub fn make_if_due(&self, folder: &Path) -> Result<()> {
        let turn = File::open(folder)?;
        if turn.try_lock().is_err() || !Self::is_due(folder) {
            return Ok(());
        }
        let recordings = recordings(folder);
        let read = |path: &PathBuf| io::read_to_string(open_plain(path)?.take(LARGEST_RECORDING));
        let texts = Vec::from_iter(recordings.iter().flat_map(read));
        let classes = merged(&texts);
        let made = (classes.len() >= LEAST_CLASSES).then(|| self.make(folder, &classes));
        recordings.iter().try_for_each(fs::remove_file)?;
        let Some(made) = made else { return Ok(()) };
        fs::write(
            folder.join(LOG),
            made.as_ref().map_or_else(|it| format!("{it:#}"), Clone::clone),
        )?;
        made.map(drop)
    }

    /// Gives what Java printed.
    fn make(&self, folder: &Path, classes: &[&str]) -> Result<String> {
        fs::write(folder.join(LIST), classes.join("\n") + "\n")?;
        fs::write(folder.join(TOP_NAMES), Vec::from_iter(self.top_names()?).join("\n"))?;
        let mut command = Command::new(self.java_home.join("bin/java"));
        command.args(["-Xshare:dump", "-Xmx256m", "-cp", &self.class_path().join(":")]);
        command.arg(format!("-XX:SharedClassListFile={LIST}"));
        command.arg(format!("-XX:SharedArchiveFile={DRAFT}"));
        // In a group of its own, so that a Ctrl-C does not count as a failed try.
        command.current_dir(folder).env_clear().process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: the function makes system calls only; it takes no lock and allocates nothing.
        #[allow(unsafe_code)]
        let java = unsafe { command.pre_exec(give_way) }.spawn().context("cannot run Java")?;
        Tree::beneath(java.id() as i32).make_expendable();
        let output = java.wait_with_output()?;
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let last_line = printed.lines().last().unwrap_or_default();
        ensure!(output.status.success(), "Java ended with {}: {last_line}", output.status);
        // A JVM crashes on an archive that a power cut has left half written.
        File::open(folder.join(DRAFT))?.sync_all()?;
        fs::rename(folder.join(DRAFT), folder.join(ARCHIVE))?;
        Ok(printed)
    }

    fn top_names(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for jar in jars_in(&self.jars) {
            let jar = ZipArchive::new(io::BufReader::new(open_plain(&jar)?))?;
            let tops = BTreeSet::from_iter(jar.file_names().filter_map(|it| it.split('/').next()));
            names.extend(tops.into_iter().map(String::from));
        }
        Ok(names)
    }
}

/// The process yields the processors to all others, and ends with its parent.
fn give_way() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(setpriority_process(None, 19)?)
}

/// Each line once, in the order of loading. A class with a `source` came from the job's own jar,
/// ids differ from list to list, and a JVM that was killed leaves its last line unfinished.
fn merged(recordings: &[String]) -> Vec<&str> {
    let lines = recordings.iter().flat_map(|text| text.split_inclusive('\n'));
    let lines = lines.filter_map(|line| line.strip_suffix('\n'));
    let lines = lines.filter(|line| !line.starts_with('#') && !line.contains(" source: "));
    let mut seen = HashSet::new();
    lines.filter_map(|line| line.split(" id: ").next()).filter(|line| seen.insert(*line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_merged_without_ids_the_jobs_own_classes_or_a_torn_line() {
        let one = "# NOTE\na/A id: 0\nJob id: 1 super: 0 source: /job.jar\n@lambda-proxy a/A run\n";
        let lists = [one.into(), "b/B id: 0\na/A id: 1\nc/Tor".into()];
        assert_eq!(merged(&lists), ["a/A", "@lambda-proxy a/A run", "b/B"]);
    }
}
