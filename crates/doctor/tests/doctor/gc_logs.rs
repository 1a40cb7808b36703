//! Pauses in each GC log format, and thrash against its lookalikes.

use crate::story::{assert_says, codes, diagnose};

#[test]
fn pauses_are_counted_once_and_concurrent_work_never() {
    let logs = [
        "1.0: [GC (Allocation Failure) 1.0: [ParNew\nDesired survivor size 1 bytes\n: 9K->4K(78K), 0.1 secs] 9K->4K(253K), 0.25 secs] [Times: real=0.9 secs]\n\
         2.0: [CMS-concurrent-mark: 0.5/0.5 secs]\n\
         3.0: [GC (CMS Final Remark) [YG occupancy: 9 K (78 K)]3.0: [Rescan (parallel) , 0.1 secs][1 CMS-remark: 1K(2K)] 2K(3K), 0.5 secs]",
        "1.0: [GC pause (young)1.0: [SoftReference, 0 refs, 0.1 secs], 0.25 secs]\n   [GC Worker Start (ms): Min: 1.0]\n\
         2.0: [GC concurrent-mark-end, 0.9 secs]\n3.0: [GC remark 3.0: [GC ref-proc, 0.1 secs], 0.5 secs]",
        "1,0: [GC 9K->4K(253K), 0,25 secs]\r\n3,0: [Full GC 9K->4K(253K), 0,5 secs]\r\n",
        "[1.0s][info][gc,start] GC(0) Pause Young (Normal)\n[1.3s][info][gc] GC(0) Pause Young (Normal) 9M->4M(99M) 250.0ms\n\
         [2.0s][info][gc] GC(1) Concurrent Mark Cycle 900.0ms\n[3.0s][info][gc] GC(1) Pause Remark 9M->9M(99M) 500.0ms",
        "[2024-01-02T10:00:00.000-0500] GC(3) y: Pause Mark Start 250.0ms\n[2024-01-02T10:00:01.000-0500] GC(3) O: Pause Mark End 500.0ms",
    ];
    for log in logs {
        let gc = diagnose(&[("gc.log", log)]).gc.unwrap();
        assert_eq!((gc.pauses, gc.pause_total_s), (2, 0.75), "{log}");
    }
}

#[test]
fn thrash_is_full_collections_back_to_back_that_free_little() {
    let log = |seconds_apart: u32, cause: &str, left: u32| -> String {
        let line = |count| {
            format!(
                "[{}.0s][info][gc] GC({count}) Pause Full ({cause}) 1020M->{left}M(1024M) 900.0ms\n",
                count * seconds_apart
            )
        };
        (1..=5).map(line).collect()
    };
    let thrash = diagnose(&[("gc.log", &log(1, "Ergonomics", 1000))]).findings;
    assert_eq!(codes(&thrash), ["gc-thrash"]);
    assert_says(&thrash[0], &["gc.log:1-5", "--conf spark.executor.memory=2g"]);
    for lookalike in
        [log(60, "Ergonomics", 1000), log(1, "Ergonomics", 300), log(1, "System.gc()", 1000)]
    {
        assert_eq!(diagnose(&[("gc.log", &lookalike)]).findings, [], "{lookalike}");
    }
}
