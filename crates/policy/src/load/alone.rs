//! Lifts one agent out of a policy, so that it can be tried with nothing else of that policy.

use super::include;
use super::keys::root;
use super::parse::parse_required;
use super::reader::Reader;
use super::yaml::Node;
use std::path::Path;

/// `setting` with `agent` as the policy at `path` has it, and with that policy's limits, proxy and signing key.
/// Each value remembers its file, so relative paths and messages stay right.
pub(super) fn graft(reader: &Reader, path: &Path, agent: &str, setting: &Node) -> Option<Node> {
    let text = reader.ok(setting, "cannot read the policy", reader.read_text(path))?;
    let main = parse_required(reader, path, &text)?;
    let (included, _) = include::read(reader, &main, path);
    let agents = included.iter().chain([&main]).find_map(|file| {
        let (key, agents) = file.entry(root::AGENTS)?;
        let entry = agents.entries().iter().find(|(name, _)| name.text() == Some(agent))?;
        Some((key.clone(), agents.with_entries([entry.clone()])))
    });
    let kept = [root::LIMITS, root::EGRESS, root::SIGNING_KEY].into_iter().filter_map(|key| main.entry(key));
    Some(setting.with_entries(setting.entries().iter().chain(kept).cloned().chain(agents)))
}
