use serde_json::{Value, json};
use url::Url;

use super::*;
use crate::Binding::{Grpc, JsonRpc, Rest};
use crate::Version::{V0_1, V0_3, V1_0};
use crate::{Binding, Version};

const MOUNT: &str = "https://gw.example.com/agents/a";

fn read_at(url: &str, protocol: Option<Version>, json: &Value) -> Card {
    let (url, public_url) = (Url::parse(url).unwrap(), Url::parse(MOUNT).unwrap());
    let site = Site { url: &url, public_url: &public_url, protocol: protocol.as_slice() };
    let mut card = Card::read(json, &site).unwrap();
    Internal::new([url.host_str().unwrap().to_owned()], json, &site).conceal(&mut card);
    card
}

fn read(json: &Value) -> Card {
    read_at("http://invoices:9000", None, json)
}

fn paths(card: &Card) -> Vec<(Version, Binding, &str)> {
    let here = card.endpoints.iter().filter(|endpoint| !endpoint.elsewhere);
    here.map(|it| (it.dialect.version, it.dialect.binding, it.path.as_str())).collect()
}

fn written(card: &Card, layout: Option<Layout>) -> Value {
    let dialects: Vec<_> = card.endpoints.iter().map(|endpoint| endpoint.dialect).collect();
    let view = View {
        name: &card.name,
        url: MOUNT,
        authority: "gw.example.com:443",
        grpc_tenant: "a",
        dialects: &dialects,
        capabilities: card.capabilities,
        skills: &card.skills.iter().collect::<Vec<_>>(),
        omits_requirements: false,
        security: &Security {
            requirements: vec![vec![Scheme::Bearer, Scheme::MutualTls], vec![Scheme::ApiKey]],
        },
    };
    view.write(card, layout.unwrap_or(Layout::public(&dialects)))
}

fn hybrid() -> Value {
    json!({
        "name": "Invoices", "description": "Checks invoices", "version": "2",
        "supportedInterfaces": [
            { "url": "http://10.0.0.7:9000/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0", "tenant": "acme" },
            { "url": "10.0.0.7:9000", "protocolBinding": "GRPC", "protocolVersion": "1.0" },
            { "url": "ws://10.0.0.7:9000/ws", "protocolBinding": "urn:websocket", "protocolVersion": "1.0" },
            { "url": "http://10.0.0.7:9000/next", "protocolBinding": "JSONRPC", "protocolVersion": "2.0" }
        ],
        "url": "http://10.0.0.7:9000/old", "protocolVersion": "0.3.0",
        "additionalInterfaces": [{ "url": "http://10.0.0.7:9000/rest/", "transport": "HTTP+JSON" }],
        "capabilities": { "streaming": true }, "supportsAuthenticatedExtendedCard": true,
        "securitySchemes": { "own": { "scheme": { "$case": "httpAuthSecurityScheme", "value": { "scheme": "Basic" } } } },
        "skills": [{ "id": "verify", "security": [{ "own": [] }] }],
        "signatures": [{ "protected": "e30", "signature": "AA" }]
    })
}

#[test]
fn a_hybrid_gives_one_endpoint_for_each_dialect_that_we_speak() {
    let card = read(&hybrid());
    assert_eq!(
        paths(&card),
        [(V1_0, JsonRpc, "/rpc"), (V1_0, Grpc, ""), (V0_3, JsonRpc, "/old"), (V0_3, Rest, "/rest")]
    );
    assert_eq!(card.endpoints[0].tenant.as_deref(), Some("acme"));
    assert_eq!(card.capabilities, Capabilities { streaming: true, push: false, extended: true });
}

#[test]
fn old_cards_never_get_1_0_calls() {
    for version in [json!("0.2.5"), json!("0.3.0"), Value::Null] {
        let card = read(&json!({ "name": "a", "url": "http://localhost:9000", "protocolVersion": version }));
        assert_eq!(paths(&card), [(V0_3, JsonRpc, "/")]);
        assert!(written(&card, None).get("supportedInterfaces").is_none());
    }
}

#[test]
fn snake_case_is_read_like_camel_case() {
    let card = read(&json!({
        "name": "a", "default_input_modes": ["image/png"], "capabilities": { "push_notifications": true },
        "supported_interfaces": [{ "url": "/a2a?k=v", "protocol_binding": "HTTP+JSON", "protocol_version": "1.0" }]
    }));
    assert_eq!(paths(&card), [(V1_0, Rest, "/a2a")]);
    assert_eq!(card.endpoints[0].query.as_deref(), Some("k=v"));
    assert!(card.capabilities.push);
    assert_eq!(card.input_modes, ["image/png"]);
}

