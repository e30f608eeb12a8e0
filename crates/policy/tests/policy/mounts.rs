//! Where agents are mounted.

use super::*;

fn mounted(agents: &[(&str, &str)]) -> Result<Policy, Diagnostics> {
    let agents: Vec<_> =
        agents.iter().map(|(name, keys)| format!("{name}: {{ url: 'http://x:1', {keys} }}")).collect();
    try_load(&format!("{ANYONE}agents: {{ {} }}", agents.join(", ")))
}

#[test]
fn a_request_finds_the_longest_mount() {
    let policy = mounted(&[
        ("plain", ""),
        ("deep", "path: /team/deep/"),
        ("root", "path: /"),
        ("hosted", "host: Own.Example"),
    ])
    .unwrap();
    let route = |host, path| policy.route(host, path).map(|(agent, rest)| (&*agent.name, rest));
    assert_eq!(route(None, "/agents/plain"), Some(("plain", "")));
    assert_eq!(route(None, "/agents/plain/tasks/1"), Some(("plain", "/tasks/1")));
    assert_eq!(route(None, "/team/deep/"), Some(("deep", "/")));
    assert_eq!(route(None, "/team/deeper"), Some(("root", "/team/deeper")));
    assert_eq!(route(Some("OWN.example:8443"), "/"), Some(("hosted", "/")));
    assert_eq!(route(Some("other.example"), "/"), Some(("root", "/")));
    for ours in ["/agents", "/agents/plainer", "/agents/deep", "/relay/x", "/.well-known/jwks.json"] {
        assert_eq!(route(None, ours), None, "{ours}");
    }
    let urls: Vec<_> = policy.agents.iter().map(|agent| &agent.public_url).collect();
    assert_eq!(
        urls,
        [
            "https://127.0.0.1:8443/team/deep",
            "https://own.example:8443",
            "https://127.0.0.1:8443/agents/plain",
            "https://127.0.0.1:8443"
        ]
    );
}

#[test]
fn mounts_may_not_collide() {
    for other in ["path: /agents/a", "path: /agents/a/b", "path: /agents/a, host: 127.0.0.1"] {
        assert_refused(mounted(&[("a", ""), ("b", other)]), "collide");
    }
    assert_refused(mounted(&[("a", "path: /"), ("b", "path: /tasks")]), "collide");
    assert!(mounted(&[("a", "host: a.example"), ("b", "host: b.example"), ("c", "path: /agents/d")]).is_ok());
    for own in ["/agents", "/relay/x", "/.well-known/jwks.json", "/.well-known"] {
        assert_refused(mounted(&[("a", &format!("path: {own}"))]), "the gateway's own paths");
    }
    for path in ["a", "/a//b", "/a/../b", "/a%2Fb"] {
        assert_refused(mounted(&[("a", &format!("path: {path}"))]), "is not a path");
    }
    assert_refused(mounted(&[("發票", "")]), "give the agent a `path`");
    assert!(mounted(&[("發票", "path: /invoices")]).is_ok());
}

#[test]
fn the_path_of_the_public_url_is_advertised_and_optional_in_requests() {
    let text = format!(
        "{}{ANYONE}agents: {{ x: {{ url: 'http://x:1' }} }}",
        HEAD.replace("tls:", "public_url: 'https://g.example/gate/', tls:")
    );
    let policy = load_text(&text, Path::new(""), Mode::Check).unwrap();
    assert_eq!(policy.agents[0].public_url, "https://g.example/gate/agents/x");
    assert_eq!(
        ["/gate/agents/x", "/agents/x", "/gateway"].map(|path| policy.listen.local_path(path)),
        ["/agents/x", "/agents/x", "/gateway"]
    );
}
