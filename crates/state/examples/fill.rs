//! Fills an embedded store with finished tasks, as 32 concurrent calls would, and times it.
//!
//! `cargo run --release -p gate-state --example fill -- DIR TASKS [OWNERS]`
//!
//! `OWNERS` is a number of owners to spread the tasks over, or one owner's key in 32 hex digits.

use std::{error::Error, path::Path, time::Instant, time::SystemTime};

use gate_state::{Key, Settings, Slot, Store, TaskPhase, TaskUpdate};

/// The gateway's allocator, so that time and memory are comparable.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CALLS: usize = 32;
const COMPLETED: u8 = 3;
const LISTS: u32 = 1_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let (dir, tasks) = arguments.next().zip(arguments.next()).ok_or("usage: fill DIR TASKS [OWNERS]")?;
    let tasks: usize = tasks.parse()?;
    let owners: Vec<_> = match arguments.next().as_deref().unwrap_or("1") {
        key if key.len() == 32 => vec![Key(u128::from_str_radix(key, 16)?.to_be_bytes())],
        count => (0..count.parse::<u64>()?).map(|number| Key::of(&[&number.to_le_bytes()])).collect(),
    };
    let first = *owners.first().ok_or("there must be an owner")?;
    let store = Store::embedded(Path::new(&dir), Settings::default())?;

    let start = Instant::now();
    let mut calls = tokio::task::JoinSet::new();
    for call in 0..CALLS {
        calls.spawn(fill(store.clone(), owners.clone(), call, tasks));
    }
    calls.join_all().await;
    store.flush().await?;
    println!("{tasks} tasks recorded in {:.2?}", start.elapsed());

    for (name, context) in [("a page of 50", None), ("an unknown context", Some("unknown"))] {
        let start = Instant::now();
        for _ in 0..LISTS {
            store.list(&[first], context, None, 50).await?;
        }
        println!("{name} listed in {:.0?}", start.elapsed() / LISTS);
    }
    Ok(())
}

async fn fill(store: Store, owners: Vec<Key>, call: usize, tasks: usize) {
    let run = format!("{:?}", SystemTime::now());
    for (number, &owner) in owners.iter().cycle().enumerate().take(tasks).skip(call).step_by(CALLS) {
        // Ids as long as a UUID and its seal, and as random.
        let hash =
            blake3::Hasher::new().update(run.as_bytes()).update(&number.to_le_bytes()).finalize().to_hex();
        let part = |range| hash.get(range).unwrap_or_default();
        let update = TaskUpdate {
            owner,
            principal: owner,
            task: part(0..36),
            shown: part(0..59),
            context: part(28..64),
            state: COMPLETED,
            phase: TaskPhase::Ended,
            sent: true,
            status_time: Some(SystemTime::now()),
            created: true,
        };
        store.record(update, Slot::default()).await;
    }
}
