//! What a container needs of the host to use its GPUs. The driver's libraries must match the
//! kernel's module, so they cannot come with the image.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::Bind;

/// Where the libraries and `nvidia-smi` appear.
pub const FOLDER: &str = "/run/creel-gpu";

pub static BINDS: LazyLock<Vec<Bind>> = LazyLock::new(|| {
    let listed = Command::new("/sbin/ldconfig").arg("-p").output().map(|it| it.stdout);
    let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let tool = std::env::split_paths(&path).map(|it| it.join("nvidia-smi")).find(|it| it.exists());
    let files = libraries(&listed).chain(tool).filter_map(|source| {
        let destination = Path::new(FOLDER).join(source.file_name()?);
        Some(Bind { source, destination, writable: false })
    });
    let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
    let devices = devices.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"nvidia"));
    devices.map(|it| Bind::same(it.path(), true)).chain(files).collect()
});

/// The driver's 64-bit libraries, among those that `ldconfig -p` lists.
fn libraries(listed: &str) -> impl Iterator<Item = PathBuf> {
    let is_drivers =
        |line: &&str| ["libcuda.so", "libnvidia-"].iter().any(|it| line.starts_with(it));
    let lines =
        listed.lines().map(str::trim).filter(is_drivers).filter_map(|it| it.split_once(" => "));
    lines.filter(|(what, _)| what.ends_with("64)")).map(|(_, path)| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drivers_libraries_are_taken_and_the_toolkits_are_left() {
        let listed = "3 libs found\n\tlibcuda.so.1 (libc6,x86-64) => /lib/libcuda.so.1\n\
            \tlibcuda.so.1 (libc6) => /lib32/libcuda.so.1\n\tlibcudart.so.12 (libc6,x86-64) => /a/libcudart.so.12\n";
        assert_eq!(Vec::from_iter(libraries(listed)), [PathBuf::from("/lib/libcuda.so.1")]);
    }
}
