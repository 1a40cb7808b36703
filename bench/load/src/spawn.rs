//! The limit on any manager's rate of tasks: a loop on each core that only starts and reaps.

use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    count: usize,
    program: String,
}

pub fn run(Args { count, program }: Args) -> Result<()> {
    let cores = thread::available_parallelism()?.get();
    let share = |core| {
        (core..count).step_by(cores).try_for_each(|_| {
            ensure!(Command::new(&program).status()?.success(), "{program} failed");
            Ok(())
        })
    };
    thread::scope(|scope| {
        let loops: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
        loops.into_iter().try_for_each(|each| each.join().expect("a loop only returns"))
    })
}
