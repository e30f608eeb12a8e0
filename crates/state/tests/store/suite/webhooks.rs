use std::time::Duration;

use gate_state::*;

use crate::{place::*, samples::*};

crate::both!(
    the_first_task_wins,
    a_stale_intake_stores_nothing,
    one_notification_at_a_time_in_order,
    a_lapsed_lease_hands_the_notification_out_again,
    deleting_a_config_empties_its_queue,
    a_replaced_webhook_delivers_its_queue_and_takes_no_more,
    a_replaced_webhooks_queue_is_in_a_backup,
    queues_are_bounded_per_owner,
    webhooks_are_bounded_until_their_tasks_end,
    a_silent_or_released_webhook_stops_counting,
    an_amended_webhook_keeps_its_queue_and_stream,
    an_unbound_webhook_expires,
    an_intake_that_names_no_task_binds_nothing,
);

async fn the_first_task_wins(place: Place) {
    let store = place.open().await;
    register(&store, "hook", ANN).await;
    enqueue(&store, "hook", 0, &[]).await;
    assert_eq!(store.bind(key("hook"), "other", None).await, Ok(BindOutcome::OtherTask));
    let other = Intake { task: Some("other".into()), ..intake("hook", 1, &["no"]) };
    assert_eq!(store.enqueue(other).await, Ok(Enqueued::OtherTask));
    assert_eq!(store.bind(key("hook"), "task", Some("config")).await, Ok(BindOutcome::Bound));
    assert_eq!(store.bind(key("unknown"), "task", None).await, Ok(BindOutcome::Missing));

    let (task, config) = (Some("task".into()), Some("config".into()));
    let (blob, stream) = ("hook".into(), "held".into());
    let expected = Webhook { id: key("hook"), owner: ANN, task, config, blob, stream, version: 1 };
    assert_eq!(store.webhooks(ANN, "task").await, Ok(vec![expected]));
    assert_eq!(store.webhooks(BOB, "task").await, Ok(vec![]));

    let named = NewWebhook { task: Some("other".into()), ..new_webhook("named", ANN) };
    assert_eq!(store.register(named).await, Ok(Registered::Stored));
    assert_eq!(store.enqueue(intake("named", 0, &["no"])).await, Ok(Enqueued::OtherTask));
}

async fn a_stale_intake_stores_nothing(place: Place) {
    let store = place.open().await;
    register(&store, "hook", ANN).await;
    enqueue(&store, "hook", 0, &["one"]).await;
    assert_eq!(store.enqueue(intake("hook", 0, &["late"])).await, Ok(Enqueued::Stale));
    enqueue(&store, "hook", 1, &["two"]).await;
    assert_eq!(drain(&store).await, ["one", "two"]);
}

async fn one_notification_at_a_time_in_order(place: Place) {
    let store = place.open().await;
    register(&store, "hook", ANN).await;
    enqueue(&store, "hook", 0, &["one", "two"]).await;
    store.enqueued().await;
    let first = store.claim(claim()).await.unwrap().remove(0);
    assert_eq!((&first.notification[..], &first.blob[..], first.attempt), (&b"one"[..], &b"hook"[..], 1));
    enqueue(&store, "hook", 1, &["", "four"]).await;
    assert!(store.claim(claim()).await.unwrap().is_empty());

    store.retry(&first, Duration::ZERO).await.unwrap();
    assert_eq!(store.claim(claim()).await.unwrap()[0].attempt, 2);
    store.finish(&first).await.unwrap();
    // Settling it a second time must leave its successor alone.
    store.finish(&first).await.unwrap();
    store.retry(&first, Duration::from_hours(1)).await.unwrap();
    drop(store);
    let store = place.open().await;
    store.maintain().await.unwrap();
    assert_eq!(store.health().queued, 3);
    assert_eq!(drain(&store).await, ["two", "", "four"]);
}

async fn a_lapsed_lease_hands_the_notification_out_again(place: Place) {
    let store = place.open().await;
    register(&store, "hook", ANN).await;
    enqueue(&store, "hook", 0, &["one"]).await;
    assert_eq!(store.claim(claim()).await.unwrap().len(), 1);
    place.pass(&store, Duration::from_hours(2)).await;
    assert_eq!(drain(&store).await, ["one"]);
}

