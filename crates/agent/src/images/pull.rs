//! Brings one job's image into the node's cache.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use creel_types::{JobId, Mebibytes};
use oci_client::manifest::OciDescriptor;

use super::contents::{Contents, check_form, checked};
use super::source::Source;
use super::{Registrar, layer};
use crate::launch::Cache;
use crate::machine;

/// In the names of the cache's entries, so that another format is another entry.
const FORMAT: &str = "1";
const TELL_EVERY: Duration = Duration::from_millis(500);

pub struct Pulled {
    /// Folders, the lowest first.
    pub layers: Vec<PathBuf>,
    pub environment: Vec<String>,
}

pub struct Pull<'a> {
    pub job: JobId,
    pub user: &'a str,
    pub reference: &'a str,
    pub source: &'a dyn Source,
    pub cache: &'a Cache,
    pub registrar: &'a Registrar,
}

impl Pull<'_> {
    pub fn run(&self) -> Result<Pulled> {
        let contents = self.contents(&self.digest()?)?;
        let (name, total) =
            (self.source.name(), contents.layers.iter().map(size).fold(0, u64::saturating_add));
        let mut progress = Progress { pull: self, done: 0, total, told: None };
        let mut layers = Vec::new();
        for layer in &contents.layers {
            let (key, done) = (["layer", FORMAT, &name, &layer.digest], progress.done);
            if !self.cache.has(&key) {
                progress.tell();
            }
            let content =
                self.cache.keep(&key, self.job, |into| self.fetch(layer, into, &mut progress))?;
            progress.done = done.saturating_add(size(layer));
            layers.push(content.join("root"));
        }
        self.registrar.note_kept(self.reference, &layers);
        Ok(Pulled { layers, environment: contents.environment })
    }

    /// The first node to resolve the reference does so for the whole job.
    fn digest(&self) -> Result<String> {
        if let Some(digest) = self.registrar.ask(self.job, self.reference, None)? {
            return Ok(digest);
        }
        let found = self.source.resolve()?;
        check_form(&found)?;
        let agreed = self.registrar.ask(self.job, self.reference, Some(&found))?;
        agreed.context("the job has ended, or names over 32 images")
    }

    /// Kept for each user, who has thereby shown a right to the layers.
    fn contents(&self, digest: &str) -> Result<Contents> {
        let key = ["image", FORMAT, self.user, &self.source.name(), digest];
        let folder = self.cache.keep(&key, self.job, |into| {
            let text = serde_json::to_vec(&Contents::read(self.source, digest)?)?;
            fs::write(into.join("image.json"), &text)?;
            Ok(text.len() as u64)
        })?;
        Ok(serde_json::from_slice(&fs::read(folder.join("image.json"))?)?)
    }

    fn fetch(&self, layer: &OciDescriptor, into: &Path, progress: &mut Progress) -> Result<u64> {
        if size(layer) > room(into)? {
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        let spool = Counted { file: tempfile::tempfile_in(into)?, progress };
        let fill = |out: &mut dyn Write| self.source.blob(&layer.digest, out);
        let mut packed = checked(&layer.digest, size(layer), spool, fill)?.file;
        packed.rewind()?;
        layer::unpack(packed, &layer.media_type, &into.join("root"), room(into)?)
    }
}

fn size(layer: &OciDescriptor) -> u64 {
    layer.size.max(0).unsigned_abs()
}

/// An image must leave the node enough to go on with.
fn room(folder: &Path) -> io::Result<u64> {
    let (size, free) = machine::disk(folder)?;
    Ok(free.saturating_sub(machine::least_free_disk(size)).bytes())
}

struct Progress<'a> {
    pull: &'a Pull<'a>,
    done: u64,
    total: u64,
    told: Option<Instant>,
}

impl Progress<'_> {
    fn tell(&mut self) {
        let sizes = (Mebibytes::from_bytes(self.done), Mebibytes::from_bytes(self.total));
        self.pull.registrar.tell_progress(self.pull.job, Some(sizes));
        self.told = Some(Instant::now());
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if self.told.is_some() {
            self.pull.registrar.tell_progress(self.pull.job, None);
        }
    }
}

struct Counted<'a, 'b> {
    file: File,
    progress: &'a mut Progress<'b>,
}

impl Write for Counted<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (count, progress) = (self.file.write(bytes)?, &mut *self.progress);
        progress.done += count as u64;
        if progress.told.is_none_or(|told| told.elapsed() >= TELL_EVERY) {
            if !progress.pull.cache.is_pinned_by(progress.pull.job) {
                return Err(io::Error::other("the job has ended"));
            }
            progress.tell();
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
