//! Unpacks the archives that jobs ship. No entry may land outside the folder it is given.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::ensure;
use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use crate::machine;

#[derive(Clone, Copy)]
pub enum Format {
    Zip,
    Tar,
    TarGz,
}

impl Format {
    /// By suffix, as Hadoop does; it treats an archive of any other name as a plain file.
    pub fn of(name: &str) -> Option<Self> {
        let suffixes = [
            (".zip", Self::Zip),
            (".jar", Self::Zip),
            (".tar", Self::Tar),
            (".tar.gz", Self::TarGz),
            (".tgz", Self::TarGz),
        ];
        let name = name.to_ascii_lowercase();
        suffixes.into_iter().find(|(suffix, _)| name.ends_with(suffix)).map(|(_, format)| format)
    }

    pub fn unpack(self, archive: File, folder: &Path) -> anyhow::Result<()> {
        fs::create_dir(folder)?;
        let room = machine::disk(folder)?.1.bytes();
        match self {
            Self::Zip => {
                let mut archive = ZipArchive::new(BufReader::new(archive))?;
                ensure!(archive.decompressed_size().unwrap_or(0) <= room.into(), TOO_LARGE);
                Ok(archive.extract(folder)?)
            }
            Self::Tar => untar(BufReader::new(archive), folder, room),
            Self::TarGz => untar(MultiGzDecoder::new(archive), folder, room),
        }
    }
}

const TOO_LARGE: &str = "unpacked, it is larger than the node's free disk";

fn untar(stream: impl Read, folder: &Path, room: u64) -> anyhow::Result<()> {
    let mut total = 0_u64;
    for entry in tar::Archive::new(stream).entries()? {
        let mut entry = entry?;
        total = total.saturating_add(entry.size());
        ensure!(total <= room, TOO_LARGE);
        // Keeps folders writable, so that they can be filled now and removed later.
        if entry.header().entry_type().is_dir() && entry.header().mode()? & 0o200 == 0 {
            continue;
        }
        ensure!(entry.unpack_in(folder)?, "its entry {:?} leads out of the archive", entry.path()?);
    }
    Ok(())
}
