//! Class-data archives, with which a JVM maps Spark's classes instead of loading and checking each.
//!
//! An archive has a folder of its own, which belongs to the user whose JVMs map it. The first JVMs
//! record there which classes they load, and the archive is made from those lists.

mod making;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

/// In the folder: the archive, the names at the top of its jars, and the output of making it.
const ARCHIVE: &str = "classes.jsa";
const TOP_NAMES: &str = "names";
const LOG: &str = "log";
const RECORDING: &str = "recording-";
const MOST_RECORDINGS: usize = 4;
/// Only a HotSpot JVM that can map archives has this one of its own classes.
const JAVAS_OWN: &str = "lib/server/classes.jsa";
/// A job that has any of these among its options has made its own choice.
const RIVAL_OPTIONS: [&str; 6] = [
    "-Xshare",
    "-XX:SharedArchiveFile",
    "-XX:ArchiveClassesAtExit",
    "-XX:DumpLoadedClassList",
    "-XX:AOT",
    "-Djava.system.class.loader",
];

/// Whether archives are made and used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClassArchives {
    On,
    Off,
}

impl ClassArchives {
    pub const VARIABLE: &str = "CREEL_CLASS_ARCHIVES";
}

impl FromStr for ClassArchives {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "on" | "" => Ok(Self::On),
            "off" => Ok(Self::Off),
            _ => Err(format!("{} is `on` or `off`, and not {text:?}", Self::VARIABLE)),
        }
    }
}

/// The archive for one Java, one folder of Spark's jars and one main class.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClassArchive {
    java_home: PathBuf,
    jars: PathBuf,
    /// Those of its jars that come first. Spark's launcher puts SLF4J's there.
    first: Vec<PathBuf>,
    /// Changes with any of those, and with the main class.
    name: String,
}

/// A JVM that is about to start, and could use an archive.
pub struct SparkJvm {
    pub archive: ClassArchive,
    /// Of Spark's jars in the class path.
    positions: RangeInclusive<usize>,
    /// What is at the top of the folders that come before them.
    names_before: BTreeSet<String>,
}

impl SparkJvm {
    /// `None` unless only folders come before Spark's jars in the class path. A JVM takes an archive
    /// only if its jars come first, and a jar that the job put ahead of them has to stay there.
    pub fn of(java_home: &Path, class_path: &[PathBuf], arguments: &[String]) -> Option<Self> {
        let is_rival = |word: &String| RIVAL_OPTIONS.iter().any(|option| word.contains(option));
        let main_class = arguments.iter().find(|word| word.starts_with("org.apache.spark."))?;
        let java_home =
            java_home.canonicalize().ok().filter(|_| !arguments.iter().any(is_rival))?;
        let jars_of = |entry: &Path| entry.parent().filter(|_| entry.ends_with("*")).map(jars_in);
        let has_jars = |it: &PathBuf| it.is_file() || jars_of(it).is_some_and(|it| !it.is_empty());
        let start = class_path.iter().position(has_jars)?;
        let end = start + class_path[start..].iter().position(|entry| !entry.is_file())?;
        let (first, jars) = (&class_path[start..end], jars_of(&class_path[end])?);
        let is_spark = jars.iter().any(|jar| file_name(jar).starts_with("spark-core_"));
        if !is_spark || !first.iter().all(|jar| jars.contains(jar)) {
            return None;
        }
        let before = class_path[..start].iter().flat_map(|folder| files_in(folder));
        Some(Self {
            archive: ClassArchive::new(java_home, first, &jars, main_class)?,
            positions: start..=end,
            names_before: before.map(|file| file_name(&file)).collect(),
        })
    }

    /// The JVM's options for using the archive in `folder`, or for recording its classes there under
    /// `tag`. In the first case, Spark's jars move to the front of the class path.
    pub fn options(&self, folder: &Path, tag: u32, class_path: &mut Vec<String>) -> Vec<String> {
        let (archive, recording) = (folder.join(ARCHIVE), folder.join(format!("{RECORDING}{tag}")));
        let may_record =
            || !folder.join(LOG).exists() && recordings(folder).len() < MOST_RECORDINGS;
        if !is_plain(folder) {
            Vec::new()
        } else if archive.is_file() && self.may_reorder(folder) {
            class_path.drain(self.positions.clone());
            class_path.splice(..0, self.archive.class_path());
            vec![format!("-XX:SharedArchiveFile={}", archive.display()), "-Xlog:cds=off".into()]
        } else if may_record() && File::create_new(&recording).is_ok() {
            vec![format!("-XX:DumpLoadedClassList={}", recording.display())]
        } else {
            Vec::new()
        }
    }

    /// A file of the job's, such as its `log4j.properties`, must not be hidden by one in a jar.
    fn may_reorder(&self, folder: &Path) -> bool {
        let names = crate::launch::open_plain(&folder.join(TOP_NAMES));
        let names = names.ok().and_then(|file| std::io::read_to_string(file).ok());
        names.is_some_and(|names| !names.lines().any(|name| self.names_before.contains(name)))
    }
}

