use std::fs;
use std::os::unix::fs::PermissionsExt;

use gate_proxy::agents::credentials::Keys;

use crate::{policy, trusting};

#[test]
fn made_keys_are_private_last_and_are_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state");
    let base = trusting("https://login.example.com", "");
    let making = policy(&format!("{base}state: {{ dir: '{}' }}", state.display()), &[]);
    let first = Keys::load(&making).unwrap();
    let modes = fs::read_dir(&state)
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600, 0o600]);

    let naming = format!(
        "{base}signing_key: '{0}/signing.pem'\nsecret_key: {{ file: '{0}/secret.key' }}",
        state.display()
    );
    let stored = first.secrets.encrypt(b"", b"kept").unwrap();
    for later in [Keys::load(&making).unwrap(), Keys::load(&policy(&naming, &[])).unwrap()] {
        assert_eq!(later.signing.jwks(), first.signing.jwks());
        assert_eq!(later.secrets.decrypt(b"", &stored).unwrap(), b"kept");
    }

    fs::write(state.join("secret.key"), "cut").unwrap();
    assert!(Keys::load(&making).unwrap_err().to_string().contains("secret.key"));
    assert_eq!(fs::read(state.join("secret.key")).unwrap(), b"cut");
}
