//! Starting, stopping and outliving.

use std::fs;

use creel_api::link::ToAgent;
use creel_types::Span;
use creel_types::node::Exit;
use rustix::process::Signal;

use crate::harness::{Node, eventually, is_alive, signal};

/// Leaves its session, its parent and its environment.
const DAEMON: &str = r#"(setsid env -i sleep 600 >/dev/null 2>&1 & echo $! >"$SHARED/daemon")"#;

pub async fn a_program_gets_its_arguments_untouched_and_its_exit_and_output_come_back(
    node: &mut Node,
) {
    let grant = node.grant(64);
    let script = r#"printf '%s|' "$@" "$AGENTS_SECRET"; echo no good >&2; exit 3"#;
    let container = node.launch(grant, &["sh", "-c", script, "sh", "a b", "$HOME", "*"]).await;
    assert_eq!(node.stdout(container).await, "a b|$HOME|*||");
    let report = node.exit(container).await;
    assert_eq!((report.exit, report.error.as_deref()), (Exit::Code(3), Some("no good")));

    let silent = node.bash("true").await;
    assert!(!node.exit(silent).await.has_output);
    assert!(!node.path(&format!("node/logs/7/{silent}")).exists());
    node.send(ToAgent::JobEnded(container.job)).await;
    eventually(|| !node.path("node/jobs/7").exists()).await;
    assert!(node.path("node/logs/7").exists());
    node.send(ToAgent::Forget(vec![container.job])).await;
    eventually(|| !node.path("node/logs/7").exists()).await;
}

pub async fn a_bad_launch_names_its_cause(node: &mut Node) {
    for (program, status, cause) in
        [("no-such-program", 127, "no such program"), ("/dev/null", 126, "permission")]
    {
        let grant = node.grant(64);
        let container = node.launch(grant, &[program]).await;
        let report = node.exit(container).await;
        assert_eq!(report.exit, Exit::BadLaunch(status));
        assert!(report.error.is_some_and(|error| error.contains(program) && error.contains(cause)));
    }
    let unknown = node.grant(64).container;
    node.send(ToAgent::Stop { container: unknown, grace: Span::ZERO }).await;
    assert_eq!(node.exit(unknown).await.exit, Exit::NeverStarted);
}

pub async fn a_daemon_dies_with_its_container(node: &mut Node) {
    node.bash(r#"(setsid sleep 600 & echo $! >"$SHARED/neighbour"); sleep 600"#).await;
    let neighbour = node.pid("neighbour").await;
    let container = node.bash(DAEMON).await;
    assert_eq!(node.exit(container).await.exit, Exit::Code(0));
    assert!(!is_alive(node.pid("daemon").await));
    assert!(is_alive(neighbour));
}

pub async fn stopping_warns_the_whole_tree_and_then_kills_it(node: &mut Node) {
    let script = r#"
        bash -c 'trap "sleep 0.1; echo tidied; exit" TERM; echo $$ >"$SHARED/tidy"; while :; do sleep 0.1; done' &
        setsid bash -c 'trap "" TERM; echo $$ >"$SHARED/deaf"; sleep 600' &
        wait"#;
    let container = node.bash(script).await;
    let pids = [node.pid("tidy").await, node.pid("deaf").await];
    node.send(ToAgent::Stop { container, grace: Span::seconds(3) }).await;
    let report = node.exit(container).await;
    assert_eq!((report.exit, report.error), (Exit::Signal(15), None));
    assert_eq!(node.stdout(container).await, "tidied\n");
    assert!(!pids.into_iter().any(is_alive));
}

pub async fn containers_outlive_the_agent_and_exits_are_told_until_acknowledged(node: &mut Node) {
    let long = node.bash("sleep 600").await;
    let script = r#"echo $$ >"$SHARED/short"; until [ -e "$SHARED/go" ]; do sleep 0.02; done; echo late; exit 4"#;
    let short = node.bash(script).await;
    let (pid, ports) =
        (node.pid("short").await, (node.hello.node.rpc_port, node.hello.node.http_port));
    node.restart_agent(async |node| {
        fs::write(node.path("go"), "").unwrap();
        eventually(|| !is_alive(pid)).await;
    })
    .await;
    assert_eq!((node.hello.node.rpc_port, node.hello.node.http_port), ports);
    assert_eq!(node.stdout(short).await, "late\n");

    let told = |node: &Node| {
        let running = Vec::from_iter(node.hello.running.iter().map(|running| running.id));
        (
            running,
            Vec::from_iter(node.hello.exited.iter().map(|report| (report.container, report.exit))),
        )
    };
    node.drop_link().await;
    assert_eq!(told(node), (vec![long], vec![(short, Exit::Code(4))]));
    node.send(ToAgent::Acknowledge(vec![short])).await;
    node.send(ToAgent::Stop { container: long, grace: Span::ZERO }).await;
    node.exit(long).await;
    node.restart_agent(async |_| {}).await;
    assert_eq!(told(node), (vec![], vec![(long, Exit::Signal(9))]));
}

pub async fn containers_of_a_killed_supervisor_are_ended_and_reported(node: &mut Node) {
    let container = node.bash(&format!("{DAEMON}; echo up; sleep 600")).await;
    node.read(container, "stdout", 0).await.unwrap();
    signal(node.pid("node/control/supervisor.pid").await, Signal::KILL);
    assert_eq!(node.exit(container).await.exit, Exit::NodeFault);
    assert!(!is_alive(node.pid("daemon").await));
    let next = node.bash("exit 0").await;
    assert_eq!(node.exit(next).await.exit, Exit::Code(0));
}

pub async fn shutting_down_leaves_no_process_and_no_cgroup(node: &mut Node) {
    let container = node.bash(&format!("trap '' TERM; {DAEMON}; sleep 600")).await;
    let pids = [node.pid("daemon").await, node.pid("node/control/supervisor.pid").await];
    let journal = fs::read_to_string(node.path("node/control/journal")).unwrap();
    let cgroups: Vec<_> = journal.split('"').filter(|text| text.starts_with("/sys/")).collect();
    assert_eq!(cgroups.is_empty(), node.hello.node.enforcement.starts_with("sampling"));

    signal(node.agent.id() as i32, Signal::TERM);
    assert_eq!(node.exit(container).await.exit, Exit::Signal(9));
    assert!(node.agent.wait().unwrap().success());
    assert!(!pids.into_iter().any(is_alive));
    assert!(!cgroups.iter().any(|folder| fs::exists(folder).unwrap()));
}

pub async fn a_long_log_keeps_its_head_and_tail(node: &mut Node) {
    let container = node.bash("seq 1000000").await;
    node.exit(container).await;
    let kept = node.stdout(container).await;
    assert!(kept.starts_with("1\n2\n") && kept.ends_with("\n1000000\n") && !kept.contains('\0'));
    assert!((1 << 20..5 << 18).contains(&kept.len()), "{}", kept.len());
    let outside = node.read(container, "../../../control/journal", 0).await;
    assert!(outside.unwrap_err().contains("not the name of a log"));
}

pub async fn a_second_agent_on_the_folder_is_refused(node: &mut Node) {
    let second = node.command.output().unwrap();
    assert!(!second.status.success());
    assert!(String::from_utf8(second.stderr).unwrap().contains("another agent is using"));
}