async fn deleting_a_config_empties_its_queue(place: Place) {
    let store = place.open().await;
    for (name, config) in [("deleted", "b"), ("kept", "a")] {
        register(&store, name, ANN).await;
        assert_eq!(store.bind(key(name), "task", Some(config)).await, Ok(BindOutcome::Bound));
        enqueue(&store, name, 0, &[name]).await;
    }
    store.delete_webhook(BOB, "task", Some("a")).await.unwrap();
    store.delete_webhook(ANN, "task", Some("b")).await.unwrap();
    assert_eq!(drain(&store).await, ["kept"]);
    assert_eq!(store.enqueue(intake("deleted", 1, &["no"])).await, Ok(Enqueued::Missing));
    assert_eq!(store.webhook(key("deleted")).await, Ok(None));
    store.delete_webhook(ANN, "task", None).await.unwrap();
    assert_eq!(store.webhook(key("kept")).await, Ok(None));
}

/// Gives one config id to three webhooks in turn, of which only the first has a queue.
async fn replace_twice(store: &Store) {
    for (name, queue) in [("first", &["one", "two"][..]), ("idle", &[]), ("last", &[])] {
        register(store, name, ANN).await;
        assert_eq!(store.bind(key(name), "task", Some("a")).await, Ok(BindOutcome::Bound));
        enqueue(store, name, 0, queue).await;
    }
}

async fn a_replaced_webhook_delivers_its_queue_and_takes_no_more(place: Place) {
    // The third webhook fits only if the first no longer counts.
    let settings = Settings { webhooks_per_owner: 2, ..Settings::default() };
    replace_twice(&place.open_with(settings).await).await;
    let store = place.open_with(settings).await;
    for name in ["first", "idle"] {
        assert_eq!(store.webhook(key(name)).await, Ok(None));
        assert_eq!(store.enqueue(intake(name, 1, &["no"])).await, Ok(Enqueued::Missing));
        assert_eq!(store.bind(key(name), "task", Some("a")).await, Ok(BindOutcome::Missing));
        assert_eq!(store.amend(key(name), "new".into()).await, Ok(false));
    }
    let listed = store.webhooks(ANN, "task").await.unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|webhook| webhook.id)), [key("last")]);
    store.delete_webhook(ANN, "task", Some("a")).await.unwrap();

    let head = store.claim(claim()).await.unwrap().remove(0);
    assert_eq!((&head.notification[..], &head.blob[..]), (&b"one"[..], &b"first"[..]));
    store.finish(&head).await.unwrap();
    assert_eq!(drain(&store).await, ["two"]);
    assert_eq!(store.export(Vec::new()).await.unwrap(), Contents::default());
}

async fn a_replaced_webhooks_queue_is_in_a_backup(place: Place) {
    let (source, folder) = (place.open().await, Place::folder());
    let (target, mut there, mut back) = (folder.open().await, Vec::new(), Vec::new());
    replace_twice(&source).await;
    source.export(&mut there).await.unwrap();
    assert_eq!(drain(&source).await, ["one", "two"]);
    target.import(there.as_slice()).await.unwrap();
    target.export(&mut back).await.unwrap();
    source.import(back.as_slice()).await.unwrap();
    for store in [source, target] {
        assert_eq!(store.enqueue(intake("first", 1, &["no"])).await, Ok(Enqueued::Missing));
        assert_eq!(drain(&store).await, ["one", "two"]);
        assert_eq!(store.export(Vec::new()).await.unwrap().webhooks, 1);
    }
}

async fn queues_are_bounded_per_owner(place: Place) {
    let store = place
        .open_with(Settings { queued_per_owner: 2, queued_bytes_per_owner: 4, ..Settings::default() })
        .await;
    register(&store, "ann", ANN).await;
    register(&store, "bob", BOB).await;
    assert_eq!(
        store.enqueue(intake("ann", 0, &["1", "2", "3"])).await,
        Ok(Enqueued::Full { draining: true })
    );
    assert_eq!(store.enqueue(intake("ann", 0, &["12345"])).await, Ok(Enqueued::Full { draining: true }));
    enqueue(&store, "ann", 0, &["12", "34"]).await;
    assert_eq!(store.enqueue(intake("ann", 1, &[""])).await, Ok(Enqueued::Full { draining: true }));
    enqueue(&store, "bob", 0, &["1234"]).await;
    assert_eq!(drain(&store).await.len(), 3);
    enqueue(&store, "ann", 1, &["12", "34"]).await;
}

