//! Traffic recorded between real SDKs passes with its meaning intact, and real ADK replies meet a contract.

use crate::harness::*;

const SEAL_MARK: &str = "_g1";
const SEAL_LENGTH: usize = 23;

fn without_seals(text: &str) -> String {
    // The rest of a seal is random, and may hold the mark again.
    match text.split_once(SEAL_MARK) {
        Some((id, rest)) => id.to_owned() + &without_seals(rest.split_at(SEAL_LENGTH - SEAL_MARK.len()).1),
        None => text.to_owned(),
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

/// The JSON documents of a plain body or an event stream.
fn documents(body: &str) -> Vec<Value> {
    let body = body.replace("\r\n", "\n");
    let events = body.split("\n\n").map(|event| {
        let data: String = event.lines().filter_map(|line| line.strip_prefix("data:")).collect();
        parse(if data.is_empty() { event } else { &data })
    });
    events.filter(|document| !document.is_null()).collect()
}

/// A request without the differences that no server sees: proto names, and empty things left out.
fn meaning(request: Value) -> Value {
    fn in_camel_case(value: Value) -> Value {
        let camel = |key: &str| {
            let mut words = key.split('_');
            let first = words.next().unwrap().replace("request", "message");
            words.fold(first, |all, word| all + &word.split_at(1).0.to_uppercase() + word.split_at(1).1)
        };
        match value {
            Value::Object(fields) => {
                fields.into_iter().map(|(key, it)| (camel(&key), in_camel_case(it))).collect()
            }
            Value::Array(items) => items.into_iter().map(in_camel_case).collect(),
            other => other,
        }
    }
    patched(json!({ "params": {} }), if request.is_null() { json!({}) } else { in_camel_case(request) })
}

/// Every string that lies under one of these keys.
fn under(keys: &[&str], value: &Value) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten();
    let found = fields.flat_map(|(key, field)| match keys.contains(&key.as_str()) {
        true => field.items().iter().chain([field]).filter_map(|id| Some(id.as_str()?.to_owned())).collect(),
        false => under(keys, field),
    });
    found.collect()
}

struct Replay {
    gate: Gate,
    dialect: Dialect,
    relay_url: String,
}

impl Replay {
    /// Has the agent start a task with these ids for the caller, and gives their sealed forms.
    fn seal(&self, id: &str) -> (String, String) {
        self.gate
            .agent
            .will(Answer::Task(patched(task("WORKING", &[]), json!({ "id": id, "contextId": id }))));
        let made = self.gate.alice().via(self.dialect).hello().task();
        (made["id"].text(), made["contextId"].text())
    }

    /// The request as a caller behind the gateway would make it, which is with sealed ids.
    fn sealed(&self, path: &str, body: &str) -> (String, String) {
        let json = parse(body);
        let params = if json.get("jsonrpc").is_some() { &json["params"] } else { &json };
        let mut tasks = under(&["taskId", "task_id", "referenceTaskIds"], params);
        tasks.extend(params["id"].as_str().filter(|id| *id != "cfg1").map(str::to_owned));
        tasks.extend(
            path.split_once("tasks/").map(|(_, rest)| rest.split(['/', ':', '?']).next().unwrap().into()),
        );
        tasks.sort();
        tasks.dedup();
        let tasks = tasks.into_iter().map(|id| (self.seal(&id).0, id));
        let contexts =
            under(&["contextId", "context_id"], params).into_iter().map(|id| (self.seal(&id).1, id));
        tasks.chain(contexts).fold((path.into(), body.into()), |(path, body), (sealed, id)| {
            (path.replace(&id, &sealed), body.replace(&id, &sealed))
        })
    }

    fn exchange(&mut self, capture: &Value) {
        let (name, line, body) = (capture["name"].text(), capture["request"].text(), capture["body"].text());
        let (verb, path) = line.split_once(' ').unwrap();
        let (sealed_path, sealed_body) = self.sealed(path, &body);
        let headers = capture["headers"].as_object().unwrap().iter();
        let alice = headers
            .fold(self.gate.alice().via(self.dialect), |it, (name, value)| it.header(name, value.text()));

        let (agent, before) = (&self.gate.agent, self.gate.agent.count());
        let (status, recorded) = (capture["status"].as_u64().unwrap() as u16, capture["reply"].text());
        let hook = self.gate.hooks.url() + "/hook";
        let held = agent.will_hold();
        let reply = std::thread::scope(|scope| {
            let caller =
                scope.spawn(|| alice.below(verb, sealed_path.trim_start_matches("/rpc"), sealed_body));
            eventually("the call to arrive", || agent.count() > before || caller.is_finished());
            if let Some(webhook) = agent.last().webhook {
                self.relay_url = webhook["url"].text();
            }
            let answer = recorded.replace(&hook, &self.relay_url);
            held.release(Answer::Raw(Raw::new(status, &capture["type"].text(), answer)));
            caller.join().unwrap()
        });

        assert_eq!(agent.count(), before + 1, "{reply}");
        let call = agent.last();
        assert_eq!(call.seen.target, path);
        // Subscribing is a GET in the protos and a POST in the texts, and some servers take only the GET.
        assert!(call.seen.verb == verb || call.seen.verb == "GET" && path.ends_with(":subscribe"));
        if call.webhook.is_some() {
            assert_lacks(&call.seen, &hook);
        } else {
            assert_eq!(meaning(call.seen.json()), meaning(parse(&body)));
        }

        if name == "extended-card" {
            let card = &documents(&recorded)[0];
            assert_eq!(reply.ok()["skills"], card.get("result").unwrap_or(card)["skills"]);
            assert_lacks(&reply, &agent.address());
        } else {
            assert_same_meaning(&name, status, &recorded, &reply);
        }
        for (sent, notification) in capture["notifications"].items().iter().enumerate() {
            self.gate.relay(&self.relay_url, notification.text()).ok();
            let delivered = self.gate.hooks.awaits("/hook", sent + 1)[sent].json().to_string();
            assert_has(&delivered, SEAL_MARK);
            assert_eq!(parse(&without_seals(&delivered)), parse(&notification.text()));
        }
    }

    /// The gateway pages through its own index, so the agent is asked for each task in turn.
    fn list(&self, capture: &Value) {
        let page = parse(&capture["reply"].text());
        let listed = &page.get("result").unwrap_or(&page)["tasks"][0];
        let (alice, line) = (self.gate.alice().via(self.dialect), capture["request"].text());
        let (verb, path) = line.split_once(' ').unwrap();
        if self.dialect == REST_03 {
            self.gate.stops(|| alice.below(verb, path, ""));
            return;
        }
        self.gate.agent.will(Answer::Task(listed.clone()));
        let (context, sealed) = (listed["contextId"].text(), alice.hello().task()["contextId"].text());
        let [path, body] = [path.trim_start_matches("/rpc"), &capture["body"].text()]
            .map(|it| it.replace(&context, &sealed));
        let page = alice.below(verb, &path, body).ok();
        assert_eq!(parse(&without_seals(&page["tasks"].to_string())), json!([listed]));
    }
}

fn assert_same_meaning(name: &str, status: u16, recorded: &str, reply: &Reply) {
    let (mut expected, mut got) = (documents(recorded), documents(&without_seals(&reply.body)));
    let error = expected.last().and_then(|last| last.get("error")).cloned();
    // The gateway has deleted its webhook, though this server has no such route.
    if name.contains("delete") && status >= 400 {
        return assert!(reply.is_ok(), "{reply}");
    }
    // Some of these servers report a failure only by cutting their stream.
    if error.is_some() || status >= 400 || name.starts_with("stream-") && !reply.is_ok() {
        assert!(!reply.is_ok(), "{reply}");
        if let Some(error) = &error {
            assert_eq!(reply.error.as_ref().unwrap()["code"], error["code"]);
            // The gateway words TaskNotFound itself, so that unknown and foreign tasks look alike.
            assert!(
                name.contains("not-found")
                    || without_seals(&reply.error.as_ref().unwrap()["message"].text()) == error["message"]
            );
        }
        if status >= 400 && name.contains("not-") {
            assert_eq!(reply.status, status);
        }
        expected.retain(|document| status < 400 && document.get("error").is_none());
        got.retain(|document| document.get("error").is_none());
    } else if name == "push-delete" {
        return assert!(reply.is_ok(), "{reply}");
    } else if !expected.is_empty() {
        assert_has(&reply.body, SEAL_MARK);
    }
    assert_eq!(got, expected);
}

fn replay(set: &str, dialect: Dialect) {
    let setup = Setup::new();
    let all = include_str!("data/sdk-exchanges.jsonl");
    let all = all.replace("$AGENT", &setup.agent.url()).replace("$HOOKS", &setup.hooks.url());
    let mut captures: Vec<_> = all.lines().map(parse).filter(|capture| capture["set"] == set).collect();
    // The list goes first, while the index holds none of the other exchanges' tasks.
    captures.sort_by_key(|capture| capture["name"] != "list-tasks");
    let card =
        captures.iter().find(|capture| capture["name"] == "get-card").map(|it| parse(&it["reply"].text()));
    card.iter().for_each(|card| setup.agent.set_card(card.clone()));
    let tenant = set.ends_with("tenant").then_some("acme");
    let gate = setup.start(json!({ "agents": { "agent": { "tenant": tenant } } }));
    let mut replay = Replay { gate, dialect, relay_url: String::new() };
    assert!(!captures.is_empty());
    for capture in &captures {
        println!("replaying {}", capture["name"]);
        match capture["name"].as_str().unwrap() {
            "get-card" => {
                assert_eq!(replay.gate.alice().card().ok()["skills"], card.as_ref().unwrap()["skills"])
            }
            "list-tasks" => replay.list(capture),
            _ => replay.exchange(capture),
        }
    }
}

#[test]
fn python_1_0_exchanges_replay() {
    replay("v1.0-jsonrpc", RPC);
    replay("v1.0-rest", REST);
}

#[test]
fn exchanges_with_a_tenant_replay() {
    replay("v1.0-jsonrpc-tenant", RPC);
    replay("v1.0-rest-tenant", REST);
}

#[test]
fn exchanges_with_the_js_server_replay() {
    replay("v1.0-js-server-jsonrpc", RPC);
    replay("v1.0-js-server-rest", REST);
}

#[test]
fn python_0_3_exchanges_replay() {
    replay("v0.3-jsonrpc", RPC_03);
    replay("v0.3-rest", REST_03);
}

#[test]
fn exchanges_with_the_0_3_layer_of_a_1_0_server_replay() {
    replay("v0.3-compat-jsonrpc", RPC_03);
    replay("v0.3-compat-rest", REST_03);
}

#[test]
fn an_adk_agent_behind_a_contract_shows_its_verdict_and_none_of_its_workings() {
    let own = [
        json!({ "adk_thought": true }),
        json!({ "adk_type": "function_call" }),
        json!({ "adk_type": "function_response" }),
    ];
    let drop_parts = own.map(|metadata| json!({ "metadata": metadata }));
    let gate = Gate::start(json!({
        "agent": { "artifacts": [{ "schema": "verdict.json", "required": true }], "drop_parts": drop_parts },
    }));
    for capture in include_str!("data/adk-replies.jsonl").lines().map(parse) {
        let (name, events) = (capture["name"].text(), capture["events"].items().to_vec());
        println!("replaying {name}");
        let reply = if name.contains("stream") {
            gate.agent.will(Answer::Events(events));
            gate.alice().stream().finish()
        } else {
            gate.agent.will(Answer::Result(events[0].clone()));
            gate.alice().hello()
        };
        reply.ok();
        for working in ["DE00SECRET", "Secret reasoning", "hunter2", "stateDelta", "lookup"] {
            assert_lacks(&reply, working);
        }
        match name.split(' ').next().unwrap() {
            "boom" => assert_has(&reply, "The agent reported an error"),
            "confirm" => assert_has(&reply, "adk_request_confirmation"),
            "ask" => assert_has(reply.results.last().unwrap(), "adk_is_long_running"),
            _ => assert_eq!(parse(&reply.parts().last().unwrap()["text"].text()), json!({ "valid": true })),
        }
    }
}
