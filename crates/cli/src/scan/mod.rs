//! `scan`: a file's hidden characters, and what guards would find in it.

mod guarded;
mod hidden;
mod places;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use gate_policy::Mode;
use serde_json::json;

use crate::check::counted;
use crate::{Failure, Format};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Text files, or `-` for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Also show what this policy's built-in guards would find
    #[arg(long)]
    policy: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// Fails if there is a character that the gateway would remove, or anything that a guard would find.
pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<ExitCode, Failure> {
    let policy = options.policy.as_ref().map(|path| gate_policy::load(path, Mode::Check)).transpose()?;
    let (mut runs, mut finds) = (Vec::new(), Vec::new());
    for path in &options.files {
        let text = read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let file = gate_policy::visible(&path.to_string_lossy()).to_string();
        runs.extend(hidden::find(&file, &text));
        finds.extend(policy.iter().flat_map(|policy| guarded::find(policy, &file, &text)));
    }
    let (kept, removed) = (hidden::count(&runs, true), hidden::count(&runs, false));
    let lines = runs.iter().map(ToString::to_string).chain(finds.iter().map(ToString::to_string));
    let mut text: String = lines.collect();
    text +=
        &format!("{}: {removed} to remove, {kept} to keep\n", counted(kept + removed, "hidden character"));
    if let Some(policy) = &policy {
        let guards = gate_policy::all_guards(policy).filter(|entry| entry.guard.detectors.is_some()).count();
        text += &format!("{} by {}\n", counted(finds.len(), "find"), counted(guards, "built-in guard"));
    }
    let entries: Vec<_> =
        runs.iter().map(|run| json!(run)).chain(finds.iter().map(|find| json!(find))).collect();
    options.format.write(out, &text, &entries)?;
    Ok(if removed == 0 && finds.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if path == "-" {
        io::stdin().read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path)?.read_to_end(&mut bytes)
    }?;
    gate_policy::decode(&bytes).ok_or_else(|| io::Error::other("it is not UTF-8 text"))
}
