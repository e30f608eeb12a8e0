//! Refuses links that would have an agent read its own disk, or call a service that only it can reach.
//!
//! Only the text of a link is read. Where a name resolves to is for the agent's network to limit.

use std::net::IpAddr;

use url::{Host, Url};

use super::Contracts;

/// Schemes that open a local file or socket, alone or as part of one such as `git+file`.
const LOCAL_SCHEMES: [&str; 4] = ["file", "local", "netdoc", "unix"];

/// Schemes whose content is another URL.
const WRAPPERS: [&str; 5] = ["jar:", "url:", "blob:", "view-source:", "filesystem:"];

/// Names that hosts files give to loopback, besides `localhost` and those below it.
const LOOPBACK_NAMES: [&str; 6] = [
    "localhost.localdomain",
    "localhost4",
    "localhost6",
    "localhost6.localdomain6",
    "ip6-localhost",
    "ip6-loopback",
];

/// Names that clouds give to their link-local metadata service.
const METADATA_NAMES: [&str; 4] = ["metadata", "metadata.google.internal", "metadata.goog", "instance-data"];

/// Where a link leads, from the agent's side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Destination {
    Disk,
    Loopback,
    LinkLocal,
    /// Parsers would disagree on its host.
    Unclear,
    Elsewhere,
}

/// Checks the link of a request's file part.
pub(super) fn check(link: &str, contracts: &Contracts) -> Result<(), String> {
    if contracts.local_links {
        return Ok(());
    }
    let problem = match destination(link) {
        Destination::Elsewhere => return Ok(()),
        Destination::Loopback if contracts.on_loopback => return Ok(()),
        Destination::Disk => "leads to a file on the agent's host",
        Destination::Loopback => "leads to the agent's own host",
        Destination::LinkLocal => "leads to a link-local host",
        Destination::Unclear => "is not a plain URL",
    };
    Err(format!("a file's link {problem}, and the agent has no `local_links`"))
}

fn destination(link: &str) -> Destination {
    let mut link = link.trim();
    while let Some(inner) = WRAPPERS.iter().find_map(|wrapper| after_scheme(link, wrapper)) {
        link = inner.trim_start();
    }
    if after_scheme(link, "data:").is_some() {
        return Destination::Elsewhere;
    }
    let url = match Url::parse(link) {
        Ok(url) => url,
        // A library that opens either paths or URLs takes this for a path.
        Err(url::ParseError::RelativeUrlWithoutBase) => return Destination::Disk,
        Err(_) => return Destination::Unclear,
    };
    let is_drive = url.scheme().len() == 1;
    if is_drive || url.scheme().split('+').any(|scheme| LOCAL_SCHEMES.contains(&scheme)) {
        return Destination::Disk;
    }
    let authority = link.split_once("//").and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    let authority = authority.unwrap_or_default();
    if authority.contains(['\\', ' ']) || authority.matches('@').count() > 1 {
        return Destination::Unclear;
    }
    // The host of a scheme that the URL standard does not know is left as it was written.
    match url.host_str().and_then(|host| Host::parse(host).ok()) {
        Some(Host::Domain(name)) => of_name(name.trim_end_matches('.')),
        Some(Host::Ipv6(address)) => of_address(address.into()),
        Some(Host::Ipv4(address)) => match of_address(address.into()) {
            // Some read `0127.0.0.1` as octal, and some as decimal.
            Destination::Elsewhere if url.is_special() && !authority.contains(&address.to_string()) => {
                Destination::Unclear
            }
            destination => destination,
        },
        None => Destination::Elsewhere,
    }
}

fn after_scheme<'a>(link: &'a str, scheme: &str) -> Option<&'a str> {
    link.split_at_checked(scheme.len()).filter(|(start, _)| start.eq_ignore_ascii_case(scheme)).map(|it| it.1)
}

fn of_name(name: &str) -> Destination {
    if name.rsplit('.').next() == Some("localhost") || LOOPBACK_NAMES.contains(&name) {
        Destination::Loopback
    } else if METADATA_NAMES.contains(&name) {
        Destination::LinkLocal
    } else {
        Destination::Elsewhere
    }
}

fn of_address(address: IpAddr) -> Destination {
    match crate::address::carried(address) {
        // Connecting to the unspecified address reaches loopback.
        address if address.is_loopback() || address.is_unspecified() => Destination::Loopback,
        IpAddr::V4(address) if address.is_link_local() => Destination::LinkLocal,
        IpAddr::V6(address) if address.is_unicast_link_local() => Destination::LinkLocal,
        IpAddr::V4(_) | IpAddr::V6(_) => Destination::Elsewhere,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_all(expected: Destination, links: &str) {
        links.split_whitespace().for_each(|link| assert_eq!(destination(link), expected, "{link}"));
    }

    #[test]
    fn a_path_in_any_spelling_leads_to_the_disk() {
        assert_all(
            Destination::Disk,
            r"file:///a FILE:/a file:a file://host/a /srv/a ../a ~/a a.pdf //host/a C:\a c:/a \\host\a
              jar:file:/a.zip!/b View-Source:URL:file:///a git+file:///a http+unix://%2Frun%2Fa/b local:///a",
        );
        assert_eq!(destination("  file:///a"), Destination::Disk);
    }

    #[test]
    fn loopback_is_known_in_any_spelling() {
        assert_all(
            Destination::Loopback,
            "http://127.0.0.1:8/a HTTP://LOCALHOST./ https://a.localhost/ http://127.1 http://0x7f.1 http://0177.0.0.1
             http://2130706433 http://0 http://0.0.0.0 http://[::] http://[::1] http://[::ffff:127.0.0.1] http:127.0.0.1
             http://%31%32%37.0.0.1 http://１２７。０。０。１ http://example.com@127.0.0.1 gopher://127.1 redis://LocalHost
             http://ip6-localhost jar:http://127.0.0.1/a.zip!/b",
        );
    }

    #[test]
    fn link_local_hosts_are_known_in_any_spelling() {
        assert_all(
            Destination::LinkLocal,
            "http://169.254.0.1 http://0xa9fe0001 http://[fe80::1] http://[::ffff:a9fe:1] http://[64:ff9b::a9fe:1]
             http://Metadata.Google.Internal./",
        );
    }

    #[test]
    fn a_host_that_parsers_read_differently_is_unclear() {
        assert_all(
            Destination::Unclear,
            r"http://example.com\@127.0.0.1 http://a@127.0.0.1@example.com http://0127.0.0.1 http://[fe80::1%25eth0]",
        );
    }

    #[test]
    fn public_and_private_hosts_and_other_stores_are_elsewhere() {
        assert_all(
            Destination::Elsewhere,
            "https://example.com/a?b=file:///c http://10.0.0.1 http://192.168.1.1:8/a http://[fd00::1] http://files/a
             https://localhost.example.com https://me:secret@example.com gs://bucket.1/a s3://123/a urn:uuid:1 data:,a",
        );
    }

    #[test]
    fn only_loopback_passes_for_an_agent_on_loopback_and_all_with_local_links() {
        let passing = |local_links, on_loopback| {
            let contracts = Contracts { local_links, on_loopback, ..Contracts::default() };
            ["file:///a", "http://127.0.0.1", "http://169.254.0.1"]
                .map(|link| check(link, &contracts).is_ok())
        };
        assert_eq!(passing(false, false), [false, false, false]);
        assert_eq!(passing(false, true), [false, true, false]);
        assert_eq!(passing(true, false), [true, true, true]);
    }
}
