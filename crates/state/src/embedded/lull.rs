//! Tells when a burst of writes is over, so that the memory of its write buffers can be let go.

/// Buffers that never held more than this are left alone.
const MIN_BURST: u64 = 2 << 20;
/// A tick is quiet if the buffers grow by less than this.
const QUIET: u64 = 64 << 10;
/// The quiet ticks at which they are sealed. fjall frees a flushed buffer only when it seals a later one.
const SEAL_AT: [u32; 2] = [10, 15];

#[derive(Default)]
pub(super) struct Lull {
    buffered: u64,
    /// The most that was buffered since the last lull.
    peak: u64,
    quiet_ticks: u32,
}

impl Lull {
    /// Takes the size of the write buffers at each tick, and says whether to seal them.
    pub(super) fn tick(&mut self, buffered: u64) -> bool {
        let is_quiet = buffered < self.buffered + QUIET;
        (self.buffered, self.peak) = (buffered, self.peak.max(buffered));
        self.quiet_ticks = if is_quiet && self.peak >= MIN_BURST { self.quiet_ticks + 1 } else { 0 };
        if SEAL_AT.last() == Some(&self.quiet_ticks) {
            self.peak = 0;
        }
        SEAL_AT.contains(&self.quiet_ticks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seals(sizes: impl IntoIterator<Item = u64>) -> Vec<usize> {
        let mut lull = Lull::default();
        sizes.into_iter().enumerate().filter(|(_, size)| lull.tick(*size)).map(|(tick, _)| tick).collect()
    }

    #[test]
    fn buffers_are_sealed_twice_after_a_burst_and_never_during_one_or_without_one() {
        assert_eq!(seals([3 << 20; 11].into_iter().chain([100; 50])), [10, 15]);
        assert_eq!(seals((0..100).map(|tick| (tick % 8) << 20)), [0; 0]);
        assert_eq!(seals([1 << 20; 100]), [0; 0]);
    }
}
