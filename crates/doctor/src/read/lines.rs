//! Numbered lines of bounded length, with a record of what could not be read.

use std::io::{BufRead, Read};

use creel_types::counted;

use crate::run::Place;

/// Only SQL plans come near this, and the doctor does not need them.
const LONGEST_LINE: usize = 32 << 20;

pub struct Lines<R> {
    reader: R,
    line: Vec<u8>,
    place: Place,
    /// The first line that was passed over, why, and how many were in all.
    rejected: Option<(usize, String, u64)>,
    damage: Option<String>,
}

impl<R: BufRead> Lines<R> {
    pub fn new(name: &str, reader: R) -> Self {
        let place = Place { file: name.into(), line: 0 };
        Self { reader, line: Vec::new(), place, rejected: None, damage: None }
    }

    /// Calls `take` with each line, less its ending. A line that `take` refuses is passed over.
    pub fn each(&mut self, mut take: impl FnMut(&[u8], &Place) -> Result<(), String>) {
        while self.damage.is_none() {
            self.line.clear();
            let mut read =
                self.reader.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut self.line);
            let is_too_long = self.line.len() == LONGEST_LINE && !self.line.ends_with(b"\n");
            if is_too_long {
                read = self.reader.skip_until(b'\n');
            }
            self.damage = read.err().map(|error| error.to_string());
            if self.line.is_empty() {
                return;
            }
            let text = self.line.trim_ascii_end();
            // A lone CR ends lines in a file with no LF. Elsewhere it is a progress bar redrawing
            // its line, of which a terminal would show the last.
            let redrawn = memchr::memrchr(b'\r', text).map_or(0, |last| last + 1);
            let is_cr_file =
                self.place.line == 0 && redrawn > 0 && !self.line.ends_with(b"\n") && !is_too_long;
            let lines: &mut dyn Iterator<Item = &[u8]> = match is_cr_file {
                true => &mut text.split(|&byte| byte == b'\r'),
                false => &mut [&text[redrawn..]].into_iter(),
            };
            for line in lines {
                self.place.line += 1;
                let taken = match is_too_long {
                    true => Err(format!("longer than the limit of {} MB", LONGEST_LINE >> 20)),
                    false => take(line.trim_ascii_end(), &self.place),
                };
                if let Err(why) = taken {
                    self.rejected.get_or_insert((self.place.line, why, 0)).2 += 1;
                }
            }
        }
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn complaints(self) -> impl Iterator<Item = String> {
        let Place { file, line: last } = self.place;
        let rejected = self.rejected.map(|(line, why, count)| {
            format!("{file}: {} skipped, the first at line {line}: {why}", counted(count, "line"))
        });
        let damage =
            self.damage.map(|why| format!("{file}: cut off or damaged after line {last}: {why}"));
        rejected.into_iter().chain(damage)
    }
}
