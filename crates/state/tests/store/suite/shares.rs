use std::{collections::HashMap, time::Duration};

use gate_state::*;

use crate::{place::*, samples::*};

crate::both!(
    one_webhook_cannot_fill_its_owners_queue,
    one_receiver_cannot_fill_its_owners_queue,
    failing_webhooks_together_leave_room,
    an_urgent_intake_goes_a_little_past_the_bounds,
    a_hung_receiver_holds_up_nobody_else,
    one_caller_or_receiver_takes_half_of_the_deliveries_at_most,
    large_notifications_take_more_of_the_capacity,
    a_queue_follows_its_webhook_to_another_receiver,
    guessed_ids_crowd_nothing_out,
);

/// Each allows 64 notifications of four bytes.
fn bounds() -> [Settings; 2] {
    let default = Settings::default();
    [Settings { queued_per_owner: 64, ..default }, Settings { queued_bytes_per_owner: 256, ..default }]
}

/// Offers a notification to one of Ann's webhooks, which is made if need be.
async fn offer(store: &Store, name: &str, receiver: &str, urgent: bool) -> Enqueued {
    if store.webhook(key(name)).await.unwrap().is_none() {
        register(store, name, ANN).await;
    }
    let version = store.webhook(key(name)).await.unwrap().unwrap().version;
    let intake = Intake { route: route("caller", receiver), urgent, ..intake(name, version, &["news"]) };
    store.enqueue(intake).await.unwrap()
}

/// Offers notifications until one is refused, and counts them.
async fn fill(store: &Store, name: impl Fn(usize) -> String, receiver: &str, urgent: bool) -> usize {
    let mut count = 0;
    while offer(store, &name(count), receiver, urgent).await == Enqueued::Stored {
        count += 1;
    }
    count
}

async fn one_webhook_cannot_fill_its_owners_queue(place: Place) {
    for settings in bounds() {
        let store = place.open_with(settings).await;
        assert_eq!(fill(&store, |_| "dead".into(), "receiver", false).await, 36);
        assert_eq!(offer(&store, "dead", "receiver", false).await, Enqueued::Full { draining: true });
        let head = store.claim(claim()).await.unwrap().remove(0);
        store.retry(&head, Duration::ZERO).await.unwrap();
        assert_eq!(offer(&store, "dead", "receiver", false).await, Enqueued::Full { draining: false });

        assert_eq!(fill(&store, |_| "beside it".into(), "receiver", false).await, 9);
        assert!(fill(&store, |_| "elsewhere".into(), "other", false).await >= 10);
        store.finish(&head).await.unwrap();
        assert_eq!(offer(&store, "dead", "receiver", false).await, Enqueued::Full { draining: true });
        drain(&store).await;
    }
}

async fn one_receiver_cannot_fill_its_owners_queue(place: Place) {
    for settings in bounds() {
        let store = place.open_with(settings).await;
        assert_eq!(fill(&store, |number| number.to_string(), "dead", false).await, 48);
        assert_eq!(fill(&store, |number| number.to_string(), "dead", true).await, 9);
        drop(store);
        let store = place.open_with(settings).await;
        assert_ne!(offer(&store, "late", "dead", true).await, Enqueued::Stored);
        assert_eq!(offer(&store, "healthy", "other", false).await, Enqueued::Stored);
        assert_eq!(drain(&store).await.len(), 58);
    }
}

async fn failing_webhooks_together_leave_room(place: Place) {
    let store = place.open_with(Settings { queued_per_owner: 128, ..Settings::default() }).await;
    for name in (0..10).map(|number| number.to_string()) {
        assert_eq!(offer(&store, &name, &name, false).await, Enqueued::Stored);
        store.retry(&store.claim(claim()).await.unwrap()[0], Duration::from_mins(5)).await.unwrap();
        fill(&store, |_| name.clone(), &name, false).await;
    }
    assert!(fill(&store, |_| "healthy".into(), "other", false).await >= 7);
}

async fn an_urgent_intake_goes_a_little_past_the_bounds(place: Place) {
    for settings in bounds() {
        let store = place.open_with(settings).await;
        fill(&store, |_| "hook".into(), "receiver", false).await;
        assert_eq!(fill(&store, |_| "hook".into(), "receiver", true).await, 9);
        assert_eq!(offer(&store, "beside it", "receiver", false).await, Enqueued::Stored);
        assert_eq!(drain(&store).await.len(), 46);
    }
}

