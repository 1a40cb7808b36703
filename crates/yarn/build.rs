//! Compiles the `.proto` files with a pure-Rust compiler, so that `protoc` is not needed.

use std::error::Error;
use std::fs;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut files = fs::read_dir("proto")?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    // These hold secrets; `messages.rs` prints them without.
    let secret = [
        ".hadoop.Token",
        ".hadoop.ContainerLaunchContext",
        ".hadoop.CredentialsKV",
        ".hadoop.MasterKey",
    ];
    prost_build::Config::new()
        .skip_debug(secret)
        .compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}
