//! Reads `egress`.

use std::sync::Arc;

use url::Host;

use super::keys::egress;
use super::reader::{Reader, Report};
use super::scalars::network;
use super::secrets;
use super::yaml::Node;
use crate::Egress;

pub(super) fn read(reader: &Reader, section: &Node) -> Option<Arc<Egress>> {
    let (mut direct_domains, mut direct_networks) = (Vec::new(), Vec::new());
    for node in section.list(egress::NO_PROXY) {
        match node.text().and_then(network) {
            Some(network) => direct_networks.push(network),
            None => direct_domains.extend(reader.scalar(node, "one domain, address or network", domain)),
        }
    }
    let login = match (section.string(egress::USER), section.get(egress::PASSWORD)) {
        (Some(user), password @ Some(_)) => Some((user, secrets::secret(reader, password))),
        (None, None) => None,
        _ => {
            reader.error(section, "`user` and `password` go together");
            None
        }
    };
    let node = section.get(egress::PROXY)?;
    let proxy = reader.base_url(node)?;
    if proxy.scheme() != "http" || proxy.path() != "/" {
        Report::error(node.at, "`proxy` takes a URL such as `http://proxy:3128`")
            .help("HTTPS passes through it in a tunnel, and stays encrypted")
            .to(reader);
    }
    Some(Arc::new(Egress { proxy, login, direct_domains, direct_networks }))
}

/// `.example.com` and `*.example.com` are how other programs' lists spell `example.com`.
fn domain(text: &str) -> Option<String> {
    match Host::parse(text.strip_prefix("*.").unwrap_or(text).trim_matches('.')) {
        Ok(Host::Domain(name)) if !name.contains(['*', ',']) => Some(name),
        _ => None,
    }
}