/// Queues a notification for a webhook of an owner of its own.
async fn queue(store: &Store, name: &str, route: Route, text: &str) {
    register(store, name, key(name)).await;
    assert_eq!(store.enqueue(Intake { route, ..intake(name, 0, &[text]) }).await, Ok(Enqueued::Stored));
}

/// Claims what may go beside `busy`, and finishes none of it.
async fn start(store: &Store, capacity: usize, busy: &mut HashMap<Route, usize>) -> usize {
    let claimed = store.claim(Claim { capacity, busy: busy.clone(), ..claim() }).await.unwrap();
    claimed.iter().for_each(|delivery| *busy.entry(delivery.route).or_default() += delivery.weight());
    claimed.len()
}

async fn a_hung_receiver_holds_up_nobody_else(place: Place) {
    let (store, mut busy) = (place.open().await, HashMap::new());
    for number in 0..2_000 {
        queue(&store, &number.to_string(), route("service", "hung"), "news").await;
    }
    assert_eq!(start(&store, 512, &mut busy).await, 64);
    assert_eq!(start(&store, 512, &mut busy).await, 0);
    for (caller, receiver) in [("service", "healthy"), ("other", "healthy"), ("other", "hung")] {
        queue(&store, &[caller, receiver].concat(), route(caller, receiver), "news").await;
        assert_eq!(start(&store, 512, &mut busy).await, 1);
    }
}

async fn one_caller_or_receiver_takes_half_of_the_deliveries_at_most(place: Place) {
    let store = place.open().await;
    let routes: [fn(&str) -> Route; 2] = [|name| route("greedy", name), |name| route(name, "hung")];
    for (round, route_of) in routes.into_iter().enumerate() {
        let (names, mut busy) =
            (Vec::from_iter((0..600).map(|number| format!("{round} {number}"))), HashMap::new());
        for name in &names {
            queue(&store, name, route_of(name), "news").await;
        }
        assert_eq!(start(&store, 64, &mut busy).await, 32);
        queue(&store, &round.to_string(), route("other", "healthy"), "news").await;
        assert_eq!(start(&store, 64, &mut busy).await + start(&store, 64, &mut busy).await, 1);
        for name in &names {
            store.unregister(key(name)).await.unwrap();
        }
    }
}

async fn large_notifications_take_more_of_the_capacity(place: Place) {
    let (store, mut busy) = (place.open().await, HashMap::new());
    for name in ["a", "b", "c"] {
        queue(&store, name, route("caller", "receiver"), &"x".repeat(1 << 20)).await;
    }
    assert_eq!(start(&store, 64, &mut busy).await, 1);
    assert_eq!(busy[&route("caller", "receiver")], 9);
}

async fn a_queue_follows_its_webhook_to_another_receiver(place: Place) {
    let store = place.open_with(bounds()[0]).await;
    for receiver in ["old", "old", "new"] {
        assert_eq!(offer(&store, "hook", receiver, false).await, Enqueued::Stored);
    }
    assert_eq!(store.claim(claim()).await.unwrap()[0].route, route("caller", "new"));
    store.unregister(key("hook")).await.unwrap();
    assert_eq!(fill(&store, |number| number.to_string(), "old", false).await, 48);
}

async fn guessed_ids_crowd_nothing_out(place: Place) {
    let store = place.open().await;
    register(&store, "hook", ANN).await;
    let mut guesses = tokio::task::JoinSet::new();
    for number in 0..20_000 {
        let store = store.clone();
        guesses.spawn(async move { store.webhook(key(&number.to_string())).await });
    }
    // Once this one is answered, the others have been asked.
    let asker = store.clone();
    tokio::spawn(async move { total(&asker).await }).await.unwrap();
    assert_eq!(offer(&store, "hook", "receiver", false).await, Enqueued::Stored);
    let answered = Vec::from_iter(std::iter::from_fn(|| guesses.try_join_next()));
    assert!(answered.len() < 10_000, "the notification waited for {} guesses", answered.len());
    assert!(answered.into_iter().all(|answer| answer.unwrap() == Ok(None)));
}
