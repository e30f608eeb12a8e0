//! Reads the keys that only the main file has.

use std::net::{IpAddr, SocketAddr};

use gate_identity::{ClientTrust, KeyError, Secret, SecretKeys, SigningKeys};
use rustls_pki_types::CertificateRevocationListDer;
use url::Url;

use super::Mode;
use super::keys::{admin, cors, listen, otlp, root, secret, state, tls};
use super::reader::{Reader, Report};
use super::scalars::{is_loopback, network};
use super::secrets;
use super::secrets::is_plainly_a_name;
use super::yaml::Node;
use crate::{Admin, Cors, Limits, Listen, Otlp, ServerTls, Tls};

/// Stands in for an address that is at fault, so that the rest can be checked.
const NO_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 0);

pub(super) fn listen(reader: &Reader, section: &Node) -> Listen {
    let address = address(reader, section);
    let tls = match section.get(listen::TLS) {
        None => Tls::Off,
        Some(node) if node.text().is_some() => Tls::External,
        Some(node) => Tls::Own(server_tls(reader, node)),
    };
    if let (Tls::Off, false, Some(node)) =
        (&tls, address.ip().to_canonical().is_loopback(), section.get(listen::ADDRESS))
    {
        Report::error(node.at, "without `tls`, the address must be loopback")
            .help("add `tls: { cert: ..., key: ... }`, or `tls: external` if a mesh or balancer ends TLS")
            .to(reader);
    }
    let (public_url, base_path) = public_url(reader, section, address, &tls);
    let relay_url = section.get(listen::RELAY_URL).and_then(|node| reader.base_url(node));
    let proxies = section.list(listen::TRUSTED_PROXIES).iter();
    check_proxy_settings(reader, section, &tls);
    Listen {
        address,
        proxy_protocol: reader.flag(section, listen::PROXY_PROTOCOL),
        xfcc: section.get(listen::CLIENT_CERT_HEADER).is_some(),
        relay_url: relay_url
            .map_or_else(|| public_url.clone(), |url| url.as_str().trim_end_matches('/').to_owned()),
        public_url,
        base_path,
        tls,
        cors: section.get(listen::CORS).map(|node| cors(reader, node)),
        trusted_proxies: proxies
            .filter_map(|node| reader.scalar(node, "an address or a network such as `10.0.0.0/8`", network))
            .collect(),
    }
}

fn check_proxy_settings(reader: &Reader, section: &Node, tls: &Tls) {
    let preface =
        section.entry(listen::PROXY_PROTOCOL).filter(|_| reader.flag(section, listen::PROXY_PROTOCOL));
    let header = section.entry(listen::CLIENT_CERT_HEADER);
    let proxies = section.list(listen::TRUSTED_PROXIES);
    let everyone =
        proxies.iter().find(|node| node.text().and_then(network).is_some_and(|it| it.prefix_len() == 0));
    for (key, _) in preface.into_iter().chain(header) {
        if proxies.is_empty() {
            reader.error(key, "this key needs `trusted_proxies`, since nobody else is believed");
        } else if let Some(node) = everyone {
            Report::warning(node.at, "with every address trusted, any client can say who it is").to(reader);
        }
    }
    if let Some((key, _)) = header.filter(|_| *tls != Tls::External) {
        reader.error(key, "`client_cert_header` needs `tls: external`");
    }
}

fn address(reader: &Reader, section: &Node) -> SocketAddr {
    let parse = |text: &str| text.replacen("localhost:", "127.0.0.1:", 1).parse().ok();
    let expected = "an IP address and port, such as `127.0.0.1:8080` or `0.0.0.0:8443`";
    section.get(listen::ADDRESS).and_then(|node| reader.scalar(node, expected, parse)).unwrap_or(NO_ADDRESS)
}

fn server_tls(reader: &Reader, section: &Node) -> ServerTls {
    if let (Some((key, _)), None) = (section.entry(tls::CRL), section.get(tls::CLIENT_CA)) {
        reader.error(key, "`crl` needs `client_ca`");
    }
    let (cert, key) = secrets::certified_key(reader, section);
    let crl = |node| secrets::pem::<CertificateRevocationListDer>(reader, node, "a revocation list");
    ServerTls {
        cert,
        key,
        client_ca: section
            .list(tls::CLIENT_CA)
            .iter()
            .map(|node| secrets::certificates(reader, node))
            .collect(),
        crl: section.list(tls::CRL).iter().map(crl).collect(),
    }
}

/// Files that cannot be used trust nobody here, and the listener refuses them.
pub(super) fn client_trust(tls: &Tls) -> Option<ClientTrust> {
    let Tls::Own(server) = tls else { return None };
    ClientTrust::new(&server.client_ca, &server.crl).ok()
}

/// The public URL and its path, each with no final slash.
fn public_url(reader: &Reader, section: &Node, address: SocketAddr, tls: &Tls) -> (String, String) {
    let own_tls = matches!(tls, Tls::Own(_));
    let Some(node) = section.get(listen::PUBLIC_URL) else {
        if address.ip().is_unspecified() || matches!(tls, Tls::External) {
            Report::error(section.at, "`public_url` is missing")
                .help("cards need the URL that callers use")
                .to(reader);
        }
        return (format!("{}://{address}", if own_tls { "https" } else { "http" }), String::new());
    };
    let Some(url) = reader.base_url(node) else { return Default::default() };
    if url.scheme() == "http" && own_tls {
        reader.error(node, "the gateway serves TLS, so `public_url` must begin with `https://`");
    } else if url.scheme() == "http" && matches!(tls, Tls::Off) && !is_loopback(&url) {
        Report::warning(node.at, "callers will send their credentials to this URL unencrypted").to(reader);
    }
    (url.as_str().trim_end_matches('/').to_owned(), url.path().trim_end_matches('/').to_owned())
}

