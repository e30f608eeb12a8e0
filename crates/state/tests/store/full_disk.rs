//! A disk that fills and is freed. A limit on the size of files stands in for it, so each test runs
//! itself again in a process of its own.

use std::process::Command;

use gate_state::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::samples::*;

/// Whether this is the test's own process. If not, that has now run.
fn is_alone(test: &str) -> bool {
    const ALONE: &str = "GATE_STATE_TEST_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return true;
    }
    // The signal would kill it, where it should see a failed write.
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; exec \"$0\" --exact \"$1\""]).arg(std::env::current_exe().unwrap());
    let output = command.arg(format!("full_disk::{test}")).env(ALONE, "1").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    false
}

fn limit_files(bytes: Option<u64>) {
    let maximum = getrlimit(Resource::Fsize).maximum;
    setrlimit(Resource::Fsize, Rlimit { current: bytes.or(maximum), maximum }).unwrap();
}

#[tokio::test]
async fn calls_go_on_and_everything_resumes() {
    if !is_alone("calls_go_on_and_everything_resumes") {
        return;
    }
    // With nothing left, with room for part of a write, and with room for the journal alone.
    for room in [0, 700, 20_000] {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::embedded(folder.path(), Settings::default()).unwrap();
        record(&store, done("before", 0)).await;
        register(&store, "hook", ANN).await;
        enqueue(&store, "hook", 0, &["acknowledged"]).await;

        limit_files(Some(room));
        assert!(store.enqueue(intake("hook", 1, &[&noise(50_000)])).await.is_err());
        for number in 1..=100 {
            record(&store, done(&number.to_string(), number)).await;
        }
        store.forget(ANN, "7").await;
        assert_eq!(alias(&store, ANN, 0, "first").await, "first");
        assert_eq!(alias(&store, ANN, 0, "second").await, "first");
        assert_eq!(spend(&store, &[daily("day", 1)]).await, None);
        assert_eq!(spend(&store, &[daily("day", 1)]).await, Some(LimitKind::Bucket(0)));
        assert!(store.maintain().await.is_err() && store.health().fault.is_some());
        assert!(store.list(&[ANN], None, None, 1).await.is_err());

        limit_files(None);
        store.maintain().await.ok();
        store.maintain().await.unwrap();
        assert_eq!(store.health(), Health { queued: 1, ..Health::default() });
        enqueue(&store, "hook", 1, &["after"]).await;
        drop(store);
        let store = Store::embedded(folder.path(), Settings::default()).unwrap();
        assert_eq!((listed(&store).await.len(), total(&store).await), (100, 100));
        assert_eq!(alias(&store, ANN, 0, "third").await, "first");
        assert_eq!(drain(&store).await, ["acknowledged", "after"]);
    }
}

#[tokio::test]
async fn what_waits_for_the_disk_is_bounded() {
    if !is_alone("what_waits_for_the_disk_is_bounded") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let store = Store::embedded(folder.path(), Settings::default()).unwrap();
    limit_files(Some(0));
    for number in 0..400 {
        record(&store, done(&number.to_string().repeat(20_000), number)).await;
    }
    let Health { buffered, dropped, .. } = store.health();
    assert!(buffered > 250 && dropped > 0 && buffered + dropped == 400, "{buffered} {dropped}");
    assert_eq!(refusal(&store, proof("fresh")).await, Some(LimitKind::Unavailable));
    limit_files(None);
    store.maintain().await.unwrap();
    assert_eq!(total(&store).await, buffered);
}

/// Text that the database's log cannot compress much.
fn noise(length: usize) -> String {
    (0..length / 32).map(|number| key(&number.to_string()).to_string()).collect()
}