#[test]
fn whatever_host_the_card_names_only_its_path_counts() {
    for (agent, named, path) in [
        ("http://invoices:9000", "http://0.0.0.0:8080/a2a", "/a2a"),
        ("http://invoices:9000/sub", "http://localhost:9000/sub/a2a", "/sub/a2a"),
        ("http://invoices:9000", MOUNT, "/"),
        ("http://invoices:9000/sub/", MOUNT, "/sub/"),
        ("http://invoices:9000/sub", "https://gw.example.com/agents/a/rpc", "/sub/rpc"),
        ("http://invoices:9000/sub", "https://gw.example.com/agents/a/sub/rpc", "/sub/rpc"),
        ("http://invoices:9000", "https://gw.example.com/agents/ab", "/agents/ab"),
    ] {
        let card = read_at(agent, None, &json!({ "name": "a", "url": named }));
        assert_eq!(paths(&card), [(V0_3, JsonRpc, path)], "{agent} {named}");
        assert_eq!(written(&card, None)["url"], MOUNT);
    }
}

#[test]
fn an_interface_on_another_port_is_marked() {
    let with_grpc = |url| {
        let additional = json!([{ "url": url, "transport": "GRPC" }]);
        read(&json!({ "name": "a", "url": "http://localhost:8080", "additionalInterfaces": additional }))
    };
    assert!(with_grpc("localhost:50051").endpoints[1].elsewhere);
    assert!(!with_grpc("dns:///localhost:8080").endpoints[1].elsewhere);
    assert!(!with_grpc("http://localhost:9000").endpoints[1].elsewhere);
}

#[test]
fn the_policy_chooses_the_version() {
    let at = |version| read_at("http://invoices:9000", Some(version), &hybrid());
    assert_eq!(paths(&at(V0_3)), [(V0_3, JsonRpc, "/old"), (V0_3, Rest, "/rest")]);

    let json = json!({
        "name": "a", "url": "http://localhost:9000/a2a", "authentication": { "schemes": ["Basic"], "credentials": "x" },
        "skills": [{ "id": "s", "name": "S" }]
    });
    let card = read_at("http://invoices:9000", Some(V0_1), &json);
    assert_eq!(paths(&card), [(V0_1, JsonRpc, "/a2a"), (V0_1, Rest, "/a2a")]);
    let served = written(&card, None);
    assert_eq!(served["url"], MOUNT);
    assert_eq!(served["authentication"], json!({ "schemes": ["Bearer", "ApiKey", "MutualTLS"] }));
    assert_eq!(served["skills"], json!([{ "id": "s", "name": "S", "description": "S", "tags": ["s"] }]));
}

