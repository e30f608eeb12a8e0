//! `scan`: a file's hidden characters, and what its tag characters spell.

use std::fmt;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use gate_sanitize::Finding;
use serde::Serialize;

use crate::check::counted;
use crate::{Failure, Format};

/// A longer run is cut short in text. JSON lists all of it.
const MAX_SHOWN: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Text files, or `-` for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// Hidden characters of one class that stand together and share a fate.
#[derive(Serialize)]
struct Run {
    file: String,
    line: usize,
    column: usize,
    class: &'static str,
    kept: bool,
    characters: Vec<String>,
    spells: String,
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, class, characters, spells, .. } = self;
        write!(f, "{file}:{line}:{column}: {class}, {}:", if self.kept { "kept" } else { "removed" })?;
        characters.iter().take(MAX_SHOWN).try_for_each(|character| write!(f, " {character}"))?;
        if characters.len() > MAX_SHOWN {
            write!(f, " and {} more", characters.len() - MAX_SHOWN)?;
        }
        if !spells.is_empty() {
            write!(f, ", which spell {spells:?}")?;
        }
        writeln!(f)
    }
}

/// Fails if there is a character that the gateway would remove.
pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<ExitCode, Failure> {
    let mut runs = Vec::new();
    for path in &options.files {
        let text = read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        runs.extend(find(&gate_policy::visible(&path.to_string_lossy()), &text));
    }
    let total =
        |kept| runs.iter().filter(|run| run.kept == kept).map(|run| run.characters.len()).sum::<usize>();
    let (kept, removed) = (total(true), total(false));
    let mut text: String = runs.iter().map(Run::to_string).collect();
    text +=
        &format!("{}: {removed} to remove, {kept} to keep\n", counted(kept + removed, "hidden character"));
    options.format.write(out, &text, &runs)?;
    Ok(if removed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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

fn find(file: &str, text: &str) -> Vec<Run> {
    let together = |a: &Finding, b: &Finding| {
        a.offset + a.character.len_utf8() == b.offset && (a.class, a.kept) == (b.class, b.kept)
    };
    let (mut line, mut column, mut offset) = (1, 1, 0);
    let run = |findings: &[Finding]| {
        let first = findings.first()?;
        for character in text.get(offset..first.offset)?.chars() {
            (line, column) = if character == '\n' { (line + 1, 1) } else { (line, column + 1) };
        }
        offset = first.offset;
        Some(Run {
            file: file.to_owned(),
            line,
            column,
            class: first.class.as_str(),
            kept: first.kept,
            characters: findings
                .iter()
                .map(|finding| format!("U+{:04X}", u32::from(finding.character)))
                .collect(),
            spells: findings.iter().filter_map(Finding::spells).collect(),
        })
    };
    gate_sanitize::findings(text).chunk_by(together).filter_map(run).collect()
}
