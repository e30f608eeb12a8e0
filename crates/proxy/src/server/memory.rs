//! Gives memory back to the system after a burst.

use std::sync::Arc;
use std::time::Duration;

use super::state::Server;
use crate::net::offload;

/// A cached token goes after one to two of these without use.
const EVERY: Duration = Duration::from_secs(20);

/// Has the allocator return the free memory that the calling thread can reach.
pub type ReleaseMemory = fn();

/// Runs for ever. An allocator returns memory only while it is being used, so an idle gateway must ask it to.
pub(super) async fn keep_releasing(server: Arc<Server>, release: ReleaseMemory) {
    loop {
        tokio::time::sleep(EVERY).await;
        server.gateway.snapshot().forget_unused_tokens();
        server.gateway.budget().forget_idle_principals();
        for thread in server.workers.iter().chain(offload::bulk_threads()) {
            let _ = thread.spawn(async move { release() }).await;
        }
        release();
    }
}
