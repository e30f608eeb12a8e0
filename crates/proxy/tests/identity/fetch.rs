use std::sync::Arc;

use gate_proxy::net::fetch::{FetchError, Fetcher};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;

use crate::provider::Provider;

#[tokio::test]
async fn answers_are_bounded_and_redirects_are_not_followed() {
    let (server, fetcher) = (Provider::start(None).await, Fetcher::new(None).unwrap());
    let url = format!("{}/a", server.url).parse().unwrap();
    server.answer("/a", 200, "x".repeat(1 << 20));
    assert_eq!(fetcher.get(&url).await.unwrap().len(), 1 << 20);
    server.answer("/a", 200, "x".repeat((1 << 20) + 1));
    assert!(matches!(fetcher.get(&url).await, Err(FetchError::Failed(_))));
    server.answer("/a", 302, "");
    assert!(matches!(fetcher.get(&url).await, Err(FetchError::Status(_))));
    assert!(server.asked("/moved").is_empty());
}

#[tokio::test]
async fn https_trusts_only_the_named_authority() {
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key);
    let server = Provider::start(Some(Arc::new(tls.unwrap()).into())).await;
    server.answer("/", 200, "ok");
    let url = server.url.parse().unwrap();
    for (ca, trusted) in [(Some(own.cert.pem()), true), (Some(other.cert.pem()), false), (None, false)] {
        let fetcher = Fetcher::new(ca.as_ref().map(String::as_bytes)).unwrap();
        assert_eq!(fetcher.get(&url).await.is_ok(), trusted);
    }
}
