//! What is said of a thrashing JVM, and the evidence that is taken from it.

use creel_spark::{Thread, short_stack, threads, user_frame};
use creel_types::{Finding, Mebibytes, Severity};

use super::advice;
use super::history::Thrash;
use super::jvm::Jvm;
use crate::supervisor::protocol::Terms;

const MOST_CLASSES: usize = 3;

/// Who was allocating, and what fills the heap.
#[derive(Debug, Default)]
pub struct Evidence {
    pub frames: Vec<String>,
    classes: Vec<String>,
}

/// The stack of the thread most likely to be allocating.
pub fn busiest_stack(jvm: &Jvm) -> Vec<String> {
    let working = threads(&jvm.thread_dump().unwrap_or_default())
        .into_iter()
        .filter(|thread| !thread.is_waiting());
    let rank = |thread: &Thread| {
        (
            user_frame(&thread.frames).is_some(),
            thread.is_running_task(),
            !thread.frames.is_empty(),
            thread.cpu,
        )
    };
    working.max_by_key(rank).unwrap_or_default().frames
}

impl Evidence {
    pub fn add_classes(&mut self, histogram: &str) {
        let class = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_rank, count, bytes, name, ..] => {
                let size = Mebibytes::from_bytes(bytes.parse().ok()?);
                Some(format!("{size} of the heap is {count} objects of {}", source_name(name)))
            }
            _ => None,
        };
        self.classes = histogram.lines().filter_map(class).take(MOST_CLASSES).collect();
    }
}

/// `[[D` as a programmer writes it: `double[][]`.
fn source_name(class: &str) -> String {
    let element = class.trim_start_matches('[');
    let name = match element {
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        other => other.strip_prefix('L').and_then(|name| name.strip_suffix(';')).unwrap_or(other),
    };
    format!("{name}{}", "[]".repeat(class.len() - element.len()))
}

pub fn finding(terms: &Terms, thrash: &Thrash, evidence: &Evidence) -> Finding {
    let heap = terms.heap.unwrap_or(thrash.latest.max_heap);
    let place = user_frame(&evidence.frames).map(|frame| format!(", allocating at {frame}"));
    let message = format!(
        "The JVM in container {} spent {:.0}% of {} collecting garbage and its {heap} heap stayed full{}.",
        terms.id(),
        thrash.gc_share * 100.0,
        thrash.over,
        place.unwrap_or_default()
    );
    let fullness = format!(
        "the old generation never fell below {:.0}%; {} full collections so far",
        thrash.old_fullness * 100.0,
        thrash.latest.full_collections
    );
    Finding::new(Finding::GC_THRASH, Severity::Critical, message, advice::more_heap(terms, heap))
        .with_evidence([fullness])
        .with_evidence(short_stack(&evidence.frames))
        .with_evidence(&evidence.classes)
}
