//! One policy and all that is built from it. A request reads one snapshot from start to finish.

use std::sync::Arc;

use gate_identity::{SecretKeys, SigningKeys};
use gate_policy::Policy;
use gate_state::Store;

use crate::agents::credentials::{Credentials, Keys};
use crate::agents::{Cards, Upstreams};
use crate::auth::Authenticator;
use crate::gateway::StartError;
use crate::scanners::Scanners;
use crate::telemetry::Telemetry;

/// What a reload replaces, all at once.
pub struct Snapshot {
    /// The policy.
    pub policy: Policy,
    /// The agents' replicas, health and cards.
    pub upstreams: Upstreams,
    pub(crate) authenticator: Authenticator,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) scanners: Scanners,
    pub(crate) secrets: SecretKeys,
    pub(crate) signing: SigningKeys,
    /// The same store in every snapshot.
    pub(crate) store: Store,
}

impl Snapshot {
    pub(crate) fn new(
        policy: Policy,
        store: Store,
        previous: Option<&Self>,
        telemetry: &Arc<Telemetry>,
    ) -> Result<Self, StartError> {
        let Keys { signing, secrets } = Keys::load(&policy)?;
        let authenticator = Authenticator::new(&policy, previous.map(|previous| &previous.authenticator))?;
        let credentials =
            Arc::new(Credentials::new(&policy, &signing, previous.map(|previous| &*previous.credentials))?);
        let scanners = Scanners::new(&policy, previous.map(|it| (&it.policy, &it.scanners)), telemetry)?;
        // This stops the previous snapshot's health checks, so nothing may fail after it.
        let upstreams = Upstreams::new(
            &policy,
            previous.map(|previous| &previous.upstreams),
            &credentials,
            &store,
            telemetry,
        )?;
        Ok(Self { policy, upstreams, authenticator, credentials, scanners, secrets, signing, store })
    }

    /// Drops the cached tokens that no call has used since this was last called.
    pub(crate) fn forget_unused_tokens(&self) {
        self.authenticator.forget_unused_tokens();
        self.credentials.forget_unused_tokens();
    }

    pub(crate) fn cards(&self) -> Cards<'_> {
        Cards { policy: &self.policy, upstreams: &self.upstreams, keys: &self.signing }
    }
}
