//! The operator's log can be read by a program, from the first entry to the reason for an exit.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::*;

/// Runs the gateway with a JSON log until it listens or fails, and gives `LEVEL MESSAGE` for each entry.
fn json_log(patch: Value) -> (bool, Vec<String>) {
    let setup = Setup::new();
    setup.write("policy.yaml", setup.policy(patch));
    let mut command = Command::new(env!("CARGO_BIN_EXE_a2a-gate"));
    command.args(["run", "--log-format", "json"]).arg(setup.path("policy.yaml"));
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut entries = Vec::new();
    for line in BufReader::new(child.stderr.take().unwrap()).lines() {
        let entry: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let [time, level, message] = ["time", "level", "message"].map(|key| entry[key].as_str().unwrap());
        assert!(time.starts_with("20") && time.ends_with('Z'), "{time}");
        if message.starts_with("listening on ") {
            kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        }
        entries.push(format!("{level} {message}"));
    }
    (child.wait().unwrap().success(), entries)
}

#[test]
fn the_last_entry_is_written_before_the_exit() {
    let (succeeded, entries) = json_log(json!({}));
    assert!(succeeded && entries.last().unwrap().starts_with("info draining"), "{entries:?}");
}

#[test]
fn a_failed_start_is_an_entry_too() {
    let (succeeded, entries) = json_log(json!({ "rulez": [] }));
    let [entry] = &entries[..] else { panic!("{entries:?}") };
    assert!(!succeeded && entry.starts_with("error ") && entry.contains("rulez"), "{entry}");
}
