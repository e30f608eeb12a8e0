//! Reloads, on SIGHUP and when any of the policy's files changes: all of it, or none.
//!
//! Files are polled by name, following links. That sees an edit, a rename and a Kubernetes volume's
//! symlink swap alike, on any file system.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gate_policy::{Diagnostics, Mode, Policy, Tls};
use tokio::signal::unix::Signal;
use tokio::time::sleep;

use super::error::ServeError;
use super::state::{Server, listener_settings};
use crate::telemetry::{Event, log};

const POLL_EVERY: Duration = Duration::from_secs(1);
/// A change is read once the files have been still for this long, since half a file may be a valid
/// policy. Files that never rest are read after `SETTLE_TRIES` looks.
const SETTLE: Duration = Duration::from_millis(250);
const SETTLE_TRIES: usize = 8;

pub(super) struct Reloader {
    path: PathBuf,
    /// Every file of the last attempt, as it was then.
    seen: Stamps,
}

impl Reloader {
    /// Loads the policy for the first time.
    pub(super) fn first(path: &Path) -> Result<(Self, Policy), Diagnostics> {
        let mut reloader = Self { path: path.to_owned(), seen: Stamps::of([path.to_owned()]) };
        let policy = reloader.load()?;
        report_warnings(&policy);
        Ok((reloader, policy))
    }

    pub(super) async fn watch(mut self, server: Arc<Server>, mut hangup: Option<Signal>) {
        loop {
            let hung_up = async { hangup.as_mut()?.recv().await };
            let signalled = tokio::select! { Some(()) = hung_up => true, () = sleep(POLL_EVERY) => false };
            let mut now = self.look(&server);
            if !signalled {
                if now == self.seen {
                    continue;
                }
                for _ in 0..SETTLE_TRIES {
                    sleep(SETTLE).await;
                    if std::mem::replace(&mut now, self.look(&server)) == now {
                        break;
                    }
                }
            }
            self.seen = now;
            // A large policy takes a while, and probes must be answered meanwhile.
            let Ok((loaded, this)) = tokio::task::spawn_blocking(move || (self.load(), self)).await else {
                return tracing::error!(
                    "reloading has failed for good; restart the gateway to change its policy"
                );
            };
            self = this;
            // Files that changed while they were read may be a mix of two versions. The next poll reads them again.
            if self.seen.are_current() {
                let result = match loaded {
                    Ok(policy) => apply(&server, policy).await,
                    Err(diagnostics) => Err(diagnostics.into()),
                };
                report(&server, result).await;
            }
        }
    }

    /// The files of the last attempt and of the policy in force, with any new match of an `include`.
    fn look(&self, server: &Server) -> Stamps {
        let watched = gate_policy::watched_files(&server.gateway.snapshot().policy);
        Stamps::of(self.seen.0.keys().cloned().chain(watched))
    }

    fn load(&mut self) -> Result<Policy, Diagnostics> {
        let began = SystemTime::now();
        let loaded = gate_policy::load(&self.path, Mode::Serve);
        match &loaded {
            Ok(policy) => self.seen.follow(gate_policy::watched_files(policy), began),
            Err(diagnostics) => self.seen.extend(diagnostics.files().iter().cloned(), began),
        }
        loaded
    }
}

/// Everything that can fail comes before anything changes.
async fn apply(server: &Server, policy: Policy) -> Result<(), ServeError> {
    let fixed = needs_restart(&server.gateway.snapshot().policy, &policy);
    if !fixed.is_empty() {
        return Err(ServeError::NeedsRestart(fixed.join(", ")));
    }
    let settings = listener_settings(&policy, server.listener.tls())?;
    server.gateway.reload(policy).await?;
    server.reloads.lock().count += 1;

    let policy = &server.gateway.snapshot().policy;
    server.listener.configure(settings);
    server.telemetry.configure(policy);
    server.telemetry.announce(Event::Reloaded, &server.gateway.snapshot().signing);
    report_warnings(policy);
    Ok(())
}

fn needs_restart(old: &Policy, new: &Policy) -> Vec<&'static str> {
    let admin = |policy: &Policy| policy.admin.as_ref().map(|admin| admin.address);
    let ends_tls = |policy: &Policy| matches!(policy.listen.tls, Tls::Own(_));
    let settings = [
        ("`listen.address`", old.listen.address != new.listen.address),
        ("whether `listen.tls` is on", ends_tls(old) != ends_tls(new)),
        ("`admin.address`", admin(old) != admin(new)),
        ("`workers`", old.workers != new.workers),
        ("`state`", old.state != new.state),
        ("`audit.file`", old.audit != new.audit),
    ];
    settings.into_iter().filter_map(|(name, changed)| changed.then_some(name)).collect()
}

