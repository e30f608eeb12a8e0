//! Lists of the places that webhooks and linked files may point to.

use std::fmt;

use url::{Host, Url};

/// The hosts on which linked files may be.
#[derive(Clone, Debug, Default)]
pub struct HostPatterns(pub Vec<Origin>);

impl HostPatterns {
    /// Whether a file may be linked at `url`.
    pub fn allows(&self, url: &Url) -> bool {
        self.0.iter().any(|origin| origin.covers(url))
    }
}

/// A scheme, a host or all the hosts below one, and a port.
#[derive(Clone, Debug)]
pub struct Origin {
    base: Url,
    subdomains: bool,
    any_port: bool,
    private: bool,
}

impl Origin {
    /// Reads `SCHEME://HOST[:PORT]`, where the host may begin with `*.` and the port may be `*`. A
    /// literal address is its own permission to be private.
    pub fn parse(text: &str, private: bool) -> Result<Self, String> {
        let (scheme, rest) = text.split_once("://").ok_or("it has no scheme, such as `https://`")?;
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (subdomains, rest) = rest.strip_prefix("*.").map_or((false, rest), |rest| (true, rest));
        let (any_port, rest) = rest.strip_suffix(":*").map_or((false, rest), |rest| (true, rest));
        if rest.contains(['/', '\\', '?', '#', '@']) {
            return Err("an origin has only a scheme, a host and a port".into());
        }
        if rest.contains('*') {
            return Err("`*` may only be the first label of the host, or the port".into());
        }
        let base = Url::parse(&format!("{scheme}://{rest}")).map_err(|error| error.to_string())?;
        let literal = matches!(base.host().ok_or("it has no host")?, Host::Ipv4(_) | Host::Ipv6(_));
        if literal && subdomains {
            return Err("an address has no subdomains".into());
        }
        Ok(Self { base, subdomains, any_port, private: private || literal })
    }

    /// The scheme, in lower case.
    pub fn scheme(&self) -> &str {
        self.base.scheme()
    }

    /// Whether it may resolve to an address that is not public.
    pub fn is_private(&self) -> bool {
        self.private
    }

    /// Whether `url` lies on it.
    pub fn covers(&self, url: &Url) -> bool {
        let (Some(listed), Some(host)) = (self.base.host_str(), url.host_str()) else { return false };
        let host_matches = if self.subdomains {
            host.strip_suffix(listed).is_some_and(|labels| labels.len() > 1 && labels.ends_with('.'))
        } else {
            host == listed
        };
        // Parsers disagree about where user information ends, and so about the host that follows it.
        host_matches
            && url.scheme() == self.base.scheme()
            && (self.any_port || url.port_or_known_default() == self.base.port_or_known_default())
            && url.username().is_empty()
            && url.password().is_none()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wildcard = if self.subdomains { "*." } else { "" };
        write!(f, "{}://{wildcard}{}", self.scheme(), self.base.host_str().unwrap_or_default())?;
        match self.base.port() {
            _ if self.any_port => f.write_str(":*"),
            Some(port) => write!(f, ":{port}"),
            None => Ok(()),
        }
    }
}
