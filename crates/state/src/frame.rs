//! Checksummed records, for the journal and for backups: length, checksum, then postcard.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) const HEADER: usize = 8;

/// Appends `value` to `buffer` as one frame.
pub(crate) fn append(buffer: &mut Vec<u8>, value: &impl Serialize) -> postcard::Result<()> {
    let start = buffer.len();
    buffer.extend_from_slice(&[0; HEADER]);
    postcard::to_io(value, &mut *buffer).map(drop).inspect_err(|_| buffer.truncate(start))?;
    if let Some((header, body)) = buffer.split_at_mut(start).1.split_first_chunk_mut() {
        *header = header_of(body);
    }
    Ok(())
}

/// The values of the whole frames at the start of `bytes`, and the length of those frames.
pub(crate) fn read_all<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> postcard::Result<(Vec<T>, usize)> {
    let (mut values, mut rest) = (Vec::new(), bytes);
    while let Some((body, after)) = split(rest) {
        values.push(postcard::from_bytes(body)?);
        rest = after;
    }
    Ok((values, bytes.len() - rest.len()))
}

/// The body of the first frame and what follows it, unless that frame is cut short or damaged.
pub(crate) fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (header, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(length(*header)).filter(|(body, _)| header_of(body) == *header)
}

/// Where the first whole frame in `bytes` starts.
pub(crate) fn find(bytes: &[u8]) -> Option<usize> {
    (0..bytes.len()).find(|&at| bytes.get(at..).and_then(split).is_some())
}

/// Whether `bytes` end before their first frame does, as when a crash tore its write.
pub(crate) fn is_cut(bytes: &[u8]) -> bool {
    bytes.split_first_chunk().is_none_or(|(header, rest)| rest.len() < length(*header))
}

pub(crate) fn length(header: [u8; HEADER]) -> usize {
    u64::from_le_bytes(header) as u32 as usize
}

fn header_of(body: &[u8]) -> [u8; HEADER] {
    (xxh3_64(body) << 32 | body.len() as u64).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_or_altered_frame_is_not_read() {
        let mut bytes = Vec::new();
        append(&mut bytes, &"task").unwrap();
        assert_eq!(split(&bytes), Some((&b"\x04task"[..], &b""[..])));
        for at in 0..bytes.len() {
            assert_eq!(split(&bytes[..at]), None);
            let mut altered = bytes.clone();
            altered[at] ^= 1;
            assert_eq!(split(&altered), None);
        }
        assert_eq!(split(&[0; 64]), None);
    }
}
