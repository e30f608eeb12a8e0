use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use gate_identity::{KeyDigest, Proven};
use gate_protocol::{Operation, Reason};
use gate_sanitize::{Cleaner, Profile};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::waiting::eventually;

/// A sink with a settable amount of free space.
#[derive(Clone, Default)]
struct Disk {
    bytes: Arc<Mutex<Vec<u8>>>,
    size: Arc<AtomicUsize>,
}

impl Write for Disk {
    fn write(&mut self, offered: &[u8]) -> io::Result<usize> {
        let mut bytes = self.bytes.lock();
        match offered.len().min(self.size.load(Ordering::SeqCst) - bytes.len()) {
            0 => Err(io::ErrorKind::StorageFull.into()),
            room => bytes.write(&offered[..room]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn on_disk(size: usize, backlog: usize) -> (Arc<Telemetry>, Disk) {
    let disk = Disk { size: Arc::new(size.into()), ..Disk::default() };
    (Telemetry::with_sink(Sink::of(disk.clone()), backlog).unwrap(), disk)
}

fn parse(log: &[u8]) -> Vec<Value> {
    str::from_utf8(log).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn closed(telemetry: &Telemetry, disk: &Disk) -> Vec<Value> {
    telemetry.close().unwrap();
    let (log, mut due) = (disk.bytes.lock(), None);
    for line in log.trim_ascii_end().split(|&byte| byte == b'\n') {
        let link = hash_chain::Link::read(line).unwrap();
        assert!(due.replace(link.next(line)).is_none_or(|due| due == link), "the chain has a gap");
    }
    parse(&log)
}

fn call(telemetry: &Arc<Telemetry>) -> Record {
    let mut record = telemetry.begin(&HeaderMap::new());
    record.on_behalf("key:batch");
    record.agent = Some("invoices".into());
    record.operation = Some(Operation::Send);
    record.status = Some(StatusCode::OK);
    record
}

fn total(records: &[Value]) -> u64 {
    records.iter().map(|record| record["count"].as_u64().unwrap_or(1)).sum()
}

#[test]
fn a_call_is_one_line_and_shows_in_the_metrics_and_the_console() {
    let (telemetry, disk) = on_disk(usize::MAX, 1 << 20);
    let mut cleaner = Cleaner::new(Profile::Strip);
    cleaner.clean("a\u{202e}b").unwrap();
    let mut record = call(&telemetry);
    record.client = Some([192, 0, 2, 1].into());
    record.stripped_in = cleaner.counts();
    record.forwarded();
    let (id, time) = (record.request_id(), jiff::Timestamp::try_from(record.time()).unwrap());
    drop(record);

    let [record] = &closed(&telemetry, &disk)[..] else { panic!("not one record") };
    assert_eq!(record["request_id"], id.to_str().unwrap());
    assert_eq!(record["time"], format!("{time:.3}"));
    assert_eq!((&record["decision"], &record["client"]), (&json!("allow"), &json!("192.0.2.1")));
    assert_eq!(record["stripped_in"], json!({"bidi": 1}));
    assert!(record["duration_us"].as_u64() >= Some(record["agent_us"].as_u64().unwrap()));

    let metrics = telemetry.metrics().render();
    for series in [
        r#"a2a_gate_calls_total{agent="invoices",decision="allow",operation="send",reason=""} 1"#,
        r#"a2a_gate_stripped_characters_total{class="bidi",direction="in"} 1"#,
        "a2a_gate_added_latency_seconds_count 1",
    ] {
        assert!(metrics.contains(series), "{series} is not in {metrics}");
    }
    let recent = telemetry.recent();
    assert_eq!(recent.after(0).search(&Query { limit: 9, ..Query::default() }).records.len(), 1);
    assert_eq!(json!(recent.seconds())[0][1]["allow"], 1);
}

#[test]
fn a_callers_text_stays_visible_text() {
    let (telemetry, disk) = on_disk(usize::MAX, 1 << 20);
    let text = "é\"\\\n\u{7f}\u{85}\u{2028}\u{202e}\u{e0041}";
    call(&telemetry).note_ids(Some(text), None);
    call(&telemetry).note_ids(Some(&"é".repeat(100_000)), None);

    let records = closed(&telemetry, &disk);
    assert_eq!(records[0]["task"], text);
    assert_eq!(records[1]["task"], "é".repeat(1024) + "…");
    let raw = String::from_utf8(disk.bytes.lock().clone()).unwrap();
    assert!(raw.contains(r#""é\"\\\u000a\u007f\u0085\u2028\u202e\udb40\udc41""#), "{raw}");
}

#[test]
fn refusals_failures_and_departures_are_told_apart() {
    let (telemetry, disk) = on_disk(usize::MAX, 1 << 20);
    call(&telemetry).refusal = Some(Reason::ReplyContract.because("no verdict"));
    call(&telemetry).refusal = Some(Reason::AgentTimeout.because("silent"));
    call(&telemetry).status = None;
    drop(telemetry.event(Event::GivenUp));

    let records = closed(&telemetry, &disk);
    let told: Vec<_> = records.iter().map(|record| json!([record["decision"], record["reason"]])).collect();
    let expected = json!([
        ["deny", "reply_contract"],
        ["error", "agent_timeout"],
        ["error", "abandoned"],
        ["error", null]
    ]);
    assert_eq!(json!(told), expected);
    assert!(telemetry.metrics().render().contains(r#"failures_total{agent="invoices",direction="out"} 1"#));
}

#[test]
fn a_stream_is_recorded_when_it_opens_and_when_it_ends() {
    let (telemetry, disk) = on_disk(usize::MAX, 1 << 20);
    let mut record = call(&telemetry);
    record.opened();
    assert_eq!(telemetry.metrics.open_streams.get(), 1);
    record.events = 3;
    drop(record);
    assert_eq!(telemetry.metrics.open_streams.get(), 0);

    let [opened, ended] = &closed(&telemetry, &disk)[..] else { panic!("not two records") };
    assert_eq!((&opened["event"], &ended["events"]), (&json!("stream_opened"), &json!(3)));
    assert_eq!(opened["request_id"], ended["request_id"]);
}

#[test]
fn an_anonymous_flood_is_counted_while_known_callers_keep_their_records() {
    let (telemetry, disk) = on_disk(usize::MAX, 1 << 20);
    for _ in 0..20_000 {
        telemetry.begin(&HeaderMap::new()).refusal = Some(Reason::Unauthenticated.because("no credential"));
    }
    call(&telemetry).refusal = Some(Reason::Forbidden.because("no rule"));
    assert!(telemetry.ready());

    let records = closed(&telemetry, &disk);
    assert!((journal::ANONYMOUS_BURST..2_000).contains(&records.len()));
    assert_eq!(total(&records), 20_001);
    assert!(records.iter().any(|record| record["principal"] == "key:batch"));
}

#[test]
fn a_flood_with_a_genuine_credential_is_counted_too_and_an_anonymous_one_does_not_hide_it() {
    let key = KeyDigest::of(b"expired");
    let text = format!(
        "version: 1\nlisten: {{ address: 127.0.0.1:0 }}\ncallers: {{ batch: {{ api_key: {{ sha256: {key} }} }} }}"
    );
    let policy = gate_policy::load_text(&text, ".".as_ref(), gate_policy::Mode::Check).unwrap();
    let (telemetry, disk) = on_disk(usize::MAX, 1 << 20);
    for shown in [None, Some(key)] {
        for _ in 0..5000 {
            telemetry.begin(&HeaderMap::new()).turned_away(&policy, &Proven::new(None, shown, None));
        }
    }

    let records = closed(&telemetry, &disk);
    let named = records.iter().filter(|record| record["key_of"] == "batch").count();
    assert!((journal::ANONYMOUS_BURST..2_000).contains(&named), "{named}");
    assert_eq!(total(&records), 10_000);
}

#[tokio::test]
async fn a_full_disk_fails_readiness_and_loses_nothing() {
    let (telemetry, disk) = on_disk(300, 1 << 20);
    (0..10).for_each(|_| drop(call(&telemetry)));
    eventually(|| !telemetry.ready()).await;
    disk.size.store(usize::MAX, Ordering::SeqCst);
    eventually(|| telemetry.ready()).await;
    assert_eq!(closed(&telemetry, &disk).len(), 10);
}

#[test]
fn a_sink_that_stays_behind_costs_bounded_memory_and_every_call_is_counted() {
    let (telemetry, disk) = on_disk(0, 1000);
    (0..1000).for_each(|_| drop(call(&telemetry)));
    assert!(!telemetry.ready());
    assert!(telemetry.journal.unwritten() < 6000);
    disk.size.store(usize::MAX, Ordering::SeqCst);
    assert_eq!(total(&closed(&telemetry, &disk)), 1000);
}

#[test]
fn closing_reports_records_that_could_not_be_written() {
    let (telemetry, _disk) = on_disk(0, 1000);
    drop(call(&telemetry));
    assert_eq!(telemetry.close().unwrap_err().kind(), io::ErrorKind::StorageFull);
}

#[tokio::test]
async fn a_rotated_file_is_opened_afresh() {
    let folder = tempfile::tempdir().unwrap();
    let (path, rotated) = (folder.path().join("audit.jsonl"), folder.path().join("audit.1"));
    let telemetry = Telemetry::with_sink(Sink::open(Some(&path)).unwrap(), 1 << 20).unwrap();
    drop(call(&telemetry));
    eventually(|| telemetry.journal.unwritten() == 0).await;
    std::fs::rename(&path, &rotated).unwrap();
    (0..2).for_each(|_| drop(call(&telemetry)));
    telemetry.close().unwrap();
    assert_eq!([rotated, path].map(|file| parse(&std::fs::read(file).unwrap()).len()), [1, 2]);
}