fn cors(reader: &Reader, section: &Node) -> Cors {
    let origin = |text: &str| {
        let url = Url::parse(text)
            .ok()
            .filter(|url| url.path() == "/" && url.query().is_none() && !text.contains('*'))?;
        Some(url.origin()).filter(url::Origin::is_tuple).map(|origin| origin.ascii_serialization())
    };
    let expected = "one exact origin, such as `https://app.example.com`";
    Cors {
        origins: section
            .list(cors::ORIGINS)
            .iter()
            .filter_map(|node| reader.scalar(node, expected, origin))
            .collect(),
    }
}

pub(super) fn admin(reader: &Reader, section: &Node, listen: &Listen) -> Admin {
    let address = address(reader, section);
    let same_host = address.ip() == listen.address.ip()
        || address.ip().is_unspecified()
        || listen.address.ip().is_unspecified();
    if same_host && address.port() != 0 && address.port() == listen.address.port() {
        reader.error(section, "the admin port must differ from the main port");
    }
    Admin { address, token: section.get(admin::TOKEN).map(|node| secrets::typed_secret(reader, node)) }
}

pub(super) fn otlp(reader: &Reader, section: &Node) -> Option<Otlp> {
    let headers = section.get(otlp::HEADERS).map_or(&[][..], Node::entries).iter();
    let headers = headers.filter_map(|(name, value)| {
        Some((reader.header_name(name)?, secrets::header_secret(reader, Some(value))))
    });
    let share = |text: &str| text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    Some(Otlp {
        headers: headers.collect(),
        ca: secrets::authority(reader, section),
        sample: section
            .get(otlp::SAMPLE)
            .and_then(|node| reader.scalar(node, "a number from 0 to 1", share))
            .unwrap_or(1.0),
        service_name: section.string(otlp::SERVICE_NAME).unwrap_or_else(|| "a2a-gate".to_owned()),
        endpoint: without_signal_path(reader.base_url(section.get(otlp::ENDPOINT)?)?),
    })
}

/// Vendors give the URL both with and without the path for traces.
fn without_signal_path(mut url: Url) -> Url {
    if let Some(base) = url.path().trim_end_matches('/').strip_suffix("/v1/traces").map(str::to_owned) {
        url.set_path(&base);
    }
    url
}

pub(super) fn limits(reader: &Reader, section: Option<&Node>) -> Limits {
    let limits = Limits::from_settings(|key| reader.quantity(key.shape, section?.get(key)?));
    // HTTP/2 windows are 31 bits (RFC 9113, section 6.9.1), and hyper needs 8 KiB to buffer a request's head.
    let windows = 1..=(1 << 31) - 1;
    let ranges = [
        (Limits::KEY.http2_stream_window, limits.http2_stream_window, windows.clone()),
        (Limits::KEY.http2_connection_window, limits.http2_connection_window, windows),
        (Limits::KEY.connection_buffer, limits.connection_buffer, 8 << 10..=1 << 30),
        (Limits::KEY.header_size, limits.header_size, 1 << 10..=16 << 20),
        (Limits::KEY.header_count, limits.header_count, 1..=10_000),
        (Limits::KEY.message_size, limits.message_size, 1..=1 << 30),
        (Limits::KEY.json_depth, limits.json_depth, 1..=200),
    ];
    for (key, value, range) in ranges {
        if let Some(node) = section.and_then(|section| section.get(key)).filter(|_| !range.contains(&value)) {
            reader.error(node, format!("`{key}` must be from {} to {}", range.start(), range.end()));
        }
    }
    limits
}

pub(super) fn signing_keys(reader: &Reader, root: &Node) -> Vec<Secret> {
    let read = |node: &Node| {
        if node.text().is_some() {
            secrets::private_key(reader, node)
        } else {
            secrets::secret(reader, Some(node))
        }
    };
    let usable = |key: &[Secret]| SigningKeys::from_pems(key).map(drop);
    root.list(root::SIGNING_KEY).iter().map(|node| checked(reader, node, read(node), usable)).collect()
}

pub(super) fn secret_keys(reader: &Reader, root: &Node) -> Vec<Secret> {
    let usable = |key: &[Secret]| SecretKeys::new(key).map(drop);
    root.list(root::SECRET_KEY)
        .iter()
        .map(|node| checked(reader, node, secrets::secret(reader, Some(node)), usable))
        .collect()
}

fn checked(
    reader: &Reader,
    node: &Node,
    key: Secret,
    usable: fn(&[Secret]) -> Result<(), KeyError>,
) -> Secret {
    if reader.mode == Mode::Serve && !key.expose().is_empty() {
        reader.ok(node, "cannot use this key", usable(std::slice::from_ref(&key)));
    }
    key
}

/// Where each key for seals comes from, so that two policies can be compared without reading any.
pub(super) fn seal_sources(reader: &Reader, root: &Node) -> Vec<String> {
    let source = |node| {
        let (kind, source) = reader.choice(node, secret::ALL)?;
        let name = source.text()?;
        // The key itself may have been pasted here.
        Some(match is_plainly_a_name(kind, name) {
            true => format!("{kind} {name}"),
            false => format!(
                "the {kind} whose name has BLAKE3 {:.12}",
                blake3::hash(name.as_bytes()).to_hex().as_str()
            ),
        })
    };
    let named: Vec<_> = root.list(root::SECRET_KEY).iter().filter_map(source).collect();
    if !named.is_empty() {
        return named;
    }
    let folder = root.get(root::STATE).and_then(|state| state.string(state::DIR));
    vec![format!("the key made in {}", folder.as_deref().unwrap_or("state"))]
}
