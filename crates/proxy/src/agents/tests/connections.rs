use rcgen::CertifiedKey;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;

use super::*;

async fn one_agent() -> (Mock, Gate, Arc<Upstream>) {
    let mock = Mock::start(&card(&[])).await;
    let gate = Gate::start(json!({ "a": { "url": mock.url() } })).await;
    let upstream = gate.upstream("a").clone();
    upstream.card().await.unwrap();
    (mock, gate, upstream)
}

async fn call(
    upstream: &Upstream,
    path: &str,
    body: impl Into<Bytes>,
    binding: Binding,
) -> Result<Bytes, Failure> {
    let (_, response) = upstream.send(Placement::Any, post(path, body), binding).await?;
    Ok(response.into_body().collect().await.unwrap().to_bytes())
}

#[tokio::test]
async fn replies_of_every_framing_free_their_connection() {
    let (mock, _gate, upstream) = one_agent().await;
    for binding in [JsonRpc, Grpc] {
        let before = mock.accepted();
        for (path, size) in
            [("/", 10), ("/", 0), ("/chunked", 10), ("/", 3 << 20), ("/chunked", 3 << 20), ("/", 1)]
        {
            let body = Bytes::from(vec![b'x'; size]);
            assert!(call(&upstream, path, body.clone(), binding).await.unwrap() == body, "{path} {size}");
        }
        assert_eq!(mock.accepted() - before, 1);
    }
}

#[tokio::test]
async fn idle_connections_are_closed() {
    let (mock, _gate, upstream) = one_agent().await;
    for binding in [JsonRpc, Grpc] {
        call(&upstream, "/", "a", binding).await.unwrap();
    }
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(3)).await;
    tokio::time::resume();
    eventually(|| mock.state.closed.load(SeqCst) == mock.accepted()).await;
    assert_eq!(call(&upstream, "/", "b", JsonRpc).await.unwrap(), "b");
}

#[tokio::test]
async fn a_connection_that_the_agent_has_closed_is_not_used() {
    for binding in [JsonRpc, Grpc] {
        let (mock, gate, upstream) = one_agent().await;
        call(&upstream, "/", "a", binding).await.unwrap();
        let restarted = Mock::start_at(mock.stop().await, &card(&[]), None).await;
        // The runtime hears of the close no later than of this exchange, as it would of a caller's request.
        gate.check().await;
        let before = restarted.accepted();
        assert_eq!(call(&upstream, "/", "b", binding).await.unwrap(), "b");
        assert_eq!(restarted.accepted() - before, 1);
    }
}

#[tokio::test]
async fn a_request_that_may_have_arrived_is_never_repeated() {
    for binding in [JsonRpc, Grpc] {
        let (mock, _gate, upstream) = one_agent().await;
        call(&upstream, "/", "a", binding).await.unwrap();
        assert!(call(&upstream, "/crash", "b", binding).await.unwrap_err().maybe_sent);
        assert_eq!(mock.state.hanging.load(SeqCst), 1);
        assert!(upstream.health().up);
    }
}

#[tokio::test]
async fn a_dropped_call_hangs_up() {
    let (mock, _gate, upstream) = one_agent().await;
    let waiting = tokio::spawn(async move { call(&upstream, "/hang", "", JsonRpc).await });
    eventually(|| mock.state.hanging.load(SeqCst) == 1).await;
    waiting.abort();
    eventually(|| mock.state.closed.load(SeqCst) == mock.accepted()).await;
}

#[tokio::test]
async fn an_unread_body_is_not_left_for_the_next_call() {
    let (mock, _gate, upstream) = one_agent().await;
    let before = mock.accepted();
    drop(upstream.send(Placement::Any, post("/", vec![b'x'; 1 << 20]), JsonRpc).await.unwrap());
    assert_eq!(call(&upstream, "/", "mine", JsonRpc).await.unwrap(), "mine");
    assert_eq!(mock.accepted() - before, 2);
}

#[tokio::test]
async fn grpc_opens_another_connection_past_the_agents_stream_limit() {
    let (mock, _gate, upstream) = one_agent().await;
    let (before, mut waiting) = (mock.accepted(), JoinSet::new());
    for open in 1..=4 {
        let upstream = upstream.clone();
        waiting.spawn(async move { call(&upstream, "/hang", "", Grpc).await });
        eventually(|| mock.state.hanging.load(SeqCst) == open).await;
    }
    assert_eq!(mock.accepted() - before, 2);

    let (_, response) = upstream.send(Placement::Any, post("/trailers", "a"), Grpc).await.unwrap();
    assert_eq!(response.into_body().collect().await.unwrap().trailers().unwrap()["grpc-status"], "0");
    assert_eq!(mock.accepted() - before, 3);
}

#[tokio::test]
async fn an_agents_headers_are_bounded() {
    let (_mock, _gate, upstream) = one_agent().await;
    for binding in [JsonRpc, Grpc] {
        let (_, plain) = upstream.send(Placement::Any, post("/headers", "0"), binding).await.unwrap();
        let room = Limits::default().header_count - plain.headers().len();
        assert!(call(&upstream, "/headers", room.to_string(), binding).await.is_ok());
        assert!(call(&upstream, "/headers", (room + 1).to_string(), binding).await.is_err());
    }
}

#[tokio::test]
async fn tls_needs_the_private_authority_and_the_client_certificate() {
    let make = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (CertifiedKey { cert, signing_key }, client) = (make(), make());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(client.cert.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
    let key = PrivateKeyDer::Pkcs8(signing_key.serialize_der().into());
    let config =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_client_cert_verifier(verifier);
    let mut config = config.with_single_cert(vec![cert.der().clone()], key).unwrap();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let mock = Mock::start_at(([127, 0, 0, 1], 0).into(), &card(&[]), Some(Arc::new(config).into())).await;

    let folder = Arc::new(tempfile::tempdir().unwrap());
    for (name, pem) in [
        ("ca.pem", cert.pem()),
        ("me.pem", client.cert.pem()),
        ("me.key", client.signing_key.serialize_pem()),
    ] {
        std::fs::write(folder.path().join(name), pem).unwrap();
    }
    let (url, credential) =
        (format!("https://{}", mock.address), json!({ "mtls": { "cert": "me.pem", "key": "me.key" } }));
    let agents = json!({
        "both": { "url": url, "ca": "ca.pem", "credential": credential },
        "other-authority": { "url": url, "ca": "me.pem", "credential": credential },
        "no-certificate": { "url": url, "ca": "ca.pem" },
    });
    let gate = Gate::load(agents, json!([]), folder, None).await;
    gate.upstream("both").card().await.unwrap();
    for binding in [JsonRpc, Grpc] {
        assert_eq!(call(gate.upstream("both"), "/", "a", binding).await.unwrap(), "a");
    }
    assert!(gate.upstream("other-authority").card().await.is_err());
    assert!(gate.upstream("no-certificate").card().await.is_err());
}
