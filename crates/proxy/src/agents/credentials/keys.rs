//! The gateway's own keys: those in the policy, or else ones that it makes once in `state.dir`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use gate_identity::{CryptoFailure, KeyError, Secret, SecretKeys, SigningKeys, random_token};
use gate_policy::{Policy, State};

/// `signing_key` and `secret_key`, ready for use.
#[derive(Clone, Debug)]
pub struct Keys {
    /// Signs identity tokens and cards.
    pub signing: SigningKeys,
    /// Seals ids and encrypts what is stored.
    pub secrets: SecretKeys,
}

/// Why the gateway has no keys.
#[derive(Debug, thiserror::Error)]
pub enum KeysError {
    /// A key file in `state.dir` cannot be read or made.
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    /// The named setting or file holds no usable key.
    #[error("{0}: {1}")]
    Unusable(String, KeyError),
}

impl Keys {
    /// A damaged key file is an error. It is never replaced, since every sealed id depends on it.
    pub fn load(policy: &Policy) -> Result<Self, KeysError> {
        let signing = Source { setting: "signing_key", file: "signing.pem", make: SigningKeys::generate_pem };
        let secret =
            Source { setting: "secret_key", file: "secret.key", make: || random_token().map(Secret::new) };
        Ok(Self {
            signing: signing.load(&policy.signing_key, &policy.state, SigningKeys::from_pems)?,
            secrets: secret.load(&policy.secret_key, &policy.state, SecretKeys::new)?,
        })
    }
}

struct Source {
    setting: &'static str,
    file: &'static str,
    make: fn() -> Result<Secret, CryptoFailure>,
}

impl Source {
    fn load<T>(
        &self,
        given: &[Secret],
        state: &State,
        parse: fn(&[Secret]) -> Result<T, KeyError>,
    ) -> Result<T, KeysError> {
        let ([], State::Dir(folder)) = (given, state) else {
            return parse(given).map_err(|error| KeysError::Unusable(self.setting.to_owned(), error));
        };
        let path = folder.join(self.file);
        let read = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.create(folder, &path).and_then(|()| fs::read(&path))
            }
            read => read,
        };
        let bytes = read.map_err(|error| KeysError::File(path.clone(), error))?;
        // As `{ file: PATH }` reads it, so that a policy can later name this file.
        let key = Secret::new(bytes.strip_suffix(b"\n").unwrap_or(&bytes));
        parse(&[key]).map_err(|error| KeysError::Unusable(path.display().to_string(), error))
    }

    /// The file appears whole or not at all, with mode 0600. If another process is first, its key wins.
    fn create(&self, folder: &Path, path: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all((self.make)().map_err(io::Error::other)?.expose())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
            _ => File::open(folder)?.sync_all(),
        }
    }
}
