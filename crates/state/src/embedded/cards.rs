//! Approved agent cards in the embedded store: one file each, as the agent sent it.

use std::{
    fs,
    io::{self, Write},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use super::folder::{Folder, if_found};
use crate::{
    BackupError, Unavailable,
    backup::{Item, Writer},
};

const SUFFIX: &str = ".json";

/// The folder `cards`, which is made with its first card. Every method blocks.
#[derive(Clone)]
pub(super) struct Cards(Arc<Path>);

impl Cards {
    pub(super) fn within(folder: &Folder) -> Self {
        Self(folder.join("cards").into())
    }

    pub(super) fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        if_found(fs::read(self.path(name)?))
    }

    pub(super) fn write(&self, name: &str, card: &[u8]) -> io::Result<()> {
        let path = self.path(name)?;
        let draft = path.with_extension("new");
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&draft, card)?;
        fs::rename(draft, path)
    }

    pub(super) fn import(&self, name: &str, card: &[u8]) -> io::Result<()> {
        if self.path(name)?.try_exists()? { Ok(()) } else { self.write(name, card) }
    }

    pub(super) fn export(&self, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
        for name in &self.names("").map_err(Unavailable::from)? {
            if let Some(card) = self.read(name).map_err(Unavailable::from)? {
                out.write(&Item::Card { name, card: &card })?;
            }
        }
        Ok(())
    }

    /// The names in and below a subfolder. An agent's name may hold slashes.
    fn names(&self, subfolder: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in if_found(fs::read_dir(self.0.join(subfolder)))?.into_iter().flatten() {
            let entry = entry?;
            let name = format!("{subfolder}{}", entry.file_name().display());
            if entry.file_type()?.is_dir() {
                names.extend(self.names(&format!("{name}/"))?);
            } else {
                names.extend(name.strip_suffix(SUFFIX).map(str::to_owned));
            }
        }
        Ok(names)
    }

    /// A name may come from a backup, so it is not trusted to stay inside.
    fn path(&self, name: &str) -> io::Result<PathBuf> {
        let file = PathBuf::from([name, SUFFIX].concat());
        if file.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other(format!("the name {name:?} leads out of the folder of cards")));
        }
        Ok(self.0.join(file))
    }
}
