//! Traffic recorded from agent frameworks: each one's agent answers any caller, and its client reaches any agent.

use crate::harness::*;

fn records(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The text of every part within `value`, without white space, which frameworks trim from their chunks.
fn words(value: &Value) -> String {
    match value {
        Value::Object(part) if let Some(text) = part.get("text") => text.text().split_whitespace().collect(),
        Value::Object(fields) => fields.values().map(words).collect(),
        _ => value.items().iter().map(words).collect(),
    }
}

#[test]
fn each_frameworks_agent_answers_every_caller() {
    for recorded in records(include_str!("data/framework-agents.jsonl")) {
        println!("replaying {}", recorded["name"]);
        let setup = Setup::new();
        let card = recorded["card"].to_string().replace("$AGENT", &setup.agent.url());
        setup.agent.set_card(serde_json::from_str(&card).unwrap());
        // The replies are in this version, whichever others the agent serves.
        let settings = json!({ "translate": true, "protocol": recorded["version"] });
        let gate = setup.start(json!({ "agents": { "agent": settings } }));
        for caller in OFFERED {
            let alice = gate.alice().via(caller);
            for (method, exchange, content_type) in [
                (Method::Send, &recorded["send"], "application/json"),
                (Method::Stream, &recorded["stream"], "text/event-stream"),
            ] {
                for body in exchange["replies"].items() {
                    gate.agent.will(Answer::Raw(Raw::new(200, content_type, body.text())));
                }
                let reply = alice.call(method, hello_with(json!({})));
                reply.ok();
                assert_has(words(&json!(reply.results)), &words(&text(&exchange["answer"].text())));
                let last = reply.results.last().unwrap();
                let end = last.get("task").unwrap_or(&last["statusUpdate"]);
                assert_eq!(end["status"]["state"], "TASK_STATE_COMPLETED", "{reply}");
                assert_eq!(reply.body.contains("TASK_STATE_"), caller != RPC_03);
            }
        }
    }
}

#[test]
fn each_frameworks_client_reaches_every_agent() {
    let gate = Gate::start_translating(json!({}));
    for recorded in records(include_str!("data/framework-clients.jsonl")) {
        let (request, headers) = (&recorded["body"], recorded["headers"].as_object().unwrap());
        println!("replaying {} of {}", request["method"], recorded["name"]);
        let caller = if recorded["headers"]["a2a-version"] == "1.0" { RPC } else { RPC_03 };
        let client =
            headers.iter().fold(gate.alice().via(caller), |it, (name, value)| it.header(name, value.text()));
        for agent in MODERN {
            let reply = client.to(&serving(agent)).post(request.to_string());
            reply.ok();
            let call = gate.agent.last();
            assert_eq!(call.dialect, agent);
            assert_eq!(words(&call.message), words(&request["params"]["message"]));
            assert_has(&reply.body, &format!(r#""id":{}"#, request["id"]));
            assert_has(&reply.body, if caller == RPC { "TASK_STATE_COMPLETED" } else { r#""completed""# });
        }
    }
}
