//! The state folder itself: its lock, its format version, and the files that were found damaged.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use crate::{FORMAT_VERSION, OpenError, clock};

/// The folder of an embedded store, which need not exist yet.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

/// Keeps other stores out of a folder until it is dropped.
pub(super) struct FolderLock(File);

impl Drop for FolderLock {
    /// Closing the file is not enough while a child process that is being started holds a copy of it.
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

impl Folder {
    /// The folder at `dir`.
    pub fn at(dir: &Path) -> Self {
        Self(dir.to_owned())
    }

    /// Whether it holds a store that may depend on keys: one from an earlier release, one that has
    /// taken an import, or one on which [`mark_used`](Self::mark_used) was called.
    pub fn is_used(&self) -> io::Result<bool> {
        Ok(self.join("format").try_exists()? && !self.join("unused").try_exists()?)
    }

    /// Notes that what is stored here depends on keys from now on.
    pub fn mark_used(&self) -> io::Result<()> {
        if_found(fs::remove_file(self.join("unused"))).map(drop)
    }

    pub(super) fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Locks the `format` file, and checks or writes the version in it.
    pub(super) fn lock(&self) -> Result<FolderLock, OpenError> {
        let failed = |error| self.unusable(error);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(failed)?;
        let mut file =
            File::options().read(true).append(true).create(true).open(self.join("format")).map_err(failed)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(self.0.clone()),
            TryLockError::Error(error) => failed(error),
        })?;
        match io::read_to_string(&file).map_err(failed)?.trim() {
            "" => {
                if !self.join("database").exists() {
                    fs::write(self.join("unused"), "").map_err(failed)?;
                }
                writeln!(file, "{FORMAT_VERSION}").and_then(|()| file.sync_all()).map_err(failed)?;
            }
            found if found == FORMAT_VERSION.to_string() => {}
            found => return Err(OpenError::Version(found.escape_debug().to_string())),
        }
        Ok(FolderLock(file))
    }

    pub(super) fn unusable(&self, cause: impl ToString) -> OpenError {
        OpenError::Unusable { place: self.0.display().to_string(), cause: cause.to_string() }
    }

    /// Fails if the disk could not take a few more writes.
    pub(super) fn check_room(&self) -> io::Result<()> {
        let path = self.join("probe");
        let written = fs::write(&path, vec![1; 1 << 20]);
        written.and(fs::remove_file(path))
    }

    /// A reminder for the operator, since the process that found the damage may not have lived to tell.
    pub(super) fn earlier_damage(&self) -> io::Result<Option<String>> {
        let path = self.join("damaged");
        let words = "holds damaged files, in which state was lost earlier. Remove it once that is dealt with";
        Ok(path.try_exists()?.then(|| format!("{} {words}", path.display())))
    }

    /// Copies a damaged file to `damaged/`, and words that for the operator.
    pub(super) fn keep_damaged(&self, file: &Path) -> io::Result<String> {
        // Named for when it was written, so that a start which keeps failing makes one copy.
        let written = clock::moment(fs::metadata(file)?.modified()?);
        let name = format!("damaged/{written}-{}", file.file_name().unwrap_or_default().display());
        fs::create_dir_all(self.join("damaged"))?;
        fs::copy(file, self.join(&name))?;
        File::open(self.join(&name))?.sync_all()?;
        Ok(format!(
            "{} is damaged, and state that it held is lost. A copy is in {}. Import a backup, if there is one",
            file.display(),
            self.join(&name).display()
        ))
    }
}

/// Gives `None` for a file that does not exist.
pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
