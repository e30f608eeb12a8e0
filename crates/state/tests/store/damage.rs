//! Damaged files in a state folder are never passed over in silence.

use std::{
    fs,
    path::{Path, PathBuf},
};

use gate_state::*;
use tempfile::TempDir;

use crate::samples::*;

const TASKS: u64 = 200;

fn open(dir: &Path) -> Result<Store, OpenError> {
    Store::embedded(dir, Settings::default())
}

/// A folder whose tasks are in the database's log, each in a batch of its own.
async fn filled(clean_stop: bool) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    for number in 0..TASKS {
        record(&store, done(&number.to_string(), number)).await;
        total(&store).await;
    }
    drop(store);
    // This deletes the journal that the database has taken, and trims the log.
    let store = open(folder.path()).unwrap();
    assert_eq!((total(&store).await, store.health().damage), (TASKS, vec![]));
    drop(store);
    if !clean_stop {
        fs::remove_file(folder.path().join("checkpoint")).unwrap();
    }
    let log = folder.path().join("database/0.jnl");
    (folder, log)
}

fn alter(path: &Path, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, &bytes).unwrap();
    bytes
}

fn kept(dir: &Path) -> Vec<Vec<u8>> {
    let files = fs::read_dir(dir.join("damaged")).into_iter().flatten();
    files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect()
}

#[tokio::test]
async fn a_damaged_log_is_reported_and_kept() {
    type Damage = fn(&mut Vec<u8>);
    let cases: [(bool, Damage); 6] = [
        (true, |log| log[4096..8192].fill(0)),
        (false, |log| log[4096..8192].fill(0)),
        (false, |log| log[..512].fill(0xff)),
        (true, |log| log.iter_mut().rev().take(4096).for_each(|byte| *byte = 0)),
        (true, |log| log.truncate(log.len() / 2)),
        (true, |log| log[40] ^= 1),
    ];
    for (case, (clean_stop, damage)) in cases.into_iter().enumerate() {
        let (folder, log) = filled(clean_stop).await;
        let damaged = alter(&log, damage);
        match open(folder.path()) {
            Ok(store) => {
                assert!(store.health().damage[0].contains("0.jnl is damaged"), "case {case}");
                assert!(kept(folder.path()) == [damaged], "case {case}");
                drop(store);
                assert!(open(folder.path()).unwrap().health().damage[0].contains("earlier"));
                fs::remove_dir_all(folder.path().join("damaged")).unwrap();
                assert!(open(folder.path()).unwrap().health().damage.is_empty(), "case {case}");
            }
            Err(error) => {
                assert!(error.to_string().contains("damaged"), "case {case}: {error}");
                assert!(fs::read(&log).unwrap() == damaged, "case {case}");
            }
        }
    }
}

#[tokio::test]
async fn a_write_that_a_crash_tore_is_no_damage() {
    let (folder, log) = filled(true).await;
    alter(&log, |log| log.extend_from_within(..40));
    let store = open(folder.path()).unwrap();
    assert_eq!((total(&store).await, store.health().damage), (TASKS, vec![]));
}

#[tokio::test]
async fn a_missing_part_of_the_database_is_not_made_anew() {
    for part in ["0.jnl", "version", "keyspaces/1/current"] {
        let (folder, _) = filled(true).await;
        let database = folder.path().join("database");
        fs::rename(database.join(part), folder.path().join("aside")).unwrap();
        assert!(open(folder.path()).err().unwrap().to_string().contains("damaged"), "{part}");
        fs::rename(folder.path().join("aside"), database.join(part)).unwrap();
        assert_eq!(total(&open(folder.path()).unwrap()).await, TASKS);

        fs::remove_dir_all(database).unwrap();
        assert!(open(folder.path()).unwrap().health().damage[0].contains("is missing"));
    }
}

#[tokio::test]
async fn a_damaged_journal_loses_only_the_damaged_entries() {
    let (source, crashed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = open(source.path()).unwrap();
    for (second, task) in (1..).zip(["a", "b", "c"]) {
        record(&store, done(task, second)).await;
    }
    let journal = crashed.path().join("journal/1");
    fs::create_dir(crashed.path().join("journal")).unwrap();
    fs::copy(source.path().join("journal/1"), &journal).unwrap();
    let damaged = alter(&journal, |bytes| bytes.iter_mut().skip(70).take(8).for_each(|byte| *byte ^= 0xff));

    let store = open(crashed.path()).unwrap();
    assert_eq!(listed(&store).await, ["c", "a"]);
    assert!(store.health().damage[0].contains("journal/1 is damaged"));
    assert_eq!(kept(crashed.path()), [damaged]);
}

#[tokio::test]
async fn a_damaged_table_gives_errors_and_not_a_shorter_list() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    // Enough to be written out to a table.
    for number in 0..3_000 {
        record(&store, done(&format!("{number:01000}"), number)).await;
    }
    store.flush().await.unwrap();
    let tables = folder.path().join("database/keyspaces/1/tables");
    crate::place::eventually(async || {
        let files = fs::read_dir(tables.parent().unwrap()).unwrap();
        files
            .flatten()
            .any(|file| file.file_name().to_string_lossy().starts_with('v') && file.file_name() != "v0")
    })
    .await;
    drop(store);
    for table in fs::read_dir(tables).unwrap() {
        alter(&table.unwrap().path(), |bytes| bytes[..4096].fill(0));
    }

    let store = open(folder.path()).unwrap();
    let error = store.export(Vec::new()).await.unwrap_err().to_string();
    assert!(error.contains("damaged"), "{error}");
    // A cursor starts with its status time.
    let time = at(50).unwrap().duration_since(std::time::UNIX_EPOCH).unwrap().as_micros();
    let oldest = Cursor((time << 64).to_be_bytes());
    assert!(store.list(&[ANN], None, Some(oldest), 100).await.unwrap_err().to_string().contains("damaged"));
}
