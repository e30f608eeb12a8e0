//! Reads `state`.

use url::Url;

use super::keys::{root, sentinel, state};
use super::reader::{Reader, Report};
use super::secrets;
use super::yaml::Node;
use crate::{Redis, Sentinel, State};

const SENTINEL_PORT: u16 = 26379;

pub(super) fn read(reader: &Reader, root: &Node) -> State {
    let in_folder = |path: Option<_>| State::Dir(path.unwrap_or_else(|| reader.folder(root).join("state")));
    let Some(section) = root.get(root::STATE) else { return in_folder(None) };
    let shared = if section.get(state::REDIS).is_some() { state::REDIS } else { state::SENTINEL };
    match reader.choice(section, &[state::DIR, shared]) {
        Some((key, node)) if key == shared => {
            for key in
                [root::SIGNING_KEY, root::SECRET_KEY].into_iter().filter(|key| root.get(*key).is_none())
            {
                Report::error(node.at, format!("with `{shared}`, `{key}` is required"))
                    .help("every replica needs the same one")
                    .to(reader);
            }
            redis(reader, section).map_or_else(|| in_folder(None), State::Redis)
        }
        chosen => {
            for (key, _) in [state::PASSWORD, state::CA].into_iter().filter_map(|key| section.entry(key)) {
                reader.error(key, "this key goes with `redis`");
            }
            in_folder(chosen.and_then(|(_, node)| reader.path(node)))
        }
    }
}

fn redis(reader: &Reader, section: &Node) -> Option<Redis> {
    let sentinel = section.get(state::SENTINEL).map(|section| sentinel(reader, section));
    let url = match section.get(state::REDIS) {
        Some(node) => url(reader, node)?,
        // The Sentinels supply the host.
        None => Url::parse("redis://primary").ok()?,
    };
    if let (Some((key, _)), "redis") = (section.entry(state::CA), url.scheme()) {
        reader.error(key, "`ca` needs a `rediss://` URL");
    }
    let password = section.get(state::PASSWORD).map(|node| secrets::secret(reader, Some(node)));
    Some(Redis { url, password, ca: secrets::authority(reader, section), sentinel })
}

fn url(reader: &Reader, node: &Node) -> Option<Url> {
    let is_usable =
        |url: &Url| matches!(url.scheme(), "redis" | "rediss") && url.has_host() && url.password().is_none();
    let url = Url::parse(node.text()?).ok().filter(is_usable);
    if url.is_none() {
        reader.conceal(node);
        Report::error(node.at, "`redis` takes a URL such as `redis://host:6379` or `rediss://user@host:6380/0`, with no password")
            .help("a password goes beside it, as `password: { env: NAME }`")
            .to(reader);
    }
    url
}

fn sentinel(reader: &Reader, section: &Node) -> Sentinel {
    let address = |node: &Node| {
        let text = node.text()?;
        let url = Url::parse(&format!("redis://{}", text.strip_prefix("redis://").unwrap_or(text)));
        let Some(url) =
            url.ok().filter(|url| url.has_host() && !text.contains(['@', ',']) && url.path().is_empty())
        else {
            reader.conceal(node);
            reader.error(node, "a Sentinel's address is a host and a port, such as `sentinel-0:26379`");
            return None;
        };
        Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port().unwrap_or(SENTINEL_PORT)))
    };
    Sentinel {
        service: section.string(sentinel::SERVICE).unwrap_or_default(),
        addresses: section.list(sentinel::ADDRESSES).iter().filter_map(address).collect(),
        password: section.get(sentinel::PASSWORD).map(|node| secrets::secret(reader, Some(node))),
    }
}
