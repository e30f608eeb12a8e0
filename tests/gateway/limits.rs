//! Each bound on a message or a connection holds at its value, and one past it.

use crate::harness::*;

#[test]
fn a_body_may_be_as_large_as_the_limit_however_it_is_framed() {
    let gate = Gate::start(json!({ "limits": { "message_size": "4 KiB" } }));
    let body = |size: usize| format!("{:size$}", rpc("SendMessage", hello_with(json!({}))));
    for alice in [gate.alice(), gate.alice().http2(), gate.alice().header("transfer-encoding", "chunked")] {
        alice.post(body(4096)).ok();
        gate.refuses(TOO_LARGE, || alice.post(body(4097)));
    }
    let bomb = gzip(&vec![0; 1 << 19]);
    let frame = [&[1][..], &(bomb.len() as u32).to_be_bytes(), &bomb].concat();
    let compressing = gate.alice().via(GRPC).header("grpc-encoding", "gzip");
    gate.refuses(TOO_LARGE, || compressing.http("POST", "/lf.a2a.v1.A2AService/GetTask", frame));
}

#[test]
fn json_has_a_greatest_depth_and_number_of_values() {
    let gate = Gate::start(json!({ "limits": { "json_values": 1000 } }));
    // The envelope, its parameters, the message, its parts and the part are five levels.
    let nested = |depth: usize| [data((5..depth).fold(json!(0), |inner, _| json!([inner])))];
    gate.alice().send(&nested(64)).ok();
    gate.stops(|| gate.alice().send(&nested(65)));
    gate.agent.will(Answer::Task(task("COMPLETED", &[artifact("deep", &nested(65))])));
    gate.alice().hello().is(INVALID_REPLY);

    // The request has 11 values around the numbers.
    let values = |count: usize| [json!({ "data": vec![0; count - 11] })];
    gate.alice().send(&values(1000)).ok();
    gate.refuses(TOO_LARGE, || gate.alice().send(&values(1001)));
}

#[test]
fn a_reply_has_the_same_bounds_on_depth_values_and_ids() {
    let gate =
        Gate::start(json!({ "limits": { "json_depth": 20, "json_values": 1000, "id_size": "100 B" } }));
    let answer = |id: usize, extra: Value| {
        let task =
            json!({ "id": "a".repeat(id), "contextId": "c", "status": { "state": "TASK_STATE_COMPLETED" } });
        gate.agent.will(Answer::Raw(Raw::json(json!({ "task": patched(task, json!({ "extra": extra })) }))));
        gate.alice().via(REST).hello()
    };
    // Around `extra` are two levels, and seven values with its own list.
    let nested = |depth: usize| (2..depth).fold(json!(0), |inner, _| json!([inner]));
    let replies = |past: usize| {
        [answer(1, nested(20 + past)), answer(1, json!(vec![0; 993 + past])), answer(100 + past, json!(0))]
    };
    for (within, beyond) in replies(0).into_iter().zip(replies(1)) {
        within.ok();
        beyond.is(INVALID_REPLY);
    }
}

#[test]
fn a_webhooks_url_and_credentials_may_be_16_kib_long() {
    let gate = Gate::start(json!({}));
    let filled = |start: &str, size: usize| "a".repeat(size - start.len());
    let origin = gate.hooks.url() + "/";
    let configs = |size| {
        [
            json!({ "url": origin.clone() + &filled(&origin, size) }),
            json!({ "token": filled("", size) }),
            json!({ "authentication": { "credentials": filled("Bearer ", size) } }),
        ]
    };
    let send = |patch| gate.alice().send_with_webhook(patched(gate.webhook("/hook"), patch));
    for (fits, too_long) in configs(16 << 10).into_iter().zip(configs((16 << 10) + 1)) {
        send(fits).ok();
        gate.refuses(INVALID_PARAMS, || send(too_long));
    }
}

#[test]
fn a_callers_own_id_may_be_1_kib_long() {
    let gate = Gate::start(json!({}));
    for field in ["contextId", "messageId"] {
        let send =
            |length: usize| gate.alice().call(Method::Send, hello_with(json!({ field: "a".repeat(length) })));
        send(1024).ok();
        gate.stops(|| send(1100));
        gate.stops(|| send(1025));
    }
}

#[test]
fn an_agents_id_may_be_1_kib_long_and_still_be_used_once_sealed() {
    let gate = Gate::start(json!({}));
    let made = |length: usize| {
        gate.agent.will(Answer::Task(patched(task("WORKING", &[]), json!({ "id": "a".repeat(length) }))));
        gate.alice().hello()
    };
    gate.alice().get(&made(1024).task()["id"].text()).ok();
    made(1025).is(INVALID_REPLY);
}

