//! Looks for damage before the database is opened. fjall takes any unreadable part of its log for a
//! write that a crash tore, and cuts the file off there without a word.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use super::folder::{Folder, if_found};
use crate::Unavailable;

/// Ends each batch in fjall's log.
const END_MARK: &[u8] = b"FJL\x03";
/// Our five, and fjall's own.
const KEYSPACES: usize = 6;
const BLOCK: usize = 64 << 10;

/// Notes in `checkpoint` how far the log reaches. Call it once the log is synced.
pub(super) fn write_checkpoint(folder: &Folder) -> io::Result<()> {
    let Some((number, path)) = logs(folder)?.pop() else { return Ok(()) };
    let draft = folder.join("checkpoint.new");
    let mut file = File::create(&draft)?;
    writeln!(file, "{number} {}", readable_length(&path)?)?;
    file.sync_all()?;
    fs::rename(draft, folder.join("checkpoint"))
}

/// Keeps a copy of each damaged log, and returns what to tell the operator. Fails, and changes
/// nothing, if fjall would make a missing part of the database anew.
pub(super) fn check(folder: &Folder) -> Result<Vec<String>, Unavailable> {
    let checkpoint = if_found(fs::read(folder.join("checkpoint")))?.and_then(|bytes| {
        let (number, length) = str::from_utf8(&bytes).ok()?.trim().split_once(' ')?;
        Some((number.parse::<u64>().ok()?, length.parse::<u64>().ok()?))
    });
    let mut damage = Vec::new();
    if !folder.join("database").try_exists()? {
        damage.extend(checkpoint.map(|_| {
            let path = folder.join("database");
            format!(
                "{} is missing, and the state that it held is lost. Import a backup, if there is one",
                path.display()
            )
        }));
        if_found(fs::remove_file(folder.join("checkpoint")))?;
        return Ok(damage);
    }
    let logs = logs(folder)?;
    let keyspaces = if_found(fs::read_dir(folder.join("database/keyspaces")))?.into_iter().flatten();
    let whole = keyspaces.flatten().filter(|keyspace| keyspace.path().join("current").exists()).count();
    let is_whole = whole >= KEYSPACES && folder.join("database/version").try_exists()?;
    if checkpoint.is_some_and(|(log, _)| !is_whole || logs.iter().all(|(number, _)| *number < log)) {
        return Err(Unavailable::damaged("files are missing"));
    }
    for (number, path) in logs {
        let length = readable_length(&path)?;
        let synced = checkpoint.filter(|(log, _)| *log == number).map_or(0, |(_, length)| length);
        if length < synced || has_batch_after(&path, length)? {
            damage.push(folder.keep_damaged(&path)?);
        }
    }
    Ok(damage)
}

/// The files of the database's log, oldest first.
fn logs(folder: &Folder) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut logs = Vec::new();
    for entry in fs::read_dir(folder.join("database"))? {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(|name| name.strip_suffix(".jnl")?.parse().ok());
        logs.extend(number.map(|number| (number, entry.path())));
    }
    logs.sort_unstable();
    Ok(logs)
}

/// Where the last batch ends that fjall can reach. It verifies their checksums itself.
fn readable_length(path: &Path) -> io::Result<u64> {
    let mut log = BufReader::with_capacity(BLOCK, File::open(path)?);
    let mut length = 0;
    loop {
        match skip_batch(&mut log) {
            Ok(Some(size)) => length += size,
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
            _ => return Ok(length),
        }
    }
}

/// Passes one batch of fjall's disk format 3 and gives its size, unless it is malformed.
fn skip_batch(log: &mut BufReader<File>) -> io::Result<Option<u64>> {
    // A tag, the number of items, and a sequence number.
    let mut start = [0; 13];
    log.read_exact(&mut start)?;
    let [1, a, b, c, d, ..] = start else { return Ok(None) };
    let mut size = 26;
    for _ in 0..u32::from_le_bytes([a, b, c, d]) {
        // A tag, the kinds of value and of compression, a keyspace, and the lengths of the key, the
        // value, and the value as stored.
        let mut item = [0; 21];
        log.read_exact(&mut item)?;
        let [2, 0..=2, 0..=1, .., k, l, _, _, _, _, a, b, c, d] = item else { return Ok(None) };
        let body = u64::from(u16::from_le_bytes([k, l])) + u64::from(u32::from_le_bytes([a, b, c, d]));
        log.seek_relative(body.cast_signed())?;
        size += 21 + body;
    }
    // A tag, a checksum, and the mark.
    let mut end = [0; 13];
    log.read_exact(&mut end)?;
    Ok((matches!(end, [3, ..]) && end.ends_with(END_MARK)).then_some(size))
}

/// A torn write is the last thing in its file, so the end of a batch after it means damage.
fn has_batch_after(path: &Path, offset: u64) -> io::Result<bool> {
    let mut log = BufReader::with_capacity(BLOCK, File::open(path)?);
    log.seek(SeekFrom::Start(offset))?;
    // A new file is 64 MiB of zeros, which are quicker to compare than to search.
    let zeros = vec![0; BLOCK];
    loop {
        let block = log.fill_buf()?;
        let size = block.len();
        if size == 0 || !zeros.starts_with(block) && block.windows(END_MARK.len()).any(|it| it == END_MARK) {
            return Ok(size > 0);
        }
        log.consume(size);
    }
}
