//! The latest lines of one kind, and how far back none is missing.

use std::collections::VecDeque;
use std::time::SystemTime;

use bytes::Bytes;

/// What a chunk costs beside its lines: its place in a queue that may be half empty, and its allocations.
const CHUNK_OVERHEAD: usize = 2 * size_of::<Chunk>() + 64;

#[derive(Default)]
pub(super) struct Ring {
    chunks: VecDeque<Chunk>,
    bytes: usize,
    last_loss: Option<SystemTime>,
}

/// Whole lines of one batch.
#[derive(Clone)]
pub(super) struct Chunk {
    pub(super) batch: u64,
    /// Compressed, so that a flood does not leave the process larger for good.
    packed: Bytes,
    /// The length of the lines.
    size: usize,
    time: SystemTime,
}

impl Chunk {
    pub(super) fn lines(&self) -> Vec<u8> {
        lz4_flex::decompress(&self.packed, self.size).unwrap_or_default()
    }
}

impl Ring {
    pub(super) fn push(&mut self, batch: u64, time: SystemTime, lines: &[u8], is_complete: bool) {
        if !is_complete {
            self.last_loss = Some(time);
        }
        if !lines.is_empty() {
            self.bytes += lines.len() + CHUNK_OVERHEAD;
            let packed = Bytes::copy_from_slice(&lz4_flex::compress(lines));
            self.chunks.push_back(Chunk { batch, packed, size: lines.len(), time });
        }
    }

    /// Forgets the oldest chunk.
    pub(super) fn pop(&mut self) {
        let Some(oldest) = self.chunks.pop_front() else { return };
        self.bytes -= oldest.size + CHUNK_OVERHEAD;
        self.last_loss = self.last_loss.max(Some(oldest.time));
        if self.chunks.capacity() > 4 * self.chunks.len() {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The time after which every line is kept. With none, that is so from the start.
    pub(super) fn last_loss(&self) -> Option<SystemTime> {
        self.last_loss
    }

    /// The chunks of later batches, newest first.
    pub(super) fn after(&self, batch: u64) -> impl Iterator<Item = Chunk> {
        self.chunks.iter().rev().take_while(move |chunk| chunk.batch > batch).cloned()
    }
}
