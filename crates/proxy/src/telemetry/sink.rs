//! Where audit records end up: standard output, or a file that may be rotated under us.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(super) struct Sink {
    out: Box<dyn Write + Send>,
    /// The file's name, and the device and inode that it led to when it was opened.
    file: Option<(PathBuf, (u64, u64))>,
    /// How much of the first pending line a failed write left in `out`.
    torn: usize,
    /// `out` ends in part of a line that an earlier process or sink wrote.
    is_mid_line: bool,
}

impl Sink {
    pub(super) fn open(path: Option<&Path>) -> io::Result<Self> {
        let Some(path) = path else {
            // A descriptor of our own has no line buffer to hide a failure.
            let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            return Ok(Self { is_mid_line: ends_mid_line(Path::new("/dev/stdout")), ..Self::of(out) });
        };
        let file = OpenOptions::new().create(true).append(true).mode(0o640).open(path).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot open the audit log {}: {error}", path.display()))
        })?;
        let identity = identity(&file.metadata()?);
        Ok(Self {
            file: Some((path.to_owned(), identity)),
            is_mid_line: ends_mid_line(path),
            ..Self::of(file)
        })
    }

    pub(super) fn of(out: impl Write + Send + 'static) -> Self {
        Self { out: Box::new(out), file: None, torn: 0, is_mid_line: false }
    }

    /// Writes `batch` and removes the lines that are wholly written. What is left must be offered again.
    pub(super) fn write(&mut self, batch: &mut Vec<u8>) -> io::Result<()> {
        self.follow_rotation()?;
        if self.is_mid_line && !batch.is_empty() {
            self.out.write_all(b"\n")?;
            self.is_mid_line = false;
        }
        let mut done = self.torn;
        let result = loop {
            let Some(rest @ [_, ..]) = batch.get(done..) else { break Ok(()) };
            match self.out.write(rest) {
                Ok(0) => break Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => done += written,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // A parent process may have made our standard output non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                Err(error) => break Err(error),
            }
        };
        let whole = batch.iter().take(done).rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        batch.drain(..whole);
        self.torn = done - whole;
        result
    }

    /// Opens the name afresh if it no longer leads to our file, so rotation needs no signal.
    /// So too if the file was emptied under a torn line, which must then be written whole.
    fn follow_rotation(&mut self) -> io::Result<()> {
        if let Some((path, opened)) = &self.file
            && !fs::metadata(path).is_ok_and(|now| {
                identity(&now) == *opened && (!now.is_file() || now.len() >= self.torn as u64)
            })
        {
            *self = Self::open(Some(path))?;
        }
        Ok(())
    }
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Whether `path` is a plain file whose last line was cut short, as by a full disk.
fn ends_mid_line(path: &Path) -> bool {
    let last = fs::metadata(path).ok().filter(Metadata::is_file).and_then(|file| file.len().checked_sub(1));
    let mut byte = [b'\n'];
    last.is_some_and(|at| File::open(path).and_then(|file| file.read_exact_at(&mut byte, at)).is_ok())
        && byte != *b"\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_never_continues_a_line_that_an_earlier_process_left_torn() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("audit");
        for (before, after) in [("", "new\n"), ("old\n", "old\nnew\n"), ("old\nto", "old\nto\nnew\n")] {
            fs::write(&path, before).unwrap();
            Sink::open(Some(&path)).unwrap().write(&mut b"new\n".to_vec()).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), after);
        }
    }

    #[test]
    fn a_torn_record_is_continued_or_else_written_whole_to_an_emptied_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("audit");
        for left in ["to", ""] {
            fs::write(&path, "").unwrap();
            let mut sink = Sink { torn: 2, ..Sink::open(Some(&path)).unwrap() };
            fs::write(&path, left).unwrap();
            sink.write(&mut b"torn\nnext\n".to_vec()).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), "torn\nnext\n");
        }
    }
}
