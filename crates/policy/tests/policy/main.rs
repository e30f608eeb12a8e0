//! Policies as authors write them, through the real loader and the real decisions.

#![cfg(test)]

mod callers;
mod chains;
mod conditions;
mod contracts;
mod deployment;
mod diff;
mod faults;
mod files;
mod guards;
mod mounts;
mod open_issuers;
mod rates;
mod reidentify;
mod review;
mod rules;
mod scanners;
mod shipped;

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use gate_identity::{KeyDigest, Proven, testing};
use gate_policy::{Caller, Diagnostics, Mode, Policy, load_text};
use http::HeaderMap;
use serde_json::{Value, json};
use tempfile::TempDir;

const ISS: &str = "https://login.example.com";

/// Three lines, so that what a test adds begins on line 4.
const HEAD: &str = "version: 1
listen: { address: 127.0.0.1:8443, tls: { cert: c.pem, key: c.key, client_ca: ca.pem } }
issuers: { corp: { issuer: https://login.example.com, audience: a2a-gate } }
";

/// Two lines: callers `a`, `b` and `c`, each for the group of its name, and agents `x` and `y`.
const CAST: &str = "callers: { a: { jwt: { issuer: corp, claims: { groups: a } } }, b: { jwt: { issuer: corp, claims: { groups: b } } }, c: { jwt: { issuer: corp, claims: { groups: c } } } }
agents: { x: { url: 'http://x:1', extension_methods: [x/ping] }, y: { url: 'http://y:1' } }
";

/// One line: a caller, for tests that are about something else.
const ANYONE: &str = "callers: { a: { jwt: { issuer: corp } } }\n";

fn try_load(body: &str) -> Result<Policy, Diagnostics> {
    load_text(&format!("{HEAD}{body}"), Path::new(""), Mode::Check)
}

fn policy(body: &str) -> Policy {
    try_load(body).unwrap()
}

/// A policy with one agent, `x`, that has these keys.
fn try_agent(keys: &str) -> Result<Policy, Diagnostics> {
    try_load(&format!("{ANYONE}agents: {{ x: {{ url: 'http://x:1', {keys} }} }}"))
}

#[track_caller]
fn assert_refused(loaded: Result<Policy, Diagnostics>, words: &str) {
    let Err(faults) = loaded else { panic!("loaded, but should have said {words:?}") };
    assert!(faults.to_string().contains(words), "expected {words:?} in:\n{faults}");
}

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn with_token(claims: Value) -> Proven {
    Proven::new(Some(testing::token("corp", ISS, claims)), None, None)
}

fn identify(policy: &Policy, proven: &Proven) -> Caller {
    gate_policy::identify(policy, proven, &HeaderMap::new(), now()).unwrap()
}

fn member(policy: &Policy, groups: &[&str]) -> Caller {
    identify(policy, &with_token(json!({ "groups": groups })))
}

fn digest(key: &str) -> KeyDigest {
    KeyDigest::of(key.as_bytes())
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}
