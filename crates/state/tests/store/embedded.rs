//! What is particular to the store in a folder.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
};

use gate_state::*;

use crate::{place::eventually, samples::*};

fn open(dir: &Path) -> Store {
    Store::embedded(dir, Settings::default()).unwrap()
}

#[test]
fn a_folder_serves_one_process_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let first = open(folder.path());
    assert!(matches!(Store::embedded(folder.path(), Settings::default()), Err(OpenError::InUse(_))));
    drop(first);
    open(folder.path());
}

#[test]
fn a_later_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    open(folder.path());
    fs::write(folder.path().join("format"), "2\n").unwrap();
    let error = Store::embedded(folder.path(), Settings::default()).err().unwrap();
    assert_eq!(error.to_string(), "the store has format version 2, and this release reads version 1");
}

#[tokio::test]
async fn a_torn_journal_loses_only_its_last_entry() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    record(&store, done("whole", 1)).await;
    record(&store, done("torn", 2)).await;
    let journal = fs::read(folder.path().join("journal/1")).unwrap();

    let crashed = tempfile::tempdir().unwrap();
    fs::create_dir(crashed.path().join("journal")).unwrap();
    fs::write(crashed.path().join("journal/1"), &journal[..journal.len() - 1]).unwrap();
    record(&open(crashed.path()), done("later", 3)).await;
    assert_eq!(listed(&open(crashed.path())).await, ["later", "whole"]);
}

/// Enough tasks for postings to be written out to their buckets.
#[tokio::test]
async fn old_tasks_are_still_found_and_expiry_gives_their_disk_back() {
    // Just enough for postings to be written out. Any that gather afterwards do not expire until the next
    // time, and how many those are depends on where the database's batches end.
    const TASKS: u64 = 66_000;
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    for number in 0..TASKS {
        record(&store, done(&number.to_string(), number)).await;
    }
    store.flush().await.unwrap();
    drop(store);

    let time = TimeShift::default();
    let store = Store::embedded_with_time(folder.path(), Settings::default(), time.clone()).unwrap();
    // An agent may answer a new message with an old task.
    record(&store, done("8", 8)).await;
    record(&store, done("9", 10)).await;
    assert_eq!(pages(&store, &[ANN], Some("9"), 9).await, (vec!["9".into()], 1));
    record(&store, again(working("5", TASKS))).await;
    record(&store, TaskUpdate { context: "7", ..done("second", TASKS + 1) }).await;
    store.forget(ANN, "6").await;
    let page = store.list(&[ANN], None, None, 2).await.unwrap();
    assert_eq!((&*page.entries[1].task, page.total), ("5", TASKS));
    assert_eq!(pages(&store, &[ANN], Some("5"), 9).await, (vec!["5".into()], 1));
    assert_eq!(pages(&store, &[ANN], Some("6"), 9).await, (vec![], 0));
    assert_eq!(pages(&store, &[ANN], Some("7"), 1).await, (vec!["second".into(), "7".into()], 2));

    let tables = folder.path().join("database/keyspaces");
    eventually(async || size(&tables) > 2 << 20).await;
    time.pass(31 * DAY);
    eventually(async || total(&store).await == 0 && size(&tables) < 200 << 10).await;
}

fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

/// Runs itself as a child that writes until it is killed, and prints what was acknowledged.
#[tokio::test]
async fn what_was_acknowledged_survives_kill_9() {
    const FOLDER: &str = "GATE_STATE_TEST_FOLDER";
    if let Some(folder) = std::env::var_os(FOLDER) {
        return write_until_killed(open(Path::new(&folder))).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut acknowledged = Vec::new();
    for round in 1..=5 {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "embedded::what_was_acknowledged_survives_kill_9"])
            .env(FOLDER, folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut stored = lines.filter_map(|line| Some(line.split_once("stored ")?.1.to_owned()));
        acknowledged.extend(stored.by_ref().take(round * 37));
        child.kill().unwrap();
        acknowledged.extend(stored);
        child.wait().unwrap();
    }
    let store = open(folder.path());
    let (tasks, notifications) = (listed(&store).await, drain(&store).await);
    assert!(acknowledged.len() >= 15 * 37);
    assert!(acknowledged.iter().all(|name| tasks.contains(name) && notifications.contains(name)));
    assert_eq!(total(&store).await, tasks.len() as u64);
}

async fn write_until_killed(store: Store) {
    let hook = std::process::id().to_string();
    register(&store, &hook, ANN).await;
    for number in 0.. {
        let name = format!("{hook}-{number}");
        enqueue(&store, &hook, number, &[&name]).await;
        record(&store, done(&name, number)).await;
        std::io::stdout().write_all(format!("stored {name}\n").as_bytes()).unwrap();
    }
}
