//! From YAML to a [`Policy`]: parse, check the structure, read each section, lint, and run the tests.

mod agents;
mod alone;
mod callers;
mod clients;
mod conditions;
mod connection;
mod contracts;
mod credentials;
mod cycles;
mod defined;
mod egress;
mod fingerprint;
pub(crate) mod grammar;
mod guards;
mod headers;
pub(crate) mod include;
mod issuers;
mod keys;
mod keywords;
mod lint;
mod mounts;
mod names;
mod older_forms;
mod open_issuers;
mod parse;
mod reader;
mod rules;
mod samples;
mod scalars;
mod scanner;
mod schemas;
mod secrets;
mod settings;
mod state;
mod written;
mod yaml;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use defined::Defined;
use keys::{audit, root, telemetry};
use names::Definitions;
pub use reader::decode;
use reader::{Reader, Report};
use samples::Test;
use yaml::Node;

use crate::directory::Directory;
use crate::mounts::Mounts;
use crate::{Audit, Diagnostics, Policy, PolicyDigest, Severity, Telemetry};
use parse::parse_required;
use rules::{read_rate_limits, read_rules};

const MAX_WORKERS: usize = 1024;

/// What a policy is loaded for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// To serve traffic.
    Serve,
    /// To be examined. Secrets, certificates and private keys are not read, and are left empty.
    Check,
}

/// Loads the policy at `path`, or reports everything that is wrong with it.
pub fn load(path: &Path, mode: Mode) -> Result<Policy, Diagnostics> {
    let reader = Reader::new(mode);
    match reader.read_text(path) {
        Ok(text) => compile(reader, path, &text),
        Err(error) => {
            Report::error(reader.register(path, ""), format!("cannot read the policy: {error}")).to(&reader);
            Err(reader.finish())
        }
    }
}

/// Loads `text` as if it were the file `policy.yaml` in `folder`.
pub fn load_text(text: &str, folder: &Path, mode: Mode) -> Result<Policy, Diagnostics> {
    compile(Reader::new(mode), &folder.join("policy.yaml"), text)
}

/// Loads the text `setting`, a policy with no agents, with `agent` from the policy at `path` put into it.
/// That policy's `limits`, `egress` and `signing_key` come too. None of its other secrets is read.
pub fn load_agent_into(setting: &str, path: &Path, agent: &str) -> Result<Policy, Diagnostics> {
    let reader = Reader::new(Mode::Serve);
    let setting = parse_required(&reader, Path::new(""), setting);
    let root = setting.and_then(|setting| alone::graft(&reader, path, agent, &setting));
    finish(reader, path, root)
}

fn compile(reader: Reader, path: &Path, text: &str) -> Result<Policy, Diagnostics> {
    let root = parse_required(&reader, path, text);
    finish(reader, path, root)
}

fn finish(reader: Reader, path: &Path, root: Option<Node>) -> Result<Policy, Diagnostics> {
    let policy = root.and_then(|root| build(&reader, path, root));
    let diagnostics = reader.finish();
    match policy {
        Some(policy) if diagnostics.count(Severity::Error) == 0 => {
            Ok(Policy { sources: diagnostics.files.clone(), warnings: diagnostics, ..policy })
        }
        _ => Err(diagnostics),
    }
}

fn build(reader: &Reader, path: &Path, root: Node) -> Option<Policy> {
    grammar::check_file(reader, &root, root::ALL, |_| false);
    let (mut files, includes) = include::read(reader, &root, path);
    files.insert(0, root);
    let texts = reader.texts();
    let root = files.first().filter(|root| root.text().is_none())?;
    for node in files.iter().filter_map(|file| file.get(root::VERSION)) {
        reader.scalar(node, "a version that this release reads; it reads version 1", |text| {
            (text == "1").then_some(())
        });
    }

    let listen = settings::listen(reader, root.get(root::LISTEN).unwrap_or(root));
    let limits = settings::limits(reader, root.get(root::LIMITS));
    let issuer_names = Definitions::gather(reader, &files, root::ISSUERS, "issuer");
    let caller_names = Definitions::gather(reader, &files, root::CALLERS, "caller");
    let agent_names = Definitions::gather(reader, &files, root::AGENTS, "agent");
    if caller_names.list.is_empty() {
        Report::error(
            root.entry(root::CALLERS).map_or(root.at, |(key, _)| key.at),
            "the policy has no callers",
        )
        .help("there is no anonymous mode; `a2a-gate key NAME` makes a first caller")
        .to(reader);
    }
    let egress = root.get(root::EGRESS).and_then(|section| egress::read(reader, section));
    let issuers = issuers::read(reader, &issuer_names, egress.as_ref());
    let groups = callers::read(reader, &caller_names, &issuer_names, &agent_names, &listen);
    open_issuers::check(reader, &caller_names, &groups, &issuers);
    let agents = agents::read(reader, &agent_names, &groups, &listen, &limits, egress.as_ref());
    let digest = PolicyDigest::of(&texts, &agents);

    let defined = Defined {
        reader,
        issuers: &issuer_names,
        callers: &caller_names,
        agent_names: &agent_names,
        agents: &agents,
    };
    let sections = |key| files.iter().flat_map(|file| file.list(key)).collect::<Vec<_>>();
    let rule_sections = sections(root::RULES);
    let tests: Vec<_> =
        sections(root::TESTS).into_iter().filter_map(|section| Test::read(&defined, section)).collect();
    let workers = |text: &str| text.parse().ok().filter(|count| (1..=MAX_WORKERS).contains(count));
    let policy = Policy {
        digest,
        admin: root.get(root::ADMIN).map(|section| settings::admin(reader, section, &listen)),
        client_trust: settings::client_trust(&listen.tls),
        listen,
        workers: root
            .get(root::WORKERS)
            .and_then(|node| reader.scalar(node, &format!("a number from 1 to {MAX_WORKERS}"), workers)),
        state: state::read(reader, root),
        egress,
        audit: Audit {
            file: root.get(root::AUDIT).and_then(|section| reader.path(section.get(audit::FILE)?)),
        },
        telemetry: Telemetry {
            otlp: root
                .get(root::TELEMETRY)
                .and_then(|section| settings::otlp(reader, section.get(telemetry::OTLP)?)),
        },
        written: written::read(reader, &files, &agents, &limits),
        limits,
        signing_key: settings::signing_keys(reader, root),
        secret_key: settings::secret_keys(reader, root),
        seal_sources: settings::seal_sources(reader, root),
        sources: Vec::new(),
        includes,
        warnings: Diagnostics::default(),
        tests_passed: tests.len(),
        claims_read: OnceLock::new(),
        directory: Directory::new(groups, issuers.iter().map(|issuer| Arc::clone(&issuer.rules.name))),
        issuers,
        agents_by_name: agents.iter().map(|agent| (Arc::clone(&agent.name), Arc::clone(agent))).collect(),
        mounts: Mounts::new(&agents),
        agents: agents.clone(),
        rules: read_rules(&defined, &rule_sections),
        rate_limits: read_rate_limits(&defined, &sections(root::RATE_LIMITS)),
        guards: guards::read(&defined, &sections(root::GUARDS)),
    };
    // With a part left out, warnings and tests would only echo the error.
    if !reader.has_errors() {
        lint::warn(&defined, &policy, &rule_sections);
        cycles::warn(&defined, &policy);
        tests.iter().for_each(|test| test.run(&defined, &policy));
    }
    Some(policy)
}
