//! `check`: every fault in a policy, and its own tests.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use gate_policy::{Mode, Severity};
use serde_json::json;

use crate::{Failure, Format};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy file
    policy: PathBuf,
    /// Also read secrets, certificates and private keys, as `run` does
    #[arg(long)]
    secrets: bool,
    /// Fail on warnings too
    #[arg(long)]
    deny_warnings: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<ExitCode, Failure> {
    let loaded = gate_policy::load(&options.policy, if options.secrets { Mode::Serve } else { Mode::Check });
    let faults = loaded.as_ref().map_or_else(|faults| faults, |policy| &policy.warnings);
    let (errors, warnings) = (faults.count(Severity::Error), faults.count(Severity::Warning));
    let ok = errors == 0 && (warnings == 0 || !options.deny_warnings);
    let summary = match &loaded {
        Ok(policy) => format!(
            "{}, {}, {} passed",
            counted(policy.agents.len(), "agent"),
            counted(gate_policy::caller_names(policy).len(), "caller"),
            counted(policy.tests_passed, "test"),
        ),
        Err(_) => counted(errors, "error"),
    };
    let text = format!(
        "{faults}{}{}: {}: {summary}, {}\n",
        if faults.is_empty() { "" } else { "\n\n" },
        options.policy.display(),
        if ok { "ok" } else { "failed" },
        counted(warnings, "warning"),
    );
    let tests_passed = loaded.as_ref().ok().map(|policy| policy.tests_passed);
    let report = json!({
        "ok": ok,
        "errors": errors,
        "warnings": warnings,
        "tests_passed": tests_passed,
        "policy": loaded.as_ref().ok().map(|policy| policy.digest.to_string()),
        "faults": faults,
    });
    options.format.write(out, &text, &report)?;
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