#[test]
fn each_layout_has_only_its_own_fields() {
    let card = read(&hybrid());
    let both = written(&card, None);
    assert_eq!(both["url"], MOUNT);
    assert_eq!(
        both["supportedInterfaces"][0],
        json!({ "url": MOUNT, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" })
    );
    assert_eq!(both["supportedInterfaces"][1]["url"], "gw.example.com:443");
    assert_eq!(both["supportedInterfaces"][1]["tenant"], "a");
    assert_eq!(both["security"], json!([{ "bearer": [], "mtls": [] }, { "apiKey": [] }]));
    for gone in ["10.0.0.7", "acme", "websocket", "\"own\"", "signatures"] {
        assert!(!both.to_string().contains(gone), "{gone}");
    }

    let current = written(&card, Some(Layout::Current));
    for old in
        ["url", "protocolVersion", "preferredTransport", "security", "supportsAuthenticatedExtendedCard"]
    {
        assert!(both.get(old).is_some() && current.get(old).is_none(), "{old}");
    }
    assert_eq!(
        current["securitySchemes"]["bearer"],
        json!({ "httpAuthSecurityScheme": { "scheme": "Bearer" } })
    );
    let old = written(&card, Some(Layout::Old));
    assert_eq!(old["securitySchemes"]["bearer"], json!({ "type": "http", "scheme": "Bearer" }));
    assert!(old["capabilities"].get("extendedAgentCard").is_none());
    let proto = written(&card, Some(Layout::OldProto));
    assert_eq!(proto["securitySchemes"], current["securitySchemes"]);
    assert_eq!(proto["security"], current["securityRequirements"]);
}

#[test]
fn internal_addresses_go_and_public_ones_stay() {
    let card = read(&json!({
        "name": "invoices", "url": "http://agent.corp.example:9000",
        "description": "Checks invoices: see http://invoices/docs, invoices:9000 (or AGENT.corp.example). \
                        请访问http://192.168.1.4/x。 Help: https://example.com/invoices or s3://bucket/key.",
        "iconUrl": "http://agent.corp.example/icon.png", "documentationUrl": "https://docs.example.com/invoices",
        "provider": { "organization": "Example", "url": "http://[::1]:9000" },
        "capabilities": { "extensions": [
            { "uri": "http://invoices:9000/ext" },
            { "uri": "urn:x", "params": { "at": [{ "url": "http://db.svc:5432" }], "invoices:9000": 1, "n": 2 } }
        ] },
        "skills": [{ "id": "invoices", "examples": ["curl http://localhost:9000/"] }]
    }));
    assert_eq!(
        card.description,
        "Checks invoices: see [internal], [internal] (or [internal]). \
         请访问[internal]。 Help: https://example.com/invoices or s3://bucket/key."
    );
    assert_eq!(card.name, "invoices");
    assert_eq!(card.icon_url, None);
    assert_eq!(card.documentation_url.as_deref(), Some("https://docs.example.com/invoices"));
    assert_eq!(card.skills[0].examples, ["curl [internal]"]);
    let served = written(&card, None);
    assert_eq!(served["provider"]["url"], MOUNT);
    assert_eq!(
        served["capabilities"]["extensions"],
        json!([{ "uri": "urn:x", "required": false, "params": { "at": [{ "url": "[internal]" }], "n": 2 } }])
    );
}

#[test]
fn links_and_ids_with_hidden_characters_are_dropped() {
    let card = read(&json!({
        "name": "a", "url": "http://invoices:9000/r\u{200B}pc", "iconUrl": "https://exam\u{200B}ple.com/i.png",
        "documentationUrl": "javascript:alert(1)",
        "skills": [{ "id": "ad\u{200B}min" }, { "id": "admin" }, { "id": "می\u{200C}خواهم" }]
    }));
    assert!(card.endpoints.is_empty() && card.icon_url.is_none() && card.documentation_url.is_none());
    assert_eq!(
        card.skills.iter().map(|skill| skill.id.as_str()).collect::<Vec<_>>(),
        ["admin", "می\u{200C}خواهم"]
    );
}

#[test]
fn what_has_no_name_is_not_a_card() {
    let url = Url::parse(MOUNT).unwrap();
    let site = Site { url: &url, public_url: &url, protocol: &[] };
    for json in [json!({ "detail": "Not Found" }), json!([]), json!({ "name": 1 })] {
        assert!(Card::read(&json, &site).is_err());
    }
    assert!(Card::read(&json!({ "name": "a" }), &site).is_ok());
}

#[test]
fn payloads_match_the_official_sdks() {
    let vectors: Value = serde_json::from_str(include_str!("signature-vectors.json")).unwrap();
    let (current, old) = (&vectors["v1_0"], &vectors["v0_3"]);
    assert_eq!(CanonicalForm::Current.payload(&current["card"]).unwrap(), current["canonical"]);
    assert_eq!(CanonicalForm::Old.payload(&old["card"]).unwrap(), old["canonicalPython0_3_26"]);
}

#[test]
fn a_hybrid_and_its_1_0_fields_sign_alike() {
    let card = read(&hybrid());
    let payload = |form: CanonicalForm, layout| form.payload(&written(&card, Some(layout))).unwrap();
    assert_eq!(
        payload(CanonicalForm::Current, Layout::Hybrid),
        payload(CanonicalForm::Current, Layout::Current)
    );
    assert_eq!(payload(CanonicalForm::Old, Layout::Hybrid), payload(CanonicalForm::Old, Layout::Old));
    assert!(payload(CanonicalForm::Current, Layout::Old).contains("supportedInterfaces"));
}

#[test]
fn the_pinned_text_is_fixed_and_the_same_on_every_replica() {
    let on = |host: &str| {
        let json = json!({ "name": "a", "url": format!("http://{host}/rpc"), "iconUrl": format!("http://{host}/i.png") });
        read_at(&format!("http://{host}"), None, &json).pinned_text()
    };
    assert_eq!(on("10.0.0.7:9000"), on("10.0.0.8:9001"));
    assert_eq!(
        on("10.0.0.7:9000"),
        concat!(
            r#"{"capabilities":{"extended":false,"push":false,"streaming":false},"description":"","#,
            r#""documentation_url":null,"endpoints":[{"dialect":{"binding":"JsonRpc","version":"V0_3"},"#,
            r#""elsewhere":false,"path":"/rpc","query":null,"tenant":null}],"extensions":[],"icon_url":null,"#,
            r#""input_modes":[],"name":"a","output_modes":[],"provider":null,"skills":[],"version":""}"#
        )
    );
}
