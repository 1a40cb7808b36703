//! Real JVMs and processes in trouble, or only seeming so. Each takes up to a minute.

use std::time::{Duration, Instant};

use creel_api::link::{FromAgent, Grant};
use creel_types::node::{Activity, Exit, MemoryKind, Usage};
use creel_types::{ContainerId, Finding, Mebibytes};

use crate::harness::Node;

async fn patient(node: &mut Node, grant: Grant, flag: &str, illness: &str) -> ContainerId {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/Patient.java");
    node.launch(grant, &["java", "-Xmx96m", "-XX:TieredStopAtLevel=1", flag, source, illness]).await
}

async fn finding(node: &mut Node, container: ContainerId) -> Finding {
    node.expect(|message| match message {
        FromAgent::Finding { container: about, finding } if *about == container => {
            Some(finding.clone())
        }
        _ => None,
    })
    .await
}

async fn usage_when(
    node: &mut Node,
    container: ContainerId,
    holds: impl Fn(&Usage) -> bool,
) -> Usage {
    node.expect(|message| match message {
        FromAgent::Usage(all) => {
            Some(all.iter().find(|(id, usage)| *id == container && holds(usage))?.1.clone())
        }
        _ => None,
    })
    .await
}

pub async fn thrash_is_reported_and_then_ended_under_each_collector(node: &mut Node) {
    for collector in ["-XX:+UseG1GC", "-XX:+UseParallelGC", "-XX:+UseSerialGC"] {
        let grant = Grant { end_thrash: true, ..node.grant(512) };
        let began = Instant::now();
        let container = patient(node, grant, collector, "thrash").await;
        assert_eq!(finding(node, container).await.code, Finding::GC_THRASH);
        println!(
            "{collector}: thrash reported {:.0?} after the launch, 3s of it asleep",
            began.elapsed()
        );
        let report = node.exit(container).await;
        assert_eq!(report.out_of_memory, Some(MemoryKind::Heap));
        assert_eq!(report.usage.jvm.unwrap().max_heap, Mebibytes(96));
        let Finding { message, evidence, .. } = &report.findings[0];
        assert!(message.contains("Patient.thrash") && message.contains("ended early"), "{message}");
        assert!(evidence.iter().any(|line| line.contains("objects of int[]")), "{evidence:?}");
    }
}

pub async fn blocked_work_is_a_stall_with_or_without_counters_or_a_jvm(node: &mut Node) {
    let (reported, ended) = (node.grant(512), Grant { end_stalls: true, ..node.grant(512) });
    let reported = patient(node, reported, "-XX:+UsePerfData", "block").await;
    let ended = patient(node, ended, "-XX:-UsePerfData", "block").await;
    let script = "$silent = IO::Socket::INET->new(Listen => 1, LocalAddr => '127.0.0.1');
        IO::Socket::INET->new('127.0.0.1:' . $silent->sockport)->getline";
    let grant = node.grant(64);
    let native = node.launch(grant, &["perl", "-MIO::Socket", "-e", script]).await;

    let stall = finding(node, reported).await;
    assert!(stall.code == Finding::STALL && stall.message.contains("Patient.block"), "{stall:?}");
    let report = node.exit(ended).await;
    assert_eq!((report.exit, report.usage.jvm), (Exit::Stalled, None));
    assert!(finding(node, native).await.evidence.iter().any(|line| line.contains("socket")));
    usage_when(node, reported, |usage| usage.activity == Activity::Stalled).await;
}

pub async fn sleep_and_fruitful_collecting_raise_nothing(node: &mut Node) {
    let (asleep, churning) = (node.grant(512), node.grant(512));
    let asleep = patient(node, asleep, "-XX:+UseG1GC", "sleep").await;
    let churning = patient(node, churning, "-XX:+UseSerialGC", "churn").await;
    let shell = node.bash("sleep 600 | bash").await;
    for container in [asleep, shell] {
        usage_when(node, container, |usage| usage.activity == Activity::Idle).await;
    }
    tokio::time::sleep(Duration::from_secs(30)).await;
    let collecting = |usage: &Usage| usage.jvm.as_ref().is_some_and(|jvm| jvm.gc_time.0 > 25_000);
    assert_eq!(usage_when(node, churning, collecting).await.activity, Activity::Busy);
    for container in [asleep, churning, shell] {
        node.send(creel_api::link::ToAgent::Stop { container, grace: creel_types::Span::ZERO })
            .await;
        assert_eq!(node.exit(container).await.findings, []);
    }
}
