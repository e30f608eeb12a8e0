use std::collections::BTreeMap;

use gate_state::*;

use crate::{place::*, samples::*};

crate::both!(
    an_entry_comes_back_as_recorded,
    a_new_status_moves_a_task_and_an_old_one_does_not,
    a_notification_may_overtake_the_reply,
    tasks_expire_by_when_they_were_seen,
    lists_agree_with_a_model,
);

async fn an_entry_comes_back_as_recorded(place: Place) {
    let store = place.open().await;
    let long = "é:\0 ".repeat(205);
    let sealed = format!("{long}_g1seal");
    record(&store, TaskUpdate { shown: &sealed, ..done(&long, 2) }).await;
    record(&store, TaskUpdate { shown: "as written", context: "", ..working("alias", 1) }).await;
    drop(store);

    let store = place.open().await;
    let page = store.list(&[ANN], None, None, 2).await.unwrap();
    let [first, second] = &page.entries[..] else { panic!("{page:?}") };
    assert_eq!((&first.task, &first.shown, &first.context, first.state), (&long, &sealed, &long, COMPLETED));
    assert_eq!((&*second.shown, &*second.context, Some(second.status_time)), ("as written", "", at(1)));
    assert_eq!((page.total, page.next), (2, None));
    assert_eq!(store.list(&[BOB], None, None, 2).await, Ok(Page::default()));
    assert_eq!(store.list(&[ANN], Some("unknown"), None, 2).await, Ok(Page::default()));
}

async fn a_new_status_moves_a_task_and_an_old_one_does_not(place: Place) {
    let store = place.open().await;
    record(&store, working("a", 1)).await;
    record(&store, done("b", 2)).await;
    assert_eq!(listed(&store).await, ["b", "a"]);
    record(&store, again(done("a", 3))).await;
    assert_eq!(listed(&store).await, ["a", "b"]);
    record(&store, again(working("a", 1))).await;
    assert_eq!(listed(&store).await, ["a", "b"]);

    // With no timestamp, only a change of state counts.
    record(&store, TaskUpdate { status_time: None, ..again(done("b", 0)) }).await;
    assert_eq!(listed(&store).await, ["a", "b"]);
    record(&store, TaskUpdate { status_time: None, ..again(working("b", 0)) }).await;
    assert_eq!(listed(&store).await, ["b", "a"]);
    assert_eq!(total(&store).await, 2);
}

async fn a_notification_may_overtake_the_reply(place: Place) {
    let store = place.open().await;
    record(&store, TaskUpdate { status_time: None, ..again(done("a", 0)) }).await;
    assert_eq!(total(&store).await, 1);
    record(&store, TaskUpdate { status_time: None, ..working("a", 0) }).await;
    let page = store.list(&[ANN], None, None, 10).await.unwrap();
    assert_eq!((page.total, page.entries[0].state), (1, COMPLETED));
}

async fn tasks_expire_by_when_they_were_seen(place: Place) {
    let store = place.open().await;
    for task in ["a", "b"] {
        record(&store, TaskUpdate { context: "talk", ..done(task, 1) }).await;
    }
    assert_eq!(total(&store).await, 2, "a status from years ago is kept");
    place.pass(&store, 29 * DAY).await;
    assert_eq!(total(&store).await, 2);
    place.pass(&store, 2 * DAY).await;
    assert_eq!(store.export(Vec::new()).await.unwrap(), Contents::default());
    assert_eq!(total(&store).await, 0);
    assert_eq!(pages(&store, &[ANN], Some("talk"), 10).await, (vec![], 0));
    record(&store, done("c", 1)).await;
    assert_eq!(listed(&store).await, ["c"]);
}

async fn lists_agree_with_a_model(place: Place) {
    let mut store = place.open().await;
    let mut seed = 7u64;
    let mut random = move |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % below
    };
    // Each task's time, owner, context and state.
    let mut model = BTreeMap::<String, (u64, Key, String, u8)>::new();
    for step in 1..=1_500 {
        let number = random(60);
        let (task, owner) = (format!("task {number}"), [ANN, BOB][number as usize % 2]);
        if random(8) == 0 {
            store.forget(owner, &task).await;
            model.remove(&task);
        } else {
            let (mut second, state) = (step, random(3) as u8);
            let context = format!("context {}", if random(10) == 0 { random(7) } else { number % 7 });
            if let Some(old) = model.get(&task).filter(|old| old.3 != state && random(3) == 0) {
                second = old.0;
            }
            let created = !model.contains_key(&task);
            record(&store, TaskUpdate { owner, context: &context, state, created, ..done(&task, second) })
                .await;
            model.insert(task, (second, owner, context, state));
        }
        if step % 500 == 0 {
            drop(store);
            store = place.open().await;
        }
        if random(6) > 0 {
            continue;
        }
        let owners = &[ANN, BOB][..1 + random(2) as usize];
        let context = (random(2) == 0).then(|| format!("context {}", random(8)));
        let mut expected: Vec<_> = model.iter().filter(|(_, it)| owners.contains(&it.1)).collect();
        expected.retain(|(_, it)| context.as_ref().is_none_or(|context| *context == it.2));
        let count = expected.len() as u64;
        expected.sort_by_key(|(_, it)| std::cmp::Reverse(it.0));
        let expected = expected.into_iter().map(|(task, _)| task.clone()).collect();
        assert_eq!(
            pages(&store, owners, context.as_deref(), 1 + random(20) as usize).await,
            (expected, count),
            "step {step}"
        );
    }
}
