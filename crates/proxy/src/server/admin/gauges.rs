//! Metrics that are read from the gateway when they are scraped, so that calls pay nothing for them.

use std::time::SystemTime;

use gate_identity::Certificate;
use gate_policy::{Policy, Tls};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::server::state::Server;

/// Every metric, up to date. Scrapes share one thread, so none sees another's half-made gauges.
pub(super) fn scrape(server: &Server) -> String {
    let (metrics, snapshot) = (server.telemetry.metrics(), server.gateway.snapshot());
    let number = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
    metrics.ready.set(server.unready().is_none().into());
    metrics.audit_ready.set(server.telemetry.ready().into());
    metrics.open_connections.set(number(server.listener.connections()));
    metrics.memory_used.set(number(server.gateway.budget().used()));
    metrics.memory_budget.set(number(snapshot.policy.limits.memory_budget));

    let store = snapshot.store.health();
    metrics.outbox_pending.set(store.queued.cast_signed());
    metrics.state_available.set(store.fault.is_none().into());
    metrics.state_buffered.set(store.buffered.cast_signed());
    metrics.state_dropped.inc_by(store.dropped.saturating_sub(metrics.state_dropped.get()));

    // A reload may have removed an agent or a certificate.
    for gauges in
        [&metrics.agent_up, &metrics.replicas, &metrics.healthy_replicas, &metrics.certificate_expiry]
    {
        gauges.reset();
    }
    for health in snapshot.upstreams.health() {
        let (agent, healthy) =
            ([&*health.agent], health.replicas.iter().filter(|replica| replica.up).count());
        metrics.agent_up.with_label_values(&agent).set(health.up.into());
        metrics.replicas.with_label_values(&agent).set(number(health.replicas.len()));
        metrics.healthy_replicas.with_label_values(&agent).set(number(healthy));
    }
    for (purpose, expires) in expiries(&snapshot.policy) {
        let seconds = expires.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        metrics.certificate_expiry.with_label_values(&[purpose]).set(seconds.cast_signed());
    }
    metrics.render()
}

/// For each use of certificates, when the first of them expires.
fn expiries(policy: &Policy) -> impl Iterator<Item = (&'static str, SystemTime)> {
    let own = if let Tls::Own(own) = &policy.listen.tls { Some(own) } else { None };
    let agents = || policy.agents.iter();
    let uses = [
        ("server", earliest(own.iter().map(|own| &own.cert))),
        ("client_ca", earliest(own.iter().flat_map(|own| &own.client_ca))),
        ("agent_ca", earliest(agents().filter_map(|agent| agent.ca.as_ref()))),
        (
            "agent_client",
            earliest(agents().filter_map(|agent| Some(&agent.client_certificate.as_ref()?.cert))),
        ),
    ];
    uses.into_iter().filter_map(|(purpose, expires)| Some((purpose, expires?)))
}

fn earliest<'a>(files: impl Iterator<Item = &'a Vec<u8>>) -> Option<SystemTime> {
    // Many agents may share one authority.
    let files: foldhash::HashSet<_> = files.collect();
    let certificates = files.into_iter().flat_map(|file| CertificateDer::pem_slice_iter(file)).flatten();
    certificates.filter_map(|der| Some(Certificate::from_verified_der(&der).ok()?.expires())).min()
}
