use gate_state::*;

use crate::{place::*, samples::*};

crate::both!(a_backup_moves_to_a_folder, a_backup_comes_from_a_folder, a_bad_backup_is_refused);

async fn a_backup_moves_to_a_folder(place: Place) {
    transfer(place, Place::folder()).await;
}

async fn a_backup_comes_from_a_folder(place: Place) {
    transfer(Place::folder(), place).await;
}

async fn transfer(from: Place, to: Place) {
    let source = from.open().await;
    for (second, task) in (1..).zip(["a", "b", "c"]) {
        record(&source, TaskUpdate { context: "talk", ..done(task, second) }).await;
    }
    alias(&source, ANN, 0, "old key").await;
    assert_eq!(refusal(&source, Admission { buckets: &[daily("day", 1)], ..proof("used") }).await, None);
    register(&source, "hook", ANN).await;
    assert_eq!(source.bind(key("hook"), "task", Some("config")).await, Ok(BindOutcome::Bound));
    enqueue(&source, "hook", 0, &["sent", "one", "two"]).await;
    source.finish(&source.claim(claim()).await.unwrap()[0]).await.unwrap();
    source.keep_card("team/a-1", b"card").await.unwrap();

    let mut file = Vec::new();
    let contents = source.export(&mut file).await.unwrap();
    assert_eq!(
        contents,
        Contents { tasks: 3, aliases: 1, limits: 2, webhooks: 1, notifications: 2, cards: 1 }
    );
    let target = to.open().await;
    for _ in 0..2 {
        assert_eq!(target.import(file.as_slice()).await.unwrap(), contents);
    }

    for filter in [None, Some("talk")] {
        assert_eq!(target.list(&[ANN], filter, None, 9).await, source.list(&[ANN], filter, None, 9).await);
    }
    assert_eq!(target.written(ANN, "old key").await.as_deref(), Some("session 1"));
    assert_eq!(alias(&target, ANN, 0, "new key").await, "old key");
    assert_eq!(spend(&target, &[daily("day", 1)]).await, Some(LimitKind::Bucket(0)));
    assert_eq!(refusal(&target, proof("used")).await, Some(LimitKind::Replay));
    assert_eq!(target.webhooks(ANN, "task").await, source.webhooks(ANN, "task").await);
    assert_eq!(target.card("team/a-1").await, Ok(Some("card".into())));
    enqueue(&target, "hook", 1, &["three"]).await;
    assert_eq!(drain(&target).await, ["one", "two", "three"]);
}

async fn a_bad_backup_is_refused(place: Place) {
    let store = place.open().await;
    record(&store, done("a", 1)).await;
    let mut file = Vec::new();
    store.export(&mut file).await.unwrap();
    assert!(store.import(file.as_slice()).await.is_ok());
    for length in 0..file.len() {
        assert!(matches!(
            store.import(&file[..length]).await,
            Err(BackupError::Foreign | BackupError::Damaged)
        ));
    }
    file[b"a2a-gate state\n".len()] = 2;
    assert!(matches!(store.import(file.as_slice()).await, Err(BackupError::Version(2))));
}
