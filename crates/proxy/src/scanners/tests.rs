use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use gate_content::scan::{Copier, Judgement};
use gate_identity::{Proven, testing};
use gate_policy::{Mode, load_text};
use gate_protocol::{A2aError, Reason, Refusal};
use http::HeaderMap;

use super::client::Asker;
use super::shares::Holder;
use super::*;

/// No test here gets as far as a connection.
fn scanner(keys: &str) -> (Panel, Arc<Client>, Asker) {
    let text = format!(
        "version: 1
listen: {{ address: 127.0.0.1:0 }}
issuers: {{ corp: {{ issuer: 'https://login.example', audience: a2a-gate }} }}
callers: {{ staff: {{ jwt: {{ issuer: corp }} }} }}
agents: {{ x: {{ url: 'http://127.0.0.1:0' }} }}
guards: [{{ scanner: {{ api: litellm, url: 'http://127.0.0.1:0', {keys} }} }}]"
    );
    let policy = load_text(&text, Path::new(""), Mode::Check).unwrap();
    let proven =
        Proven::new(Some(testing::token("corp", "https://login.example", serde_json::json!({}))), None, None);
    let caller = gate_policy::identify(&policy, &proven, &HeaderMap::new(), SystemTime::now()).unwrap();
    let scanners = Scanners::new(&policy, None, &Telemetry::discarding()).unwrap();
    let panel = scanners.panel(&policy, &caller, policy.agent("x").unwrap(), Direction::Reply).unwrap();
    (panel, Arc::clone(&scanners.0[0].1), Asker { holder: Holder::of(&caller), direction: Direction::Reply })
}

async fn judge(panel: &Panel) -> Result<(), Refusal> {
    let mut copier = Copier::default();
    copier.read_error(&mut A2aError::from(&Reason::Forbidden.because("")));
    panel.judge(&mut copier.excerpt, None, &mut Report::default()).await
}

#[tokio::test(start_paused = true)]
async fn filling_ones_share_is_no_way_past_a_working_scanner_whose_errors_are_allowed() {
    let (panel, client, asker) = scanner("on_error: allow, concurrency: 4");
    let _share = client.in_flight.take_now(&asker.holder, 1).unwrap();
    let refusal = judge(&panel).await.unwrap_err();
    assert!(refusal.reason == Reason::ScannerUnavailable && refusal.cause.contains("`concurrency`"));
    client.is_failing.store(true, Relaxed);
    assert_eq!(judge(&panel).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_verdict_is_remembered_for_the_time_in_cache() {
    let (_, client, asker) = scanner("cache: 1m");
    client.remember(&asker, &["one", "two"], &Judgement::Flagged);
    tokio::time::advance(Duration::from_secs(59)).await;
    assert_eq!(client.remembered(&asker, &["one", "two"]), Some(Judgement::Flagged));
    assert_eq!(client.remembered(&asker, &["onet", "wo"]), None);
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(client.remembered(&asker, &["one", "two"]), None);
}
