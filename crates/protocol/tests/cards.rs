//! Interfaces as agents really write them.

#![cfg(test)]

use gate_protocol::Binding::{self, JsonRpc, Rest};
use gate_protocol::Version::{self, V0_3, V1_0};
use gate_protocol::card::{Card, Endpoint, Site};
use serde_json::{Value, json};

fn endpoints(mut card: Value) -> Vec<Endpoint> {
    card["name"] = json!("a");
    let (url, public_url) = ("http://agent:9000".parse().unwrap(), "https://gate.example/a".parse().unwrap());
    Card::read(&card, &Site { url: &url, public_url: &public_url, protocol: &[] }).unwrap().endpoints
}

fn dialects(card: Value) -> Vec<(Version, Binding)> {
    endpoints(card).iter().map(|it| (it.dialect.version, it.dialect.binding)).collect()
}

#[test]
fn an_interface_with_no_version_is_1_0_whatever_the_cards_url_speaks() {
    let list = json!([{ "url": "/", "protocolBinding": "JSONRPC" }]);
    for (version, doubtful) in [("0.3", true), ("0.3.0", false)] {
        let found = endpoints(json!({ "supportedInterfaces": list, "url": "/", "protocolVersion": version }));
        let found = Vec::from_iter(found.iter().map(|it| (it.dialect.version, it.doubtful)));
        assert_eq!(found, [(V1_0, false), (V0_3, doubtful)]);
    }
    assert_eq!(
        dialects(json!({ "supportedInterfaces": list, "protocolVersion": "0.3.0" })),
        [(V0_3, JsonRpc)]
    );
}

#[test]
fn versions_and_transports_are_read_in_any_spelling_with_one_meaning() {
    let listing = |binding: &str, version: Value| {
        let entry = json!({ "url": "/", "protocolBinding": binding, "protocolVersion": version });
        dialects(json!({ "supportedInterfaces": [entry] }))
    };
    assert_eq!(listing("REST", json!("v1.0")), [(V1_0, Rest)]);
    assert_eq!(listing("http_json", json!(0.3)), [(V0_3, Rest)]);
    assert_eq!(listing("JSON-RPC 2.0", json!("1")), [(V1_0, JsonRpc)]);
    for (binding, version) in [("HTTP", "1.0"), ("JSONRPC", "2.0"), ("JSONRPC", "0.1")] {
        assert_eq!(listing(binding, json!(version)), []);
    }
}

#[test]
fn a_url_may_lack_its_scheme_or_its_host() {
    for url in ["/a2a", "a2a", "localhost:9000/a2a", "0.0.0.0:9000/a2a"] {
        assert_eq!(endpoints(json!({ "url": url }))[0].path, "/a2a", "{url}");
    }
}

#[test]
fn no_card_is_taken_for_0_1_by_its_looks() {
    let card = json!({ "url": "/", "protocolVersion": "0.1.0", "authentication": { "schemes": ["public"] } });
    assert_eq!(dialects(card), [(V0_3, JsonRpc)]);
}
