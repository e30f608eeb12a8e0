//! Things to store, and short ways to read them back.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use gate_state::*;

pub(crate) const ANN: Key = Key([1; 16]);
pub(crate) const BOB: Key = Key([2; 16]);
pub(crate) const DAY: Duration = Duration::from_hours(24);
pub(crate) const WORKING: u8 = 2;
pub(crate) const COMPLETED: u8 = 3;

pub(crate) fn key(name: &str) -> Key {
    Key::of(&[name.as_bytes()])
}

pub(crate) fn at(second: u64) -> Option<SystemTime> {
    Some(UNIX_EPOCH + Duration::from_secs(1_700_000_000 + second))
}

/// A new task of Ann's that was completed at this second, in a context of its own.
pub(crate) fn done(task: &str, second: u64) -> TaskUpdate<'_> {
    TaskUpdate {
        owner: ANN,
        principal: ANN,
        task,
        shown: task,
        context: task,
        state: COMPLETED,
        phase: TaskPhase::Ended,
        sent: true,
        status_time: at(second),
        created: true,
    }
}

pub(crate) fn working(task: &str, second: u64) -> TaskUpdate<'_> {
    TaskUpdate { state: WORKING, phase: TaskPhase::Running, ..done(task, second) }
}

pub(crate) fn paused(task: &str, second: u64) -> TaskUpdate<'_> {
    TaskUpdate { state: 6, phase: TaskPhase::Paused, ..done(task, second) }
}

pub(crate) fn again(update: TaskUpdate<'_>) -> TaskUpdate<'_> {
    TaskUpdate { created: false, sent: false, ..update }
}

pub(crate) async fn record(store: &Store, update: TaskUpdate<'_>) {
    store.record(update, Slot::default()).await;
}

/// The ids on every page, and the total.
pub(crate) async fn pages(
    store: &Store,
    owners: &[Key],
    context: Option<&str>,
    size: usize,
) -> (Vec<String>, u64) {
    let (mut tasks, mut cursor) = (Vec::new(), None);
    loop {
        let page = store.list(owners, context, cursor, size).await.unwrap();
        assert!(page.entries.len() <= size);
        tasks.extend(page.entries.into_iter().map(|entry| entry.task));
        cursor = page.next;
        if cursor.is_none() {
            return (tasks, page.total);
        }
    }
}

pub(crate) async fn listed(store: &Store) -> Vec<String> {
    pages(store, &[ANN], None, 1_000).await.0
}

pub(crate) async fn total(store: &Store) -> u64 {
    store.list(&[ANN], None, None, 1).await.unwrap().total
}

pub(crate) fn daily(name: &str, burst: u64) -> Bucket {
    Bucket { key: key(name), count: 1, period: Duration::from_hours(24), burst, observe: false }
}

pub(crate) fn proof(name: &str) -> Admission<'static> {
    Admission {
        once: Some(ReplayGuard { key: key(name), ttl: Duration::from_hours(1) }),
        ..Admission::default()
    }
}

/// A message that starts a task, or goes to one of Ann's.
pub(crate) fn message(
    principal: Key,
    task: Option<&str>,
    max_running: usize,
    max_paused: usize,
) -> Admission<'_> {
    let (may_start, task) = (task.is_none(), task.map(|task| (ANN, task)));
    Admission {
        slot: Some(SlotRequest { principal, task, may_start, max_running, max_paused }),
        ..Admission::default()
    }
}

pub(crate) async fn refusal(store: &Store, admission: Admission<'_>) -> Option<LimitKind> {
    store.admit(admission).await.err().map(|denied| denied.kind)
}

pub(crate) async fn spend(store: &Store, buckets: &[Bucket]) -> Option<LimitKind> {
    refusal(store, Admission { buckets, ..Admission::default() }).await
}

pub(crate) async fn alias(store: &Store, owner: Key, kind: u8, proposed: &str) -> String {
    let aliases = &[Alias { owner, kind, written: "session 1", proposed }];
    store.admit(Admission { aliases, ..Admission::default() }).await.unwrap().aliases.remove(0)
}

pub(crate) fn new_webhook(name: &str, owner: Key) -> NewWebhook {
    NewWebhook { id: key(name), owner, task: None, blob: name.into() }
}

pub(crate) async fn register(store: &Store, name: &str, owner: Key) {
    assert_eq!(store.register(new_webhook(name, owner)).await, Ok(Registered::Stored));
}

pub(crate) fn route(caller: &str, receiver: &str) -> Route {
    Route { caller: key(caller), receiver: key(receiver) }
}

pub(crate) fn intake(name: &str, version: u64, notifications: &[&str]) -> Intake {
    let notifications = notifications.iter().map(|text| text.as_bytes().to_vec()).collect();
    Intake {
        id: key(name),
        task: Some("task".into()),
        route: route("caller", "receiver"),
        version,
        stream: b"held".into(),
        notifications,
        ended: false,
        urgent: false,
    }
}

pub(crate) async fn enqueue(store: &Store, name: &str, version: u64, notifications: &[&str]) {
    assert_eq!(store.enqueue(intake(name, version, notifications)).await, Ok(Enqueued::Stored));
}

pub(crate) fn claim() -> Claim {
    Claim { capacity: 512, busy: HashMap::new(), lease: Duration::from_hours(1) }
}

/// Delivers everything that is due.
pub(crate) async fn drain(store: &Store) -> Vec<String> {
    let mut texts = Vec::new();
    while let Some(delivery) = store.claim(Claim { capacity: 1, ..claim() }).await.unwrap().pop() {
        store.finish(&delivery).await.unwrap();
        texts.push(String::from_utf8(delivery.notification.into()).unwrap());
    }
    texts
}
