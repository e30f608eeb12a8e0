use std::time::Duration;

use gate_state::*;

use crate::{place::*, samples::*};

crate::both!(
    a_token_is_taken_from_every_bucket_or_none,
    an_observing_bucket_only_reports,
    tokens_come_back,
    long_limits_and_marks_survive_a_restart,
    a_replay_spends_no_token,
    a_slot_passes_to_its_task_and_is_freed_when_that_stops,
    an_idle_slot_lapses,
    only_a_send_starts_to_count_a_task,
    a_task_has_only_so_many_turns,
    the_first_alias_stays,
    an_alias_can_be_replaced,
);

fn new_task(principal: Key, limit: usize) -> Admission<'static> {
    Admission { slot: Some(Quota { key: principal, limit }), ..Admission::default() }
}

async fn a_token_is_taken_from_every_bucket_or_none(place: Place) {
    let store = place.open().await;
    let buckets = [daily("wide", 2), daily("narrow", 1)];
    assert_eq!(spend(&store, &buckets).await, None);
    let denied = store.admit(Admission { buckets: &buckets, ..Admission::default() }).await.unwrap_err();
    assert_eq!(denied.which, LimitKind::Bucket(1));
    assert!((Duration::from_hours(23)..=Duration::from_hours(24)).contains(&denied.retry_after));
    assert_eq!(spend(&store, &buckets[..1]).await, None);
    assert_eq!(spend(&store, &buckets[..1]).await, Some(LimitKind::Bucket(0)));
}

async fn an_observing_bucket_only_reports(place: Place) {
    let store = place.open().await;
    let buckets = &[daily("real", 5), Bucket { observe: true, ..daily("trial", 1) }];
    for expected in [&[][..], &[1]] {
        assert_eq!(
            store.admit(Admission { buckets, ..Admission::default() }).await.unwrap().observed,
            expected
        );
    }
}

async fn tokens_come_back(place: Place) {
    let store = place.open().await;
    assert_eq!(spend(&store, &[daily("one", 1)]).await, None);
    assert_eq!(spend(&store, &[daily("one", 1)]).await, Some(LimitKind::Bucket(0)));
    let raised = [Bucket { period: Duration::from_millis(100), ..daily("one", 1) }];
    eventually(async || spend(&store, &raised).await.is_none()).await;
}

async fn long_limits_and_marks_survive_a_restart(place: Place) {
    let store = place.open().await;
    assert_eq!(spend(&store, &[daily("day", 2)]).await, None);
    assert_eq!(refusal(&store, proof("used")).await, None);
    drop(store);
    let store = place.open().await;
    assert_eq!(spend(&store, &[daily("day", 2)]).await, None);
    assert_eq!(spend(&store, &[daily("day", 2)]).await, Some(LimitKind::Bucket(0)));
    assert_eq!(refusal(&store, proof("used")).await, Some(LimitKind::Replay));
}

async fn a_replay_spends_no_token(place: Place) {
    let store = place.open().await;
    let buckets = &[daily("day", 2)];
    assert_eq!(refusal(&store, Admission { buckets, ..proof("one") }).await, None);
    assert_eq!(refusal(&store, Admission { buckets, ..proof("one") }).await, Some(LimitKind::Replay));
    assert_eq!(refusal(&store, Admission { buckets, ..proof("two") }).await, None);
}

async fn a_slot_passes_to_its_task_and_is_freed_when_that_stops(place: Place) {
    let store = place.open().await;
    let slot = store.admit(new_task(ANN, 1)).await.unwrap().slot;
    assert_eq!(refusal(&store, new_task(ANN, 1)).await, Some(LimitKind::Slot));
    assert_eq!(refusal(&store, new_task(BOB, 1)).await, None);
    store.record(working("a", 1), slot).await.unwrap();
    assert_eq!(refusal(&store, new_task(ANN, 1)).await, Some(LimitKind::Slot));
    record(&store, again(done("a", 2))).await;

    let slot = store.admit(new_task(ANN, 1)).await.unwrap().slot;
    store.record(done("b", 3), slot).await.unwrap();
    drop(store.admit(new_task(ANN, 1)).await.unwrap());
    eventually(async || store.admit(new_task(ANN, 1)).await.is_ok()).await;
}

async fn an_idle_slot_lapses(place: Place) {
    let store = place.open().await;
    record(&store, working("a", 1)).await;
    assert_eq!(refusal(&store, new_task(ANN, 1)).await, Some(LimitKind::Slot));
    store.tune(Settings { slot_idle: Duration::from_millis(50), ..Settings::default() });
    record(&store, again(working("a", 1))).await;
    eventually(async || store.admit(new_task(ANN, 1)).await.is_ok()).await;
}

async fn only_a_send_starts_to_count_a_task(place: Place) {
    let store = place.open().await;
    record(&store, working("shared", 1)).await;
    let read = again(working("shared", 2));
    record(&store, read).await;
    record(&store, TaskUpdate { principal: BOB, ..read }).await;
    assert_eq!(refusal(&store, new_task(ANN, 1)).await, Some(LimitKind::Slot));
    let slot = store.admit(new_task(BOB, 1)).await.unwrap().slot;
    store.record(TaskUpdate { principal: BOB, ..done("own", 3) }, slot).await.unwrap();

    record(&store, TaskUpdate { principal: BOB, sent: true, ..read }).await;
    assert_eq!(refusal(&store, new_task(BOB, 1)).await, Some(LimitKind::Slot));
}

async fn an_alias_can_be_replaced(place: Place) {
    let store = place.open().await;
    assert_eq!(alias(&store, ANN, 0, "first").await, "first");
    store
        .replace_alias(Alias { owner: ANN, kind: 0, written: "session 1", proposed: "second" })
        .await
        .unwrap();
    assert_eq!(alias(&store, ANN, 0, "third").await, "second");
    drop(store);
    assert_eq!(alias(&place.open().await, ANN, 0, "third").await, "second");
}

async fn a_task_has_only_so_many_turns(place: Place) {
    let store = place.open().await;
    let turn = |task| Admission { turn: Some(Quota { key: key(task), limit: 2 }), ..Admission::default() };
    for (task, expected) in [("a", None), ("a", None), ("a", Some(LimitKind::Turn)), ("b", None)] {
        assert_eq!(refusal(&store, turn(task)).await, expected);
    }
}

async fn the_first_alias_stays(place: Place) {
    let store = place.open().await;
    assert_eq!(alias(&store, ANN, 0, "old key").await, "old key");
    assert_eq!(alias(&store, ANN, 1, "other kind").await, "other kind");
    assert_eq!(alias(&store, BOB, 0, "bob's").await, "bob's");
    drop(store);
    let store = place.open().await;
    assert_eq!(store.written(ANN, "old key").await.as_deref(), Some("session 1"));
    assert_eq!(store.written(BOB, "old key").await, None);
    assert_eq!(alias(&store, ANN, 0, "new key").await, "old key");
}
