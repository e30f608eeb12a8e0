//! Files that the first release wrote. Every later release must read them, so never write them anew.

use std::{fs, path::Path, time::Duration};

use gate_state::*;

use crate::{place::*, samples::*};

crate::both!(a_backup_of_format_1_is_read);

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/store/format-1");

/// As when the files were written, so that nothing in them has expired.
fn lasting() -> Settings {
    Settings { retention: Duration::from_hours(50 * 365 * 24), ..Settings::default() }
}

async fn a_backup_of_format_1_is_read(place: Place) {
    let store = place.open_with(lasting()).await;
    store.import(fs::File::open(Path::new(FILES).join("backup")).unwrap()).await.unwrap();
    check(&store).await;
}

/// The newest task is in the journal alone, and the rest is in the database.
#[tokio::test]
async fn a_folder_of_format_1_opens() {
    let folder = tempfile::tempdir().unwrap();
    copy(&Path::new(FILES).join("folder"), folder.path());
    check(&Store::embedded(folder.path(), lasting()).unwrap()).await;
}

async fn check(store: &Store) {
    let page = store.list(&[ANN], None, None, 9).await.unwrap();
    let rows = Vec::from_iter(page.entries.iter().map(|it| (&*it.shown, it.state, Some(it.status_time))));
    assert_eq!(rows, [("c", COMPLETED, at(3)), ("b_sealed", WORKING, at(2)), ("a", COMPLETED, at(1))]);
    assert_eq!(pages(store, &[ANN], Some("talk"), 9).await, (vec!["b".into(), "a".into()], 2));
    store.forget(ANN, "a").await;
    assert_eq!(listed(store).await, ["c", "b"]);

    assert_eq!(store.written(ANN, "old key").await.as_deref(), Some("session 1"));
    assert_eq!(alias(store, ANN, 0, "new key").await, "old key");
    let webhook = store.webhooks(ANN, "task").await.unwrap().remove(0);
    assert_eq!((webhook.id, webhook.config.as_deref()), (key("hook"), Some("config")));
    assert_eq!((&*webhook.blob, &*webhook.stream), (&b"hook"[..], &b"held"[..]));
    assert_eq!(drain(store).await, ["one", "two"]);
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
}