#[test]
fn a_message_that_does_not_fit_the_memory_budget_is_refused_and_nothing_stays_charged() {
    let gate = Gate::start(json!({ "limits": { "memory_budget": "1 MiB", "message_size": "200 KiB" } }));
    gate.alice().send(&[text(&"a".repeat(20_000))]).ok();
    // Small as text, and many times that as a tree.
    let status = gate.stops(|| gate.alice().send(&[data(json!(vec![0; 90_000]))])).status;
    assert!(matches!(status, 429 | 503), "{status}");
    gate.alice().stream().finish().ok();
    eventually("memory to come back", || gate.metric("memory_used_bytes", &[]) == 0.0);
}

#[test]
fn a_request_that_trickles_is_cut_off() {
    let gate = Gate::start(json!({}));
    gate.alice().hello().ok();
    gate.reload(json!({ "limits": { "header_timeout": "300ms" } }));
    assert_lacks(gate.alice().bytes(&request_head("alice")), "HTTP/1.1 200");
    gate.reload(json!({ "limits": { "request_timeout": "300ms" } }));
    assert_has(
        gate.alice().bytes(&format!("{}Content-Length: 100\r\n\r\n{{", request_head("alice"))),
        "HTTP/1.1 408",
    );
    assert_eq!(gate.agent.count(), 1);
}

#[test]
fn http_with_two_readings_is_refused() {
    let gate = Gate::start(json!({}));
    let body = rpc("SendMessage", hello_with(json!({})));
    let (length, chunked) = (body.len(), format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len()));
    let send = |headers: &str, body: &str| {
        gate.alice().bytes(&format!(
            "{}A2A-Version: 1.0\r\nConnection: close\r\n{headers}\r\n\r\n{body}",
            request_head("alice")
        ))
    };
    let sized = format!("Content-Length: {length}");
    for (headers, body) in [
        (format!("{sized}\r\nTransfer-Encoding: chunked"), &chunked),
        (format!("{sized}\r\nContent-Length: 2"), &body),
        (format!("{sized}\r\nHost: other"), &body),
        (format!("{sized}\r\nX-API-Key: {}", key("bob")), &body),
    ] {
        assert_has(send(&headers, body), "HTTP/1.1 40");
    }
    gate.stops(|| gate.alice().http2().host("gate.example").header("host", "other.example").hello());
    assert_eq!(gate.agent.count(), 0);
    gate.alice().http2().host("gate.example").header("host", "gate.example").hello().ok();
    assert_has(send(&sized, &body), "HTTP/1.1 200");
}

#[test]
fn a_caller_that_leaves_frees_its_call_to_the_agent() {
    let gate = Gate::start(json!({ "limits": { "calls_per_principal": 1 } }));
    let id = gate.alice().start_task();
    let held = gate.agent.will_hold();
    let socket = gate.abandonable("alice", &rpc("GetTask", json!({ "id": id })));
    eventually("the call to arrive", || gate.agent.count() == 2);
    drop(socket);
    eventually("the agent's call to close", || held.is_closed());
    eventually("a free slot", || gate.alice().get(&id).is_ok());
}

#[test]
fn a_reader_that_stalls_holds_its_agent_back_and_is_dropped() {
    let gate = Gate::start(json!({ "limits": { "stalled_reader": "300ms" } }));
    let (feed, _unread) = gate.open_stream(&gate.alice());
    let piece = chunk(artifact("notes", &[text(&"a".repeat(50_000))]), &[]);
    let accepted = (0..4000).take_while(|_| !feed.is_closed()).map(|_| feed.event(piece.clone())).count();
    assert!(accepted < 4000, "the gateway took 200 MB that nobody read");
    gate.alice().hello().ok();
}

#[test]
fn an_old_connection_is_drained_without_cutting_its_stream() {
    let gate = Gate::start(json!({ "limits": { "connection_age": "1s", "idle_connection": "1h" } }));
    let (feed, mut stream) = gate.open_stream(&gate.alice().via(GRPC));
    // This request asks to keep its connection, so only age can close it.
    assert_has(
        gate.alice().bytes(&format!("{}Content-Length: 2\r\n\r\n{{}}", request_head("alice"))),
        "HTTP/1.1 200",
    );
    feed.event(status("COMPLETED"));
    stream.awaits("COMPLETED");
}

#[test]
fn an_agent_that_never_finishes_its_handshake_or_its_reply_is_given_up_on() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let agents =
        json!({ "mute": { "url": format!("https://{}", mute.local_addr().unwrap()), "ca": "ca.pem" } });
    let gate = Gate::start(
        json!({ "agents": agents, "limits": { "connect_timeout": "1s", "response_timeout": "1s" } }),
    );
    assert!(matches!(gate.alice().to("mute").hello().status, 502 | 504));

    let id = found("a task", || Some(gate.alice().hello()).filter(Reply::is_ok)).task()["id"].text();
    let held = gate.agent.will_hold();
    gate.alice().get(&id).is(TIMED_OUT);
    eventually("the agent's call to close", || held.is_closed());
}
