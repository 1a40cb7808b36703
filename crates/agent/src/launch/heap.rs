//! Reads and raises the `-Xmx` in a command.

use creel_types::Mebibytes;

/// Adds `extra` to each `-Xmx`, and returns the last, which is the one a JVM obeys.
pub fn raise(arguments: &mut [String], extra: Mebibytes) -> Option<Mebibytes> {
    let mut heap = None;
    for argument in arguments.iter_mut().filter(|argument| argument.contains("-Xmx")) {
        let is_break = |character| matches!(character, ' ' | '\'' | '"');
        let mut raise_piece = |piece: &str| {
            let size = piece.strip_prefix("-Xmx")?.trim_end_matches(is_break);
            let asked = size.parse().map(Mebibytes::from_bytes).or_else(|_| size.parse()).ok()?;
            let raised = heap.insert(asked + extra);
            (extra > Mebibytes::ZERO).then(|| piece.replacen(size, &format!("{}m", raised.0), 1))
        };
        let pieces = argument.split_inclusive(is_break);
        *argument = pieces.map(|piece| raise_piece(piece).unwrap_or(piece.into())).collect();
    }
    heap
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_heap_is_raised_and_nothing_else_changes() {
        let cases = [
            ("-Xmx600m", 100, "-Xmx700m", Some(700)),
            ("java '-Xmx1G' Main", 1024, "java '-Xmx2048m' Main", Some(2048)),
            ("-Xmx1g -Xmx2097152", 1, "-Xmx1025m -Xmx3m", Some(3)),
            ("-Xmx1g", 0, "-Xmx1g", Some(1024)),
            ("-Dnote=-Xmx1g -Xmxlots", 5, "-Dnote=-Xmx1g -Xmxlots", None),
        ];
        for (before, extra, after, heap) in cases {
            let mut arguments = [before.to_string()];
            assert_eq!(raise(&mut arguments, Mebibytes(extra)), heap.map(Mebibytes));
            assert_eq!(arguments, [after]);
        }
    }
}
