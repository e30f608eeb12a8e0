use std::time::Duration;

use gate_state::*;

use crate::{place::*, samples::*};

crate::both!(
    a_brief_jump_ahead_deletes_nothing,
    a_start_during_a_jump_ahead_deletes_nothing,
    a_jump_that_lasts_is_believed,
    a_clock_set_back_empties_no_bucket,
    what_is_stored_while_the_clock_is_behind_lasts,
);

const YEAR: i64 = 365 * 86_400;
const SETTLE: Duration = Duration::from_mins(6);

async fn step(place: &Place, store: &Store, seconds: i64) {
    place.time.step(seconds);
    store.maintain().await.unwrap();
}

async fn fill(store: &Store) {
    record(store, done("task", 1)).await;
    alias(store, ANN, 0, "first").await;
    register(store, "hook", ANN).await;
    enqueue(store, "hook", 0, &["news"]).await;
    store.maintain().await.unwrap();
}

async fn assert_whole(store: &Store) {
    assert_eq!(listed(store).await, ["task"]);
    assert_eq!(alias(store, ANN, 0, "second").await, "first");
    assert!(store.webhook(key("hook")).await.unwrap().is_some());
    let delivery = store.claim(Claim { lease: Duration::ZERO, ..claim() }).await.unwrap().remove(0);
    assert!(delivery.age < DAY, "it would be given up");
}

async fn a_brief_jump_ahead_deletes_nothing(place: Place) {
    let store = place.open().await;
    fill(&store).await;
    step(&place, &store, YEAR).await;
    place.pass(&store, Duration::from_secs(30)).await;
    assert_whole(&store).await;
    step(&place, &store, -YEAR).await;
    place.pass(&store, SETTLE).await;
    drop(store);
    assert_whole(&place.open().await).await;
}

async fn a_start_during_a_jump_ahead_deletes_nothing(place: Place) {
    fill(&place.open().await).await;
    place.time.step(YEAR);
    let store = place.open().await;
    place.pass(&store, Duration::from_secs(30)).await;
    assert_whole(&store).await;
    step(&place, &store, -YEAR).await;
    for _ in 0..8 {
        place.pass(&store, Duration::from_mins(1)).await;
        assert_whole(&store).await;
    }
}

async fn a_jump_that_lasts_is_believed(place: Place) {
    let store = place.open().await;
    fill(&store).await;
    step(&place, &store, YEAR).await;
    place.pass(&store, SETTLE).await;
    assert_eq!(store.export(Vec::new()).await.unwrap(), Contents::default());
}

async fn a_clock_set_back_empties_no_bucket(place: Place) {
    let (store, bucket) = (place.open().await, &[daily("day", 4)]);
    assert_eq!(spend(&store, bucket).await, None);
    step(&place, &store, -YEAR).await;
    assert_eq!(spend(&store, bucket).await, None);
    place.pass(&store, SETTLE).await;
    assert_eq!(spend(&store, bucket).await, None);
    store.flush().await.unwrap();
    drop(store);
    let store = place.open().await;
    assert_eq!(spend(&store, bucket).await, None);
    assert_eq!(spend(&store, bucket).await, Some(LimitKind::Bucket(0)), "nor is it refilled");
}

async fn what_is_stored_while_the_clock_is_behind_lasts(place: Place) {
    let store = place.open().await;
    step(&place, &store, -YEAR).await;
    fill(&store).await;
    step(&place, &store, YEAR).await;
    place.pass(&store, SETTLE).await;
    assert_whole(&store).await;
}
