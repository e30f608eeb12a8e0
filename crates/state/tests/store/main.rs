//! One suite for both stores, and what is particular to each.
//! `--features redis-tests` adds Redis, and fails if there is no `redis-server` to start.
#![cfg(test)]
#![expect(clippy::disallowed_methods, reason = "these tests stand in for the pipeline")]

mod damage;
mod embedded;
mod format;
mod full_disk;
mod place;
#[cfg(feature = "redis-tests")]
mod redis;
mod samples;
mod suite;

/// Runs each of these functions of the suite once for each kind of store.
macro_rules! both {
    ($($test:ident),* $(,)?) => {
        mod on_disk {
            $(#[tokio::test] async fn $test() { super::$test($crate::place::Place::folder()).await })*
        }
        #[cfg(feature = "redis-tests")]
        mod in_redis {
            $(#[tokio::test] async fn $test() { super::$test($crate::place::Place::redis().await).await })*
        }
    };
}
use both;
