//! Which calls get a span, and the spans that wait for export.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, SystemTime};

use gate_protocol::Operation;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use super::outcome::Outcome;
use super::record::{Record, Timing};
use super::trace::{SAMPLED, Trace};

/// Spans that may wait for the collector. Unlike audit records, more are dropped and counted.
const MAX_WAITING: usize = 16_384;

/// A finished call, as a collector hears of it.
pub(super) struct Span {
    pub(super) trace: Trace,
    pub(super) request_id: u128,
    pub(super) start: SystemTime,
    pub(super) length: Duration,
    pub(super) agent: Option<Arc<str>>,
    pub(super) rule: Option<Arc<str>>,
    pub(super) operation: Option<Operation>,
    pub(super) status: Option<StatusCode>,
    pub(super) outcome: Outcome,
}

#[derive(Default)]
pub(super) struct Tracer {
    exporting: AtomicBool,
    /// A call with no trace of its own is sampled if 32 random bits are below this.
    threshold: AtomicU64,
    finished: Mutex<Vec<Span>>,
}

impl Tracer {
    /// Sets the share of calls that start a trace, or turns spans off.
    pub(super) fn set_sample(&self, share: Option<f64>) {
        self.threshold.store((share.unwrap_or(0.0) * (1u64 << 32) as f64) as u64, Relaxed);
        self.exporting.store(share.is_some(), Relaxed);
    }

    /// A trace that we start has the request's id, so either finds the other.
    pub(super) fn join(&self, headers: &HeaderMap, request_id: u128) -> Option<Trace> {
        let inherited = Trace::parse(headers);
        if !self.exporting.load(Relaxed) {
            return inherited;
        }
        let trace = inherited.or_else(|| {
            let sampled = u64::from(request_id as u32) < self.threshold.load(Relaxed);
            sampled.then_some(Trace { id: request_id, parent: None, span: None, flags: SAMPLED })
        })?;
        Some(Trace { span: (trace.flags & SAMPLED != 0).then(|| rand::random::<u64>().max(1)), ..trace })
    }

    /// Queues the record's span, if it has one. Returns false if there was no room.
    pub(super) fn finish(&self, record: &Record, timing: Timing) -> bool {
        let Some(trace) = record.trace.filter(|trace| trace.span.is_some()) else { return true };
        let span = Span {
            trace,
            request_id: record.id,
            start: record.time(),
            length: timing.total,
            agent: record.agent.clone(),
            rule: record.rule.clone(),
            operation: record.operation,
            status: record.status,
            outcome: record.outcome(),
        };
        let mut finished = self.finished.lock();
        (finished.len() < MAX_WAITING).then(|| finished.push(span)).is_some()
    }

    pub(super) fn take(&self) -> Vec<Span> {
        std::mem::take(&mut self.finished.lock())
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderName;

    use super::*;

    const PARENT: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a1-01";

    fn forwarded(sample: Option<f64>, sent: &[(&'static str, &str)]) -> HeaderMap {
        let sent = sent.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
        let (sent, mut forwarded, tracer) = (sent.collect(), HeaderMap::new(), Tracer::default());
        tracer.set_sample(sample);
        if let Some(trace) = tracer.join(&sent, 0xbeef) {
            trace.propagate(&sent, &mut forwarded);
        }
        forwarded
    }

    #[test]
    fn without_a_collector_the_callers_context_passes_unchanged() {
        let headers = forwarded(None, &[("traceparent", PARENT), ("tracestate", "a=1")]);
        assert_eq!(headers["traceparent"], PARENT);
        assert_eq!(headers["tracestate"], "a=1");
        assert!(forwarded(None, &[]).is_empty());
    }

    #[test]
    fn with_a_collector_our_span_becomes_the_parent() {
        let ours = Trace::parse(&forwarded(Some(0.0), &[("traceparent", PARENT)])).unwrap();
        assert_eq!(ours.id, 0x0123456789abcdef0123456789abcdef);
        assert_ne!(ours.parent, Some(0xa1));

        let unsampled = PARENT.replace("a1-01", "a1-00");
        assert_eq!(forwarded(Some(1.0), &[("traceparent", &unsampled)])["traceparent"], *unsampled);
    }

    #[test]
    fn the_share_decides_whether_a_trace_starts_here() {
        assert!(forwarded(Some(0.0), &[]).is_empty());
        let headers = forwarded(Some(1.0), &[("tracestate", "a=1")]);
        assert_eq!(Trace::parse(&headers).unwrap().id, 0xbeef);
        assert!(!headers.contains_key("tracestate"));
    }

    #[test]
    fn malformed_context_goes_no_further() {
        for bad in [
            PARENT.to_uppercase(),
            PARENT.replace("a1", "00"),
            PARENT.replacen("00", "ff", 1),
            PARENT.replace("-0123", "-+123"),
            format!("{PARENT}-more"),
        ] {
            assert!(forwarded(None, &[("traceparent", &bad), ("tracestate", "a=1")]).is_empty(), "{bad}");
        }
        assert!(forwarded(None, &[("traceparent", PARENT), ("traceparent", PARENT)]).is_empty());

        let later = format!("{}-more", PARENT.replacen("00", "01", 1));
        let headers = forwarded(None, &[("traceparent", &later), ("tracestate", &"a".repeat(513))]);
        assert_eq!((headers.len(), &headers["traceparent"]), (1, &PARENT.parse().unwrap()));
    }
}
