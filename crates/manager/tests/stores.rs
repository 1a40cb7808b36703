//! One suite for every store. The etcd half starts a real `etcd` on loopback.

use creel_manager::store::Change::{Delete, DeletePrefix, Put};
use creel_manager::store::{Change, LARGEST_VALUE, Location, Store, claim, copy};

fn put(key: impl ToString, value: impl ToString) -> Change {
    Put(key.to_string(), value.to_string())
}

fn keys(store: &mut dyn Store, prefix: &str) -> Vec<String> {
    store.scan(prefix).unwrap().into_iter().map(|(key, _)| key).collect()
}

fn leader(location: &Location) -> Box<dyn Store> {
    let mut store = location.open().unwrap();
    assert!(store.lead().unwrap());
    store
}

fn a_batch_applies_in_order(store: &mut dyn Store) {
    let batch = [
        put("a/1", 1),
        put("a/2", 2),
        put("ab", 3),
        DeletePrefix("a/".into()),
        put("a/é", 4),
        put("a/3", 5),
        put("a/é", 6),
        Delete("a/3".into()),
    ];
    store.commit(&batch).unwrap();
    assert_eq!(store.scan("a").unwrap(), [("a/é".into(), "6".into()), ("ab".into(), "3".into())]);
}

fn a_large_batch_is_kept_whole(store: &mut dyn Store) {
    let large = "é".repeat(LARGEST_VALUE / 2);
    let small = (0..2500).map(|number| put(format!("n/{number:04}"), number));
    store
        .commit(&small.chain([put("x/1", &large), put("x/2", &large)]).collect::<Vec<_>>())
        .unwrap();
    assert_eq!(
        keys(store, "n/"),
        (0..2500).map(|number| format!("n/{number:04}")).collect::<Vec<_>>()
    );
    assert!(store.scan("x/").unwrap() == [("x/1".into(), large.clone()), ("x/2".into(), large)]);
}

/// `depose` does what the store needs for another manager to lead.
fn suite(location: &Location, depose: impl FnOnce()) {
    let mut first = leader(location);
    a_batch_applies_in_order(first.as_mut());
    a_large_batch_is_kept_whole(first.as_mut());

    depose();
    let mut second = leader(location);
    assert!(first.commit(&[put("late", 1)]).is_err(), "a deposed leader changes nothing");
    assert!(keys(second.as_mut(), "late").is_empty());
    assert_eq!(keys(second.as_mut(), "a"), ["a/é", "ab"]);
    second.commit(&[put("format", 1)]).unwrap();
    second.resign();
}

fn folder(parent: &tempfile::TempDir, name: &str) -> Location {
    let path = parent.path().join(name);
    claim(&path).unwrap();
    Location::Folder(path)
}

#[test]
fn sqlite_passes_the_suite_and_is_copied_only_into_an_empty_store() {
    let scratch = tempfile::tempdir().unwrap();
    let (source, target) = (folder(&scratch, "source"), folder(&scratch, "target"));
    suite(&source, || {});
    assert_eq!(copy(&source, &target).unwrap(), 2505);
    assert!(copy(&source, &target).unwrap_err().to_string().contains("already holds"));
}

mod etcd {
    use std::net::TcpListener;
    use std::process::{Child, Command, Stdio};
    use std::time::Duration;

    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    struct Server(Child, String);

    impl Drop for Server {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }

    fn start(scratch: &tempfile::TempDir) -> Server {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [clients, peers] = free.map(|listener| listener.local_addr().unwrap());
        let flags = [
            ("listen-client-urls", clients),
            ("advertise-client-urls", clients),
            ("listen-peer-urls", peers),
        ];
        let mut command = Command::new("etcd");
        command
            .current_dir(scratch)
            .args(flags.map(|(flag, address)| format!("--{flag}=http://{address}")))
            .stderr(Stdio::null());
        let server =
            Server(command.spawn().expect("`make test` installs etcd"), clients.to_string());
        let answers =
            || location(&server, "probe").open().and_then(|mut store| store.scan("")).is_ok();
        assert!((0..300).any(|_| answers() || {
            std::thread::sleep(Duration::from_millis(100));
            false
        }));
        server
    }

    fn location(server: &Server, name: &str) -> Location {
        format!("etcd://{}/{name}", server.1).parse().unwrap()
    }

    #[test]
    fn etcd_passes_the_suite_finishes_sealed_batches_and_copies_both_ways() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _inside = runtime.enter();
        let scratch = tempfile::tempdir().unwrap();
        let server = start(&scratch);
        // Through etcd's JSON gateway, and so apart from Creel's own client.
        let raw = |verb: &str, key: &str, value: &str| {
            let [key, value] = [key, value].map(|text| BASE64_STANDARD.encode(text));
            let client = reqwest::Client::builder().no_proxy().build().unwrap();
            let request = client.post(format!("http://{}/v3/kv/{verb}", server.1));
            let request = request.json(&serde_json::json!({ "key": key, "value": value }));
            runtime.block_on(request.send()).unwrap().error_for_status().unwrap();
        };
        let first = location(&server, "first");
        suite(&first, || {
            assert!(!first.open().unwrap().lead().unwrap(), "there is one leader at a time");
            raw("deleterange", "/creel/first/leader", "");
        });

        let (on_disk, second) = (folder(&scratch, "disk"), location(&server, "second"));
        assert_eq!(
            (copy(&first, &on_disk).unwrap(), copy(&on_disk, &second).unwrap()),
            (2505, 2505)
        );

        // A leader that died while writing a large batch: before its commit, and after.
        for (sealed, expected) in [(false, 0), (true, 1)] {
            raw("put", "/creel/second/journal/part/00000000", r#"[{"Put":["half","1"]}]"#);
            if sealed {
                raw("put", "/creel/second/journal/sealed", "");
            }
            let mut store = leader(&second);
            assert_eq!(keys(store.as_mut(), "half").len(), expected);
            store.resign();
        }
    }
}
