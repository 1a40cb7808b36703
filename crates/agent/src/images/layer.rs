//! Unpacks one layer as the kernel's overlay file system wants it.
//!
//! Everything becomes the agent's and readable by all, since a container runs as its submitter and
//! not as whoever the image was built for. Devices and set-id bits are left out.

use std::cell::Cell;
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{CWD, FileType, Mode, XattrFlags, mknodat, setxattr};
use tar::{Archive, Entry, EntryType};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";
/// For an entry's headers, which are read into memory.
const LARGEST_HEADERS: u64 = 1 << 20;
const BLOCK: u64 = 4096;
const TAR_BLOCK: usize = 512;

/// Gives the bytes that it takes on the disk, which are at most `room`.
pub fn unpack(packed: impl Read, media_type: &str, root: &Path, room: u64) -> Result<u64> {
    let packed = BufReader::with_capacity(1 << 16, packed);
    let plain: Box<dyn Read + '_> = match media_type {
        _ if media_type.ends_with("gzip") => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        _ if media_type.ends_with("zstd") => Box::new(zstd::Decoder::with_buffer(packed)?),
        _ if media_type.ends_with("tar") => Box::new(packed),
        _ => bail!("a layer is of the kind {media_type:.100?}, and not a tar archive"),
    };
    let (allowance, mut used) = (Cell::new(LARGEST_HEADERS), 0);
    let mut archive = Archive::new(Metered { plain, position: 0, allowance: &allowance });
    make_folder(root, 0)?;
    for entry in archive.entries()? {
        let mut entry = entry.context("a layer is not a sound archive")?;
        used += entry.size().min(room).next_multiple_of(BLOCK) + BLOCK;
        if used > room {
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        allowance.set(entry.size() + LARGEST_HEADERS);
        let name = entry.path()?.into_owned();
        place(&mut entry, &name, root)
            .with_context(|| format!("a layer's entry {name:.200?} is refused"))?;
    }
    Ok(used)
}

fn place(entry: &mut Entry<impl Read>, name: &Path, root: &Path) -> Result<()> {
    let name = inside(name)?;
    let Some((parent, last)) = name.parent().zip(name.file_name()) else { return Ok(()) };
    let (folder, path) = (enter(root, parent)?, root.join(&name));
    let (kind, mode) = (entry.header().entry_type(), entry.header().mode()?);
    if last.as_bytes() == OPAQUE {
        let is_root = rustix::process::geteuid().is_root();
        let mark = if is_root { "trusted.overlay.opaque" } else { "user.overlay.opaque" };
        return Ok(setxattr(&folder, mark, b"y", XattrFlags::empty())?);
    } else if let Some(hidden) = last.as_bytes().strip_prefix(WHITEOUT) {
        let hidden = folder.join(std::ffi::OsStr::from_bytes(hidden));
        // It hides only what lower layers have.
        let made = mknodat(CWD, &hidden, FileType::CharacterDevice, Mode::empty(), 0);
        return Ok(made.or_else(|error| {
            if error == rustix::io::Errno::EXIST { Ok(()) } else { Err(error) }
        })?);
    }
    match path.symlink_metadata() {
        Ok(old) if old.is_dir() && kind.is_dir() => {}
        Ok(old) if old.is_dir() => fs::remove_dir_all(&path)?,
        Ok(_) => fs::remove_file(&path)?,
        Err(_) => {}
    }
    let link = || anyhow::Ok(entry.link_name()?.context("it links to nothing")?.into_owned());
    match kind {
        EntryType::Directory => make_folder(&path, mode)?,
        EntryType::Symlink => {
            let target = link()?;
            ensure!(!climbs_out(parent, &target), "it links to {target:.200?}, outside the layer");
            symlink(target, path)?
        }
        EntryType::Link => {
            let target = inside(&link()?).context("it links to a file outside the layer")?;
            enter(root, target.parent().unwrap_or(&target))?;
            fs::hard_link(root.join(target), path)?
        }
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            // Python tells by this date whether its compiled files are current.
            let modified = Duration::from_secs(entry.header().mtime()?.min(u32::MAX.into()));
            let mut file = File::create_new(path)?;
            io::copy(entry, &mut file)?;
            file.set_permissions(Permissions::from_mode(if mode & 0o111 == 0 {
                0o644
            } else {
                0o755
            }))?;
            file.set_modified(SystemTime::UNIX_EPOCH + modified)?
        }
        _ => {}
    }
    Ok(())
}