fn report_warnings(policy: &Policy) {
    for warning in policy.warnings.iter().map(ToString::to_string) {
        // The log names the level itself.
        tracing::warn!("{}", warning.trim_start_matches("warning: "));
    }
}

async fn report(server: &Server, result: Result<(), ServeError>) {
    match &result {
        Ok(()) => tracing::info!("policy reloaded"),
        Err(error) => {
            tracing::error!("reload failed, so the previous policy stays in force:\n{error}");
            drop(server.telemetry.event(Event::ReloadFailed));
        }
    }
    // Whoever sees the metrics change can then find the reason in the log.
    let _ = tokio::task::spawn_blocking(log::flush).await;
    let (metrics, mut reloads) = (server.telemetry.metrics(), server.reloads.lock());
    metrics.last_reload_ok.set(result.is_ok().into());
    metrics.restart_needed.set(matches!(result, Err(ServeError::NeedsRestart(_))).into());
    metrics.reloads.with_label_values(&[if result.is_ok() { "success" } else { "failure" }]).inc();
    reloads.failure = result.err().map(Arc::new);
}

/// Files, each with what tells one version from the next. A file that is missing has no stamp.
#[derive(Debug, PartialEq)]
struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Stamp {
    file: (u64, u64),
    length: u64,
    /// The inode's change time, which unlike the modification time cannot be set back.
    changed: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = std::fs::metadata(path).ok()?;
        let since = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
        let changed = SystemTime::UNIX_EPOCH.checked_add(since)?;
        Some(Self { file: (metadata.dev(), metadata.ino()), length: metadata.len(), changed })
    }
}

impl Stamps {
    fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut stamps: BTreeMap<_, _> = paths.into_iter().map(|path| (path, None)).collect();
        stamps.iter_mut().for_each(|(path, stamp)| *stamp = Stamp::of(path));
        Self(stamps)
    }

    fn are_current(&self) -> bool {
        self.0.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
    }

    /// Adds files that a load found out about. One that has changed since the load `began` may have
    /// been read before its change, so it gets no stamp, and the next look sees a difference.
    fn extend(&mut self, paths: impl IntoIterator<Item = PathBuf>, began: SystemTime) {
        for path in paths {
            let stamp = |path: &PathBuf| Stamp::of(path).filter(|stamp| stamp.changed < began);
            self.0.entry(path).or_insert_with_key(stamp);
        }
    }

    /// Like `extend`, and forgets all other files. `paths` are in order.
    fn follow(&mut self, paths: Vec<PathBuf>, began: SystemTime) {
        self.0.retain(|path, _| paths.binary_search(path).is_ok());
        self.extend(paths, began);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    const POLICY: &str = "version: 1\nlisten: { address: 127.0.0.1:0 }\ncallers:\n  batch: { api_key: { sha256: \
        9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08 } }\n";

    #[test]
    fn a_symlink_swap_is_a_change_even_with_the_same_length() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        for version in ["one", "two"] {
            fs::create_dir(at(version)).unwrap();
            fs::write(at(version).join("policy.yaml"), POLICY).unwrap();
        }
        symlink("one", at("..data")).unwrap();
        symlink("..data/policy.yaml", at("policy.yaml")).unwrap();
        let (reloader, _) = Reloader::first(&at("policy.yaml")).unwrap();
        assert!(reloader.seen.are_current());

        symlink("two", at("..next")).unwrap();
        fs::rename(at("..next"), at("..data")).unwrap();
        assert!(!reloader.seen.are_current());
    }

    #[test]
    fn a_file_that_a_failed_load_lacked_is_watched_for() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("policy.yaml");
        fs::write(&path, POLICY).unwrap();
        let (mut reloader, _) = Reloader::first(&path).unwrap();
        fs::write(&path, format!("{POLICY}secret_key: {{ file: secret }}\n")).unwrap();
        reloader.seen = Stamps::of([path]);
        assert!(reloader.load().is_err() && reloader.seen.are_current());

        fs::write(folder.path().join("secret"), [b'k'; 32]).unwrap();
        assert!(!reloader.seen.are_current());
        assert!(reloader.load().is_ok());
    }

    #[test]
    fn settings_that_are_read_only_at_start_are_named() {
        let load =
            |more| gate_policy::load_text(&format!("{POLICY}{more}"), Path::new("."), Mode::Check).unwrap();
        assert!(needs_restart(&load(""), &load("limits: { connections: 5 }")).is_empty());
        assert_eq!(
            needs_restart(&load(""), &load("workers: 3\naudit: { file: a }")),
            ["`workers`", "`audit.file`"]
        );
    }
}