impl ClassArchive {
    fn new(java_home: PathBuf, first: &[PathBuf], jars: &[PathBuf], main: &str) -> Option<Self> {
        let version = |path: &PathBuf| {
            let file = path.metadata().ok().filter(|it| it.is_file())?;
            Some((file_name(path), file.len(), file.mtime()))
        };
        let files = [first, jars, &[java_home.join(JAVAS_OWN)]].concat();
        let files = files.iter().map(version).collect::<Option<Vec<_>>>()?;
        let jars = jars.first()?.parent()?.canonicalize().ok()?;
        let first = Vec::from_iter(first.iter().map(|jar| jars.join(file_name(jar))));
        let digest = Sha1::digest(serde_json::to_vec(&(&java_home, &jars, main, files)).ok()?);
        let is_usable = first.iter().chain([&jars]).all(|path| is_plain(path));
        is_usable.then(|| Self { java_home, jars, first, name: format!("{digest:x}") })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn jars(&self) -> &Path {
        &self.jars
    }

    fn class_path(&self) -> Vec<String> {
        let all = self.jars.join("*");
        self.first.iter().chain([&all]).map(|entry| entry.display().to_string()).collect()
    }
}

/// Neither a shell nor a JVM reads any of its characters as syntax.
fn is_plain(path: &Path) -> bool {
    let is_plain = |it: char| it.is_alphanumeric() || "/._-+@".contains(it);
    path.to_str().is_some_and(|path| path.chars().all(is_plain))
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// In the order in which a JVM expands `*`.
fn jars_in(folder: &Path) -> Vec<PathBuf> {
    let is_jar = |path: &PathBuf| path.extension().is_some_and(|it| it == "jar" || it == "JAR");
    files_in(folder).filter(is_jar).collect()
}

fn recordings(folder: &Path) -> Vec<PathBuf> {
    files_in(folder).filter(|path| file_name(path).starts_with(RECORDING)).collect()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Site(tempfile::TempDir);

    impl Site {
        fn new() -> Self {
            let site = Self(tempfile::Builder::new().prefix("site").tempdir().unwrap());
            let files =
                "jars/spark-core_2.13.jar jars/log.jar own/app.jar conf/site.xml archive/keep";
            site.add(&format!("java/{JAVAS_OWN}"), "");
            files.split(' ').for_each(|file| site.add(file, ""));
            site
        }

        fn add(&self, file: &str, content: &str) {
            let path = self.0.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }

        fn jvm(&self, class_path: &str, option: &str) -> Option<SparkJvm> {
            let entries = Vec::from_iter(class_path.split(':').map(|it| self.0.path().join(it)));
            let arguments = [option.into(), "org.apache.spark.Main".into()];
            SparkJvm::of(&self.0.path().join("java"), &entries, &arguments)
        }

        /// The first option and the class path, with the site's own path left out.
        fn launch(&self, class_path: &str, tag: u32) -> String {
            let mut entries = Vec::from_iter(class_path.split(':').map(String::from));
            let jvm = self.jvm(class_path, "-Xmx1g").unwrap();
            let options = jvm.options(&self.0.path().join("archive"), tag, &mut entries);
            let line = format!("{} {}", options.first().map_or("", |it| it), entries.join(":"));
            line.replace(&format!("{}/", self.0.path().display()), "")
        }
    }

    #[test]
    fn a_job_with_its_own_jars_first_or_its_own_archive_is_left_alone() {
        let site = Site::new();
        assert!(site.jvm("conf:missing/*:jars/*:own/*", "-Xmx1g").is_some());
        for class_path in ["own/app.jar:jars/*", "own/*:jars/*", "conf:own/*"] {
            assert!(site.jvm(class_path, "-Xmx1g").is_none(), "{class_path}");
        }
        assert!(site.jvm("jars/*", "'-Xshare:off'").is_none());
    }

    #[test]
    fn a_changed_jar_or_java_needs_another_archive() {
        let site = Site::new();
        let mut names = BTreeSet::new();
        for file in ["jars/spark-core_2.13.jar", "jars/more.jar", &format!("java/{JAVAS_OWN}")] {
            names.insert(site.jvm("jars/*", "").unwrap().archive.name);
            site.add(file, "changed");
        }
        names.insert(site.jvm("jars/*", "").unwrap().archive.name);
        assert_eq!(names.len(), 4);
    }

    #[test]
    fn one_jvm_of_a_job_records_and_the_jars_move_only_if_they_hide_nothing() {
        let (site, class_path) = (Site::new(), "conf:jars/log.jar:jars/*:own/*");
        let recording = format!("-XX:DumpLoadedClassList=archive/recording-7 {class_path}");
        assert_eq!(site.launch(class_path, 7), recording);
        assert_eq!(site.launch(class_path, 7), format!(" {class_path}"));
        [ARCHIVE, LOG].iter().for_each(|file| site.add(&format!("archive/{file}"), ""));
        site.add("archive/names", "org\nlog4j.properties\n");
        let using = "-XX:SharedArchiveFile=archive/classes.jsa jars/log.jar:jars/*:conf:own/*";
        assert_eq!(site.launch(class_path, 8), using);
        site.add("conf/log4j.properties", "");
        assert_eq!(site.launch(class_path, 9), format!(" {class_path}"));
    }
}