/// The path from the layer's root.
fn inside(name: &Path) -> Result<PathBuf> {
    ensure!(
        name.components().all(|part| part != Component::ParentDir),
        "its `..` could lead outside the layer"
    );
    Ok(name.components().filter(|part| matches!(part, Component::Normal(_))).collect())
}

/// Makes the folders on the way, and follows no link.
fn enter(root: &Path, folder: &Path) -> Result<PathBuf> {
    folder.components().try_fold(root.to_path_buf(), |above, part| {
        let path = above.join(part);
        match path.symlink_metadata() {
            Ok(found) => ensure!(
                found.is_dir(),
                "it passes through a link or a file, which could lead outside the layer"
            ),
            Err(_) => make_folder(&path, 0)?,
        }
        Ok(path)
    })
}

/// A link that begins with `/` starts at the image's root, once that is a container's.
fn climbs_out(parent: &Path, target: &Path) -> bool {
    let depth =
        target.components().try_fold(parent.components().count(), |depth, part| match part {
            Component::RootDir => Some(0),
            Component::ParentDir => depth.checked_sub(1),
            Component::Normal(_) => Some(depth + 1),
            _ => Some(depth),
        });
    depth.is_none()
}

/// One that all may write in stays so. Each container's writes are its own.
fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode & 0o1022 | 0o755))
}

struct Metered<'a, R> {
    plain: R,
    position: usize,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = self.plain.read(buffer)?;
        // `umoci insert` does not pad its last file, and other runtimes take that.
        if count == 0 {
            count = buffer.len().min(self.position.next_multiple_of(TAR_BLOCK) - self.position);
            buffer[..count].fill(0);
        }
        self.position += count;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("an entry's headers take over 1 MB"))?);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each entry is a name and its kind, and then a link's target or a file's text.
    fn unpacked(
        entries: &[(&str, EntryType, &str)],
        room: u64,
    ) -> (tempfile::TempDir, Result<u64>) {
        let mut builder = tar::Builder::new(Vec::new());
        for &(name, kind, text) in entries {
            // The builder's own setters would refuse the names that are tested here.
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            let (link, data) = if kind.is_file() { ("", text) } else { (text, "") };
            header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
            header.set_entry_type(kind);
            header.set_mode(0o4700);
            header.set_mtime(5);
            header.set_size(data.len() as u64);
            header.set_cksum();
            builder.append(&header, data.as_bytes()).unwrap();
        }
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("outside"), "kept").unwrap();
        let outcome =
            unpack(&builder.into_inner().unwrap()[..], "tar", &folder.path().join("root"), room);
        (folder, outcome)
    }

    #[test]
    fn nothing_leaves_the_layer() {
        use EntryType::{Link, Regular, Symlink};
        let escapes: [&[_]; 6] = [
            &[("../outside", Regular, "lost")],
            &[("a/../../outside", Regular, "lost")],
            &[("a/up", Symlink, "../..")],
            &[("a", Symlink, "/"), ("a/outside", Regular, "lost")],
            &[("a", Link, "../outside")],
            &[("a", Symlink, "/etc"), ("b", Link, "a/passwd")],
        ];
        for entries in escapes {
            let (folder, outcome) = unpacked(entries, u64::MAX >> 1);
            let error = format!("{:#}", outcome.unwrap_err());
            assert!(error.contains("outside the layer"), "{entries:?}: {error}");
            assert_eq!(fs::read_to_string(folder.path().join("outside")).unwrap(), "kept");
        }
    }

    #[test]
    fn a_file_replaces_a_link_and_loses_its_privileges_and_all_must_fit_the_room() {
        let entries =
            [("./bin/a", EntryType::Symlink, "/bin/b"), ("/bin/a", EntryType::Regular, "new")];
        let (folder, outcome) = unpacked(&entries, 3 * BLOCK);
        assert_eq!(outcome.unwrap(), 3 * BLOCK);
        let found = folder.path().join("root/bin/a").symlink_metadata().unwrap();
        assert_eq!((found.len(), found.permissions().mode() & 0o7777), (3, 0o755));
        assert!(unpacked(&entries, 2 * BLOCK).1.is_err());
    }
}
