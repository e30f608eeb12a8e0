//! `init` against an agent that serves a card and knows no task.

#![cfg(test)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, thread};

use gate_identity::{KeyDigest, Proven};
use gate_policy::{Agent, Mode, load};
use gate_protocol::{Operation, Version};
use serde_json::{Value, json};
use tempfile::TempDir;

const CARD: &str = "/.well-known/agent-card.json";

/// Serves `card` at `target` alone, and returns the agent's URL. It knows 0.3's send and get.
fn agent(target: &'static str, card: Value) -> String {
    agent_with(target, card, &["message/send", "tasks/get", "GetTask"])
}

/// With no `methods` it is a host of plain files.
fn agent_with(target: &'static str, card: Value, methods: &'static [&str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> =
                reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let call: Value = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
            assert!(call["params"]["message"].is_null(), "init sent a message");
            let (status, body) = match call["method"].as_str() {
                None if head[0].starts_with(&format!("GET {target} ")) => (200, card.clone()),
                Some(method) if !methods.is_empty() => {
                    let code = if methods.contains(&method) { -32602 } else { -32601 };
                    (200, json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": code, "message": "No" } }))
                }
                _ => (404, json!({ "detail": "Not found" })),
            };
            write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    url
}

/// The agent that `init` writes for `url`, and what it prints.
fn written(url: &str) -> (Arc<Agent>, String) {
    let folder = TempDir::new().unwrap();
    let output = init(folder.path(), url);
    assert!(output.status.success(), "{url}: {output:?}");
    let policy = load(&folder.path().join("policy.yaml"), Mode::Check).unwrap();
    assert!(policy.warnings.is_empty());
    (Arc::clone(&policy.agents[0]), String::from_utf8(output.stdout).unwrap())
}

fn card_at(url: &str) -> Value {
    json!({ "name": "a", "url": url, "protocolVersion": "0.3.0" })
}

fn init(folder: &Path, url: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_a2a-gate")).current_dir(folder).args(["init", url]).output().unwrap()
}

#[test]
fn init_writes_a_policy_that_serves_and_admits_its_key() {
    let interface =
        json!({ "url": "http://0.0.0.0:1/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
    let url = agent(
        CARD,
        json!({ "name": "Invoice\u{200b} Checker\nworkers: 0", "supportedInterfaces": [interface] }),
    );
    let folder = TempDir::new().unwrap();
    let printed =
        String::from_utf8(init(folder.path(), &format!("{url}/.well-known/agent-card.json")).stdout).unwrap();
    assert!(printed.contains("  a2a-gate run policy.yaml\n") && printed.contains("SendMessage"), "{printed}");

    let policy = load(&folder.path().join("policy.yaml"), Mode::Serve).unwrap();
    assert!(policy.warnings.is_empty() && policy.tests_passed > 0 && policy.workers.is_none());
    let key = fs::read(folder.path().join("first-caller.key")).unwrap();
    let proven = Proven::new(None, Some(KeyDigest::of(key.trim_ascii_end())), None);
    let caller = gate_policy::identify(&policy, &proven, &Default::default(), SystemTime::now()).unwrap();
    let agent = policy.agent("invoice-checker-workers-0").unwrap();
    assert!(policy.could_allow(&caller, agent, Operation::Send.into()).is_ok());
    assert!(policy.could_allow(&caller, agent, Operation::Subscribe.into()).is_err());
}

#[test]
fn init_pins_0_1_by_the_agents_answers_and_not_by_its_card() {
    let card = json!({ "name": "翻译", "url": "/", "authentication": { "schemes": [] } });
    for (methods, is_oldest) in [
        (&["tasks/send", "tasks/get"][..], true),
        (&["tasks/pushNotification/get"], true),
        (&["message/send", "tasks/get"], false),
        (&["message/send", "tasks/send"], false),
        (&[], false),
    ] {
        let (agent, printed) = written(&agent_with("/.well-known/agent.json", card.clone(), methods));
        assert_eq!(
            (&*agent.name, agent.protocol == [Version::V0_1], agent.translate),
            ("agent", is_oldest, !is_oldest)
        );
        assert_eq!(printed.contains(r#""method":"tasks/send""#), is_oldest, "{printed}");
        assert_eq!(printed.contains("0.3 is a guess"), !is_oldest, "{printed}");
    }
}

#[test]
fn init_finds_a_card_wherever_it_is() {
    let by_query = "/.well-known/agent-card.json?assistant_id=42";
    let by_name = "/api/.well-known/desk/agent-card.json";
    for (target, given, base, needs_card_url) in [
        (CARD, "/", "/", false),
        (CARD, "/a2a", "/", false),
        ("/desk/.well-known/agent-card.json", "/desk/", "/desk", false),
        (by_query, by_query, "/", true),
        (by_query, "?assistant_id=42", "/", true),
        (by_name, by_name, "/api", true),
        ("/cards/desk.json", "/cards/desk.json", "/", true),
        ("/v1/card", "/v1/card", "/", true),
    ] {
        let origin = agent(target, card_at("http://0.0.0.0:1/a2a"));
        let (agent, printed) = written(&format!("{origin}{given}"));
        assert_eq!(agent.urls[0].as_str(), format!("{origin}{base}"));
        assert_eq!(
            agent.card_url.as_ref().map(ToString::to_string),
            needs_card_url.then(|| format!("{origin}{target}"))
        );
        assert_eq!(printed.contains("`url` is a guess"), needs_card_url);
    }
}

#[test]
fn init_follows_a_card_that_is_hosted_apart_but_not_to_another_local_address() {
    let real = agent("/none", Value::Null);
    let files = agent_with(CARD, card_at(&format!("{real}/a2a")), &[]);
    let (agent, _) = written(&files);
    assert_eq!(agent.urls[0].as_str(), format!("{real}/"));
    assert_eq!(agent.card_url.as_ref().unwrap().as_str(), format!("{files}{CARD}"));

    let files = agent_with(CARD, card_at(&real.replace("127.0.0.1", "localhost")), &[]);
    let (agent, printed) = written(&files);
    assert_eq!(agent.urls[0].as_str(), format!("{files}/"));
    assert!(printed.contains("If that is right, make it `url`"), "{printed}");
}

#[test]
fn init_writes_grpc_url_only_for_an_agent_with_nothing_else() {
    let grpc = json!({ "url": "0.0.0.0:1", "protocolBinding": "GRPC", "protocolVersion": "1.0" });
    let (alone, printed) = written(&agent(CARD, json!({ "name": "a", "supportedInterfaces": [grpc] })));
    assert_eq!(alone.grpc_urls[0].as_str(), "http://127.0.0.1:1/");
    assert!(alone.translate && printed.contains("SendMessage"), "{printed}");

    let (both, printed) =
        written(&agent(CARD, json!({ "name": "a", "url": "/", "supportedInterfaces": [grpc] })));
    assert!(both.grpc_urls.is_empty() && printed.contains("uncomment `grpc_url`"), "{printed}");
}

#[test]
fn init_points_to_forward_headers_and_activates_a_required_extension() {
    let mut card = card_at("/");
    card["capabilities"] = json!({ "extensions": [{ "uri": "urn:scope:$(id)", "required": true, "params": { "header": "History-Scope" } }] });
    let (agent, printed) = written(&agent(CARD, card));
    assert!(
        agent.forward_headers.is_empty() && printed.contains("`forward_headers: [history-scope]`"),
        "{printed}"
    );
    assert!(printed.contains("-H 'X-A2A-Extensions: urn:scope:$(id)'"), "{printed}");
}

#[test]
fn init_writes_nothing_without_a_card_or_over_a_file() {
    let card = json!({ "name": "a", "url": "/" });
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("policy.yaml"), "mine").unwrap();
    for (url, words) in [
        (agent("/elsewhere", card.clone()), "there is none at"),
        (agent(CARD, json!({ "name": "a", "url": "/", "preferredTransport": "SOAP" })), "it names \"SOAP\""),
        (format!("{}/another", agent(CARD, card.clone())), "there is none at"),
        (agent(CARD, card), "overwrite policy.yaml"),
    ] {
        let output = init(folder.path(), &url);
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(folder.path().join("policy.yaml")).unwrap(), "mine");
    }
}
