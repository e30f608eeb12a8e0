//! How the gateway connects to one agent.

use std::net::SocketAddr;
use std::sync::Arc;

use gate_policy::{Agent, ClientCertificate, Limits};
use rustls::ClientConfig;
use url::Url;

use super::target::Target;

/// The settings that an open connection depends on.
pub(crate) struct ClientTls {
    ca: Option<Vec<u8>>,
    certificate: Option<ClientCertificate>,
    limits: Arc<Limits>,
    /// The TLS settings, which differ in ALPN. An agent with no HTTPS URL has none.
    http1: Option<Arc<ClientConfig>>,
    http2: Option<Arc<ClientConfig>>,
}

impl ClientTls {
    pub(crate) fn new(agent: &Agent, limits: &Arc<Limits>) -> Result<Self, String> {
        let (ca, certificate) = (agent.ca.clone(), agent.client_certificate.clone());
        let tls =
            uses_tls(agent).then(|| crate::net::fetch::client_config(ca.as_deref(), certificate.as_ref()));
        let tls = tls.transpose().map_err(|error| error.to_string())?;
        let offering = |protocol: &[u8]| {
            let mut tls: ClientConfig = tls.clone()?;
            tls.alpn_protocols = vec![protocol.to_vec()];
            Some(Arc::new(tls))
        };
        Ok(Self {
            http1: offering(b"http/1.1"),
            http2: offering(b"h2"),
            ca,
            certificate,
            limits: limits.clone(),
        })
    }

    /// Whether connections made with these settings may outlive a reload to `agent` and `limits`.
    pub(crate) fn suits(&self, agent: &Agent, limits: &Limits) -> bool {
        self.ca == agent.ca
            && self.certificate == agent.client_certificate
            && *self.limits == *limits
            && self.http1.is_some() == uses_tls(agent)
    }

    pub(crate) fn target(&self, url: &Url, address: Option<SocketAddr>) -> Option<Target> {
        Target::new(url, address, false, self.http1.as_ref(), &self.limits)
    }

    pub(crate) fn grpc_target(&self, url: &Url, address: Option<SocketAddr>) -> Option<Target> {
        Target::new(url, address, true, self.http2.as_ref(), &self.limits)
    }
}

fn uses_tls(agent: &Agent) -> bool {
    agent.urls.iter().chain(&agent.grpc_urls).chain(&agent.card_url).any(|url| url.scheme() == "https")
}
