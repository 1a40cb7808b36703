//! Limits, and what is said of those who meet them.

use std::fs;

use creel_api::link::{FromAgent, ToAgent};
use creel_types::node::{Exit, MemoryKind};
use creel_types::{Finding, Mebibytes, Span};

use crate::harness::{Node, is_alive};

pub async fn a_daemon_that_outgrows_the_container_takes_only_that_container_with_it(
    node: &mut Node,
) {
    node.bash(r#"echo $$ >"$SHARED/neighbour"; sleep 600"#).await;
    let hog = r#"(setsid perl -e '$n = 200e6; $x = "a" x $n; sleep 600' &); sleep 600"#;
    let container = node.bash(hog).await;
    let report = node.exit(container).await;
    assert_eq!((report.exit, report.out_of_memory), (Exit::Signal(9), Some(MemoryKind::Overhead)));
    assert!(report.usage.peak_memory >= Mebibytes(128));
    let finding = &report.findings[0];
    assert_eq!(finding.code, Finding::KILLED_FOR_MEMORY);
    assert!(
        finding.message.contains("128 MB") && finding.fix.contains("--memory 256m"),
        "{finding:?}"
    );
    assert!(is_alive(node.pid("neighbour").await));

    let next = node.bash("true").await;
    assert_eq!(node.exit(next).await.out_of_memory, None);
}

pub async fn shared_and_untouched_memory_is_not_held_against_a_container(node: &mut Node) {
    let script = r#"$n = 40e6; $x = "a" x $n; open F, "/dev/null"; sysread F, $untouched, 1e9;
        fork; fork; fork; sleep 3; 1 while wait > 0"#;
    let grant = node.grant(128);
    let container = node.launch(grant, &["perl", "-e", script]).await;
    let report = node.exit(container).await;
    assert_eq!(report.exit, Exit::Code(0));
    assert!((38..=128).contains(&report.usage.peak_memory.0), "{:?}", report.usage);
}

pub async fn a_full_disk_stops_new_work_until_it_clears(node: &mut Node) {
    let health = |message: &FromAgent| match message {
        FromAgent::Health(problem) => Some(problem.clone()),
        _ => None,
    };
    let container = node.bash("cat /dev/zero >filler; sleep 600").await;
    assert!(node.expect(health).await.unwrap().starts_with("short of disk"));
    node.send(ToAgent::Stop { container, grace: Span::ZERO }).await;
    assert_eq!(node.exit(container).await.exit, Exit::Signal(9));
    assert_eq!(node.expect(health).await, None);
}

pub async fn gpus_are_assigned_by_index(node: &mut Node) {
    for (wanted, visible) in [(2, "[0,1]\n"), (0, "[]\n"), (1, "[2]\n")] {
        let mut grant = node.grant(64);
        grant.resources = grant.resources.with_extra("gpu", wanted);
        let script = r#"echo "[${CUDA_VISIBLE_DEVICES-all}]"; sleep 600"#;
        let container = node.launch(grant, &["sh", "-c", script]).await;
        assert_eq!(node.read(container, "stdout", 0).await.unwrap().1, visible);
    }
}

pub async fn a_full_heap_names_its_frame_and_extra_heap_mends_it(node: &mut Node) {
    let source = node.path("Hog.java");
    fs::write(
        &source,
        "class Hog { public static void main(String[] a) { var b = new byte[80 << 20]; } }",
    )
    .unwrap();
    let command = ["java", "-Xmx64m", "-XX:TieredStopAtLevel=1", source.to_str().unwrap()];
    let grant = node.grant(512);
    let container = node.launch(grant, &command).await;
    let report = node.exit(container).await;
    assert_eq!(report.out_of_memory, Some(MemoryKind::Heap), "{report:?}");
    assert!(report.findings[0].message.ends_with("its 64 MB heap at Hog.main(Hog.java:1)."));

    let mut grant = node.grant(512);
    grant.extra_heap = Mebibytes(192);
    let container = node.launch(grant, &command).await;
    assert_eq!(node.exit(container).await.exit, Exit::Code(0));
}
