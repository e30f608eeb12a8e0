//! The thread that carries records from the journal, through the hash chain, to the sink.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant, SystemTime};

use arc_swap::ArcSwapOption;
use gate_identity::SigningKeys;
use parking_lot::{Mutex, MutexGuard};

use super::hash_chain::HashChain;
use super::journal::Journal;
use super::metrics::Metrics;
use super::recent::Recent;
use super::sink::Sink;

const FLUSH_EVERY: Duration = Duration::from_millis(50);
const SUMMARISE_EVERY: Duration = Duration::from_secs(1);
/// How long a blocked sink may hold up an exit.
const LAST_FLUSH: Duration = Duration::from_secs(3);
/// The most that an idle buffer keeps of the memory that a burst made it take.
const KEPT_CAPACITY: usize = 64 << 10;

type Reply = SyncSender<io::Result<()>>;

/// A handle to the thread, which also flushes and ends if this is dropped.
pub(super) struct Writer {
    stop: SyncSender<Reply>,
    recent: Arc<Mutex<Recent>>,
    keys: Arc<ArcSwapOption<SigningKeys>>,
}

impl Writer {
    pub(super) fn start(journal: Arc<Journal>, metrics: Arc<Metrics>, sink: Sink) -> io::Result<Self> {
        let (stop, stopped) = sync_channel(1);
        let (recent, keys) = (Arc::default(), Arc::default());
        let thread = Thread {
            journal,
            metrics,
            sink,
            recent: Arc::clone(&recent),
            keys: Arc::clone(&keys),
            chain: HashChain::new(),
            records: Vec::new(),
            batch: Vec::new(),
            failing: false,
        };
        std::thread::Builder::new().name("audit".into()).spawn(move || thread.run(&stopped))?;
        Ok(Self { stop, recent, keys })
    }

    pub(super) fn sign_with(&self, keys: &SigningKeys) {
        self.keys.store(Some(Arc::new(keys.clone())));
    }

    pub(super) fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock()
    }

    pub(super) fn close(&self) -> io::Result<()> {
        let (reply, result) = sync_channel(1);
        self.stop.try_send(reply).map_err(|_| io::Error::other("the audit log is already closed"))?;
        result.recv_timeout(LAST_FLUSH).map_err(|_| io::Error::other("the audit log is not being read"))?
    }
}

struct Thread {
    journal: Arc<Journal>,
    metrics: Arc<Metrics>,
    sink: Sink,
    recent: Arc<Mutex<Recent>>,
    keys: Arc<ArcSwapOption<SigningKeys>>,
    chain: HashChain,
    /// Records as they come from the journal.
    records: Vec<u8>,
    /// Lines that are linked and not yet written. They wait here while the sink fails, so the chain has no gap.
    batch: Vec<u8>,
    failing: bool,
}

impl Thread {
    fn run(mut self, stopped: &Receiver<Reply>) {
        let mut summarised = Instant::now();
        let reply = loop {
            match stopped.recv_timeout(FLUSH_EVERY) {
                Ok(reply) => break Some(reply),
                Err(RecvTimeoutError::Disconnected) => break None,
                Err(RecvTimeoutError::Timeout) => {}
            }
            // Counts wait in the journal while the sink fails, since there they take no more room.
            let summarise = !self.failing && summarised.elapsed() >= SUMMARISE_EVERY;
            if summarise {
                summarised = Instant::now();
            }
            let was_failing = self.failing;
            match (self.flush(summarise, false), was_failing) {
                (Err(error), false) => {
                    tracing::error!("cannot write the audit log, so calls are refused: {error}");
                }
                (Ok(()), true) => tracing::info!("the audit log is being written again"),
                _ => {}
            }
        };
        let result = self.flush(true, true);
        if let Some(reply) = reply {
            let _ = reply.send(result);
        }
    }

    fn flush(&mut self, summarise: bool, is_last: bool) -> io::Result<()> {
        let pending = self.journal.collect(&mut self.records);
        if summarise {
            self.journal.summarise(&mut self.records);
        }
        self.recent.lock().add(&self.records, pending, SystemTime::now());
        // Once a second, a rotated file is replaced without waiting for a call.
        if self.records.is_empty() && !summarise && !self.failing {
            return Ok(());
        }

        let counted = self.batch.len() + self.records.len();
        let opened = self.follow_rotation();
        self.link(is_last);
        let offered = self.batch.len();
        self.journal.grown(offered - counted);
        let result = opened.and_then(|()| self.sink.write(&mut self.batch));
        self.failing = result.is_err();
        self.journal.written(offered - self.batch.len(), self.failing);
        if self.failing {
            self.metrics.audit_failures.inc();
        }
        for buffer in [&mut self.records, &mut self.batch] {
            buffer.shrink_to(KEPT_CAPACITY.max(2 * offered));
        }
        result
    }

    /// Ends a rotated file and begins the new one with the same checkpoint, so that each can be verified alone.
    fn follow_rotation(&mut self) -> io::Result<()> {
        let Some(mut old) = self.sink.follow_rotation()? else { return Ok(()) };
        if let Some(keys) = self.keys.load().as_deref().filter(|_| !self.chain.is_empty()) {
            let old_has_every_line = self.batch.is_empty();
            self.chain.start_file(keys, &mut self.batch);
            if old_has_every_line {
                // The old file may be full or gone, and the new one has the line anyway.
                let _ = old.write(&mut self.batch.clone());
            }
        }
        Ok(())
    }

    /// Moves the records to the batch, with a checkpoint if one is due.
    fn link(&mut self, is_last: bool) {
        let follows = self.chain.is_empty().then(|| self.sink.last_link()).flatten();
        self.chain.add(&self.records, follows, &mut self.batch);
        self.records.clear();
        if let Some(keys) = self.keys.load().as_deref().filter(|_| self.chain.needs_checkpoint(is_last)) {
            self.chain.checkpoint(keys, &mut self.batch);
        }
    }
}