async fn webhooks_are_bounded_until_their_tasks_end(place: Place) {
    let settings = Settings { webhooks_per_owner: 1, ..Settings::default() };
    register(&place.open_with(settings).await, "first", ANN).await;
    let store = place.open_with(settings).await;
    assert_eq!(store.register(new_webhook("second", ANN)).await, Ok(Registered::Full));
    register(&store, "bob's", BOB).await;
    assert_eq!(store.enqueue(Intake { ended: true, ..intake("first", 0, &[]) }).await, Ok(Enqueued::Stored));
    register(&store, "second", ANN).await;
    assert!(store.webhook(key("first")).await.unwrap().is_some());
    store.unregister(key("second")).await.unwrap();
    register(&store, "third", ANN).await;
}

async fn a_silent_or_released_webhook_stops_counting(place: Place) {
    let settings = Settings { webhooks_per_owner: 1, ..Settings::default() };
    let store = place.open_with(settings).await;
    register(&store, "released", ANN).await;
    assert_eq!(store.register(new_webhook("silent", ANN)).await, Ok(Registered::Full));
    store.release_webhook(ANN, key("released")).await.unwrap();
    register(&store, "silent", ANN).await;

    enqueue(&store, "silent", 0, &[]).await;
    place.pass(&store, Duration::from_mins(11)).await;
    register(&store, "next", ANN).await;
    enqueue(&store, "released", 0, &["still"]).await;
    enqueue(&store, "silent", 1, &["served"]).await;
}

async fn an_amended_webhook_keeps_its_queue_and_stream(place: Place) {
    let store = place.open().await;
    register(&store, "hook", ANN).await;
    enqueue(&store, "hook", 0, &["one"]).await;
    let before = store.webhook(key("hook")).await.unwrap().unwrap();
    assert_eq!(store.amend(key("hook"), "new".into()).await, Ok(true));
    assert_eq!(store.webhook(key("hook")).await, Ok(Some(Webhook { blob: "new".into(), ..before })));
    let delivery = store.claim(claim()).await.unwrap().remove(0);
    assert_eq!((&delivery.notification[..], &delivery.blob[..]), (&b"one"[..], &b"new"[..]));
    assert_eq!(store.amend(key("unknown"), "new".into()).await, Ok(false));
    assert_eq!(store.webhook(key("unknown")).await, Ok(None));
}

async fn an_unbound_webhook_expires(place: Place) {
    let brief =
        Settings { unbound_webhook: Duration::from_mins(2), webhooks_per_owner: 2, ..Settings::default() };
    let store = place.open_with(brief).await;
    register(&store, "bound", ANN).await;
    assert_eq!(store.bind(key("bound"), "task", None).await, Ok(BindOutcome::Bound));
    register(&store, "unbound", ANN).await;
    place.pass(&store, Duration::from_mins(3)).await;
    assert_eq!(store.webhook(key("unbound")).await, Ok(None));
    assert!(store.webhook(key("bound")).await.unwrap().is_some());
    register(&store, "in its place", ANN).await;
}

async fn an_intake_that_names_no_task_binds_nothing(place: Place) {
    let store = place.open().await;
    register(&store, "hook", ANN).await;
    let nameless = |version| Intake { task: None, ..intake("hook", version, &["hello"]) };
    assert_eq!(store.enqueue(nameless(0)).await, Ok(Enqueued::Stored));
    assert_eq!(store.webhook(key("hook")).await.unwrap().unwrap().task, None);
    assert_eq!(store.bind(key("hook"), "task", None).await, Ok(BindOutcome::Bound));
    assert_eq!(store.enqueue(nameless(1)).await, Ok(Enqueued::Stored));
    assert_eq!(store.webhooks(ANN, "task").await.unwrap().len(), 1);
    assert_eq!(drain(&store).await, ["hello", "hello"]);
}
