//! Reads an agent's contracts.

use std::path::PathBuf;

use foldhash::HashMap;
use gate_content::contract::{
    ArtifactContracts, ArtifactEntry, Contract, Glob, MediaTypes, PartFilter, Schema, is_token,
};
use gate_content::{HostPatterns, Origin};

use super::keys::{agent, artifact, contract, part_filter};
use super::reader::{Reader, Report};
use super::schemas;
use super::yaml::Node;

/// Compiles each schema file once, however many contracts name it.
pub(super) struct ContractLoader<'r> {
    reader: &'r Reader,
    schemas: HashMap<PathBuf, Option<Schema>>,
}

impl<'r> ContractLoader<'r> {
    pub(super) fn new(reader: &'r Reader) -> Self {
        Self { reader, schemas: HashMap::default() }
    }

    pub(super) fn contract(&mut self, section: &Node) -> Contract {
        let reader = self.reader;
        if section.text().is_none()
            && section.get(contract::SCHEMA).is_none()
            && section.get(contract::MEDIA_TYPES).is_none()
        {
            Report::warning(section.at, "with no `schema` or `media_types`, no part passes this contract")
                .help("`media_types: [\"*/*\"]` admits every type")
                .to(reader);
        }
        let schema = section.get(contract::SCHEMA).and_then(|node| {
            self.schemas
                .entry(reader.path(node)?)
                .or_insert_with_key(|path| schemas::compile(reader, node, path))
                .clone()
        });
        let media_type = |node| {
            reader.scalar(
                node,
                "a media type such as `text/plain` or `image/*`, with no parameters",
                media_type,
            )
        };
        Contract {
            schema,
            media_types: MediaTypes(
                section.list(contract::MEDIA_TYPES).iter().filter_map(media_type).collect(),
            ),
            max_size: section.get(contract::MAX_SIZE).and_then(|node| reader.size(node)),
            file_hosts: HostPatterns(
                section
                    .list(contract::FILE_HOSTS)
                    .iter()
                    .filter_map(|node| file_host(reader, node))
                    .collect(),
            ),
            keep: section.list(contract::KEEP).iter().filter_map(Node::text).map(Glob::new).collect(),
            observe: section.says(contract::MODE, "observe"),
        }
    }

    pub(super) fn artifacts(&mut self, agent: &Node) -> Option<ArtifactContracts> {
        let entries = agent.get(agent::ARTIFACTS)?.items().iter().map(|section| ArtifactEntry {
            name: section.get(artifact::NAME).and_then(Node::text).map(Glob::new),
            required: self.reader.flag(section, artifact::REQUIRED),
            contract: self.contract(section),
        });
        Some(ArtifactContracts {
            entries: entries.collect(),
            drop_unmatched: agent.says(agent::UNMATCHED, "drop"),
        })
    }

    pub(super) fn part_filters(&self, agent: &Node) -> Vec<PartFilter> {
        let filter = |section: &Node| {
            let (key, metadata) = section.entry(part_filter::METADATA)?;
            if metadata.entries().is_empty() {
                self.reader.error(key, "with no entry in `metadata`, every part would be dropped");
            }
            Some(PartFilter {
                everywhere: self.reader.flag(section, part_filter::EVERYWHERE),
                metadata: metadata.json().as_object()?.clone(),
            })
        };
        agent.list(agent::DROP_PARTS).iter().filter_map(filter).collect()
    }
}

fn media_type(text: &str) -> Option<String> {
    let valid = match text.split_once('/')? {
        ("*", subtype) => subtype == "*",
        (kind, subtype) => is_token(kind) && (subtype == "*" || is_token(subtype)),
    };
    valid.then(|| text.to_ascii_lowercase())
}

/// A bare host means HTTPS on its usual port.
fn file_host(reader: &Reader, node: &Node) -> Option<Origin> {
    let text = node.text()?;
    let scheme = if text.contains("://") { "" } else { "https://" };
    reader.ok(
        node,
        &format!("`{text}` is not a host or an origin"),
        Origin::parse(&format!("{scheme}{text}"), false),
    )
}
