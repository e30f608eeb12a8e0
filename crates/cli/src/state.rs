//! `state export` and `state import`: back a store up, or move it to the other kind.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use gate_policy::{Mode, State};
use gate_state::{Contents, Store};

use crate::Failure;
use crate::check::counted;

#[derive(clap::Subcommand)]
pub(crate) enum Transfer {
    /// Write the store that a policy names to a new file
    Export(Options),
    /// Add what a backup holds to the store that a policy names
    Import(Options),
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy file
    policy: PathBuf,
    /// The backup
    file: PathBuf,
}

pub(crate) fn run(transfer: &Transfer, out: &mut impl Write) -> Result<(), Failure> {
    // Redis's connections need a thread of their own while this one waits on the file.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (Transfer::Export(options) | Transfer::Import(options)) = transfer;
    let policy = gate_policy::load(&options.policy, Mode::Serve)?;
    if let (Transfer::Export(_), State::Dir(folder)) = (transfer, &policy.state)
        && !folder.is_dir()
    {
        return Err(format!("there is no store in {}", folder.display()).into());
    }
    let store = runtime.block_on(gate_proxy::open_store(&policy))?;
    for damage in store.health().damage {
        writeln!(out, "warning: {damage}")?;
    }
    let (verb, result) = match transfer {
        Transfer::Export(_) => ("exported", runtime.block_on(export(&store, &options.file))),
        Transfer::Import(_) => ("imported", runtime.block_on(import(&store, &options.file))),
    };
    let contents = result.map_err(|error| format!("{}: {error}", options.file.display()))?;
    let counts = [
        counted(contents.tasks, "task"),
        counted(contents.aliases, "caller-made id"),
        counted(contents.limits, "limit"),
        counted(contents.webhooks, "webhook"),
        counted(contents.notifications, "notification"),
        counted(contents.cards, "card"),
    ];
    Ok(writeln!(out, "{verb} {}", counts.join(", "))?)
}

/// Leaves a whole backup or none.
async fn export(store: &Store, path: &Path) -> Result<Contents, Failure> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.write(true).create_new(true).open(path)?;
    let exported = store.export(BufWriter::new(&file)).await;
    let synced = exported.and_then(|contents| Ok(file.sync_all().map(|()| contents)?));
    if synced.is_err() {
        std::fs::remove_file(path)?;
    }
    Ok(synced?)
}

async fn import(store: &Store, path: &Path) -> Result<Contents, Failure> {
    Ok(store.import(BufReader::new(File::open(path)?)).await?)
}
