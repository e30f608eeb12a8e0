//! Finds the agent that a request is addressed to, in time that does not grow with their number.

use std::sync::Arc;

use foldhash::HashMap;

use crate::Agent;

/// Paths that the gateway answers itself, with everything below them.
pub(crate) const OWN_PATHS: [&str; 4] =
    ["/agents", "/relay", "/.well-known/jwks.json", "/.well-known/oauth-protected-resource"];

type AgentsByPath = HashMap<String, Arc<Agent>>;

#[derive(Debug, Default)]
pub(crate) struct Mounts {
    by_host: HashMap<String, AgentsByPath>,
    any_host: AgentsByPath,
    longest: usize,
}

impl Mounts {
    pub(crate) fn new(agents: &[Arc<Agent>]) -> Self {
        let mut mounts = Self::default();
        for agent in agents {
            let table = match &agent.host {
                Some(host) => mounts.by_host.entry(host.clone()).or_default(),
                None => &mut mounts.any_host,
            };
            table.insert(agent.path.clone(), Arc::clone(agent));
            mounts.longest = mounts.longest.max(agent.path.len());
        }
        mounts
    }

    /// The longest mount wins, and among equals the one for this host.
    pub(crate) fn find<'p>(&self, host: Option<&str>, path: &'p str) -> Option<(&Arc<Agent>, &'p str)> {
        let hosted = host.filter(|_| !self.by_host.is_empty()).and_then(|host| {
            let name =
                host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |split| split.0);
            self.by_host.get(&name.to_ascii_lowercase())
        });
        let bytes = path.as_bytes();
        let mut ends = (0..=path.len().min(self.longest))
            .rev()
            .filter(|end| matches!(bytes.get(*end), None | Some(b'/')));
        ends.find_map(|end| {
            let (mount, rest) = path.split_at_checked(end)?;
            let agent = hosted.and_then(|table| table.get(mount)).or_else(|| self.any_host.get(mount))?;
            let ours = mount.is_empty() && OWN_PATHS.iter().any(|own| is_within(path, own));
            (!ours).then_some((agent, rest))
        })
    }
}

/// Whether `path` is `parent` or lies below it.
pub(crate) fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
