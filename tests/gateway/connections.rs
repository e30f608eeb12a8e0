//! Which connections the main port takes and keeps.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;

use rustls::{ClientConnection, HandshakeKind, StreamOwned};

use crate::harness::*;

/// Checks that `room` silent sockets fit beside a caller's stream, and that one more displaces the oldest.
fn has_room_for_strangers(gate: &Gate, room: usize) {
    let (feed, mut stream) = gate.open_stream(&gate.alice());
    let evicted = || gate.metric("connections_dropped_total", &["too_many_unauthenticated"]);
    let mut strangers = Vec::from_iter((0..room).map(|_| gate.connect()));
    eventually("every socket to be taken", || gate.metric("open_connections", &[]) == (room + 1) as f64);
    assert_eq!(evicted(), 0.0);

    gate.alice().hello().ok();
    assert_eq!(strangers[0].read(&mut [0]).unwrap(), 0);
    assert_eq!(evicted(), 1.0);
    feed.event(status("COMPLETED"));
    stream.awaits("COMPLETED");
}

/// Limits under which no silent socket is closed for its silence.
fn patient() -> Value {
    json!({ "limits": { "header_timeout": "1h", "unauthenticated_timeout": "1h" } })
}

#[test]
fn only_so_many_connections_may_be_open_or_unauthenticated() {
    for limits in [json!({ "unauthenticated_connections": 3 }), json!({ "connections": 4 })] {
        has_room_for_strangers(&Gate::start(patched(patient(), json!({ "limits": limits }))), 3);
    }
}

#[test]
fn the_cap_on_connections_is_lowered_to_fit_the_descriptors() {
    let mut setup = Setup::new();
    setup.descriptors = Some(200);
    let gate = setup.start(patient());
    assert_has(gate.read("log"), "allows 50 connections");
    has_room_for_strangers(&gate, 49);
}

#[test]
fn a_revoked_certificate_loses_its_stream_and_gets_no_other_connection() {
    let gate = Gate::start_tls(json!({}));
    let [kept, lost] =
        ["a", "b"].map(|name| gate.authority.issue(&format!("spiffe://example.com/ledger/{name}")));
    let [keeper, loser] = [&kept, &lost].map(|it| gate.anonymous().tls(gate.authority.client(Some(it))));
    gate.write("crl.pem", gate.authority.revoke(&[]));
    gate.reload(json!({
        "listen": { "tls": { "cert": "server.pem", "key": "server.key", "client_ca": "ca.pem", "crl": "crl.pem" } },
        "callers": { "ledger": { "mtls": { "uri": "spiffe://example.com/ledger/*" } } },
    }));
    let [(feed, mut stream), (lost_feed, lost_stream)] = [&keeper, &loser].map(|it| gate.open_stream(it));

    gate.reloads("success", || gate.write("crl.pem", gate.authority.revoke(&[&lost.1])));
    assert!(!lost_stream.finish().is_ok());
    eventually("the agent's stream to close", || lost_feed.is_closed());
    assert!(loser.try_open(Method::Send, hello_with(json!({}))).is_err());
    assert_eq!(gate.agent.count(), 2);

    keeper.hello().ok();
    feed.event(status("COMPLETED"));
    stream.awaits("COMPLETED");
}

#[test]
fn a_resumed_session_may_send_no_early_data() {
    let gate = Gate::start_tls(json!({}));
    let mut config = Arc::unwrap_or_clone(gate.authority.client(None));
    config.enable_early_data = true;
    let config = Arc::new(config);
    for kind in [HandshakeKind::Full, HandshakeKind::Resumed] {
        let mut connection = ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap();
        assert!(connection.early_data().is_none());
        let mut stream = StreamOwned::new(connection, gate.connect());
        stream.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
        stream.read_exact(&mut [0; 8]).unwrap();
        assert_eq!(stream.conn.handshake_kind(), Some(kind));
    }
}

/// Reads one response, and gives its head in lower case.
fn next_head(socket: &mut impl BufRead) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(socket.read_line(&mut head).unwrap(), 0, "closed without notice after {head:?}");
    }
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    socket.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
    head
}

#[test]
fn a_refusal_that_overtakes_its_body_keeps_the_connection_or_says_that_it_will_not() {
    let gate = Gate::start(json!({}));
    let body = rpc("SendMessage", hello_with(json!({})));
    let head = |start: &str| format!("{start}A2A-Version: 1.0\r\nContent-Length: {}\r\n\r\n", body.len());
    let allowed = head(&request_head("alice")) + &body;
    for (path, status) in [("/agents/agent".into(), 401), (format!("/relay/a2awh_{}", "A".repeat(43)), 404)] {
        let (mut socket, before) = (BufReader::new(gate.connect()), gate.agent.count());
        let refused = head(&format!("POST {path} HTTP/1.1\r\nHost: a\r\n"));
        socket.get_mut().write_all(refused.as_bytes()).unwrap();
        gate.audited(json!({ "status": status }));
        socket.get_mut().write_all(body.as_bytes()).unwrap();
        let refusal = next_head(&mut socket);
        assert_has(&refusal, &format!("http/1.1 {status}"));
        assert_eq!(gate.agent.count(), before);
        // On a busy machine the body may have come too late.
        if refusal.contains("connection: close") {
            socket = BufReader::new(gate.connect());
        }
        socket.get_mut().write_all(allowed.as_bytes()).unwrap();
        assert_has(next_head(&mut socket), "http/1.1 200");
    }
}

#[test]
fn only_a_body_that_is_large_unsent_or_missing_costs_a_refused_caller_its_connection() {
    let gate = Gate::start(json!({}));
    for (rest, closes) in [
        ("Content-Length: 2\r\n\r\n{}", false),
        ("Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n", false),
        ("Content-Length: 2\r\n\r\n{", true),
        ("Content-Length: 1000000\r\n\r\n", true),
        ("Expect: 100-continue\r\nContent-Length: 2\r\n\r\n", true),
    ] {
        let mut socket = BufReader::new(gate.connect());
        socket.get_mut().write_all((request_head("nobody") + rest).as_bytes()).unwrap();
        let head = next_head(&mut socket);
        assert!(head.starts_with("http/1.1 401"), "{head}");
        assert_eq!(head.contains("connection: close"), closes, "{rest}");
    }
    assert_eq!(gate.agent.count(), 0);
    gate.alice().hello().ok();
}
