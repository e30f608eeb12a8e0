//! Authentication and agents' credentials, against a mock identity provider on loopback.

#![cfg(test)]

mod credentials;
mod fetch;
mod keys;
mod provider;
mod requests;
mod tokens;

use std::fs;
use std::time::{Duration, SystemTime};

use gate_policy::{Mode, Policy, load_text};
use gate_protocol::Reason;
use gate_proxy::auth::Authenticator;
use gate_proxy::net::listen::Peer;
use http::Request;
use http::request::Parts;

/// A secret with characters that a form must escape.
const SECRET: &str = "agent-secret-0123456789 +&";

/// Loads `rest` as a policy. It may name the files `secret` and those in `files`.
fn policy(rest: &str, files: &[(&str, &str)]) -> Policy {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files.iter().chain(&[("secret", SECRET)]) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let listen = "{ address: '127.0.0.1:8443', public_url: 'https://gate.example.com', tls: external }";
    load_text(&format!("version: 1\nlisten: {listen}\n{rest}"), folder.path(), Mode::Serve)
        .unwrap_or_else(|faults| panic!("{faults}"))
}

/// A policy that admits every token of one issuer, whose entry also has `settings`.
fn trusting(issuer: &str, settings: &str) -> String {
    format!(
        "issuers: {{ corp: {{ issuer: '{issuer}', audience: a2a-gate, {settings} }} }}\n\
         callers: {{ staff: {{ jwt: {{ issuer: corp }} }} }}\n"
    )
}

fn request(path: &str, headers: &[(&str, &str)]) -> Parts {
    let request =
        headers.iter().fold(Request::post(path), |request, (name, value)| request.header(*name, *value));
    request.body(()).unwrap().into_parts().0
}

fn peer() -> Peer {
    Peer::new("127.0.0.1:50000".parse().unwrap(), None)
}

fn after(seconds: u64) -> SystemTime {
    SystemTime::now() + Duration::from_secs(seconds)
}

/// The verdict on a bearer token that is shown some seconds from now.
async fn bearer(auth: &Authenticator, token: &str, seconds: u64) -> Result<(), Reason> {
    let head = request("/agents/a", &[("authorization", &format!("Bearer {token}"))]);
    auth.authenticate(&head, &peer(), after(seconds)).await.map(drop).map_err(|refusal| refusal.reason)
}

/// Waits for work in the background.
async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}
