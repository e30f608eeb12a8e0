use std::fs;
use std::path::PathBuf;

use super::*;

/// An agent, a gateway that pins nothing, and the digest of the card that the agent has since changed.
async fn changed() -> (Mock, Gate, String) {
    let mock = Mock::start(&card(&["verify"])).await;
    let gate = Gate::start(json!({ "a": { "url": mock.url() } })).await;
    gate.check().await;
    let digest = gate.upstream("a").card().await.unwrap().digest();
    mock.set_card(&card(&["pay"]));
    (mock, gate, digest)
}

fn pinning(mock: &Mock, digest: &str) -> Value {
    json!({ "a": { "url": mock.url(), "card": { "sha256": digest } } })
}

/// Where the first release put it.
fn file_of(gate: &Gate, digest: &str) -> PathBuf {
    gate.folder.path().join(format!("state/cards/a-{digest}.json"))
}

#[tokio::test]
async fn a_stored_card_is_used_only_if_it_meets_its_pin() {
    let (mock, gate, digest) = changed().await;
    let (file, gate) = (file_of(&gate, &digest), gate.restart(pinning(&mock, &digest)).await);
    assert!(gate.upstream("a").card().await.is_err());

    fs::create_dir(file.parent().unwrap()).unwrap();
    for stored in [card(&["admin"]).to_string(), "{".into()] {
        fs::write(&file, stored).unwrap();
        assert!(gate.upstream("a").card().await.is_err());
    }
    fs::write(&file, card(&["verify"]).to_string()).unwrap();
    assert_eq!(skills(&gate.card("all", "a").await), ["verify"]);
}

#[tokio::test]
async fn a_card_that_is_pinned_late_is_stored_as_soon_as_the_store_takes_it() {
    let (mock, open, digest) = changed().await;
    let folder = file_of(&open, &digest).parent().unwrap().to_owned();
    assert!(!folder.exists());
    fs::write(&folder, "in the way").unwrap();
    let gate = open.reload(pinning(&mock, &digest), json!([])).await;
    gate.check().await;
    assert_eq!(skills(&gate.card("all", "a").await), ["verify"]);

    fs::remove_file(&folder).unwrap();
    gate.check().await;
    // A store that loses it, as Redis may, gets it again.
    fs::remove_file(file_of(&gate, &digest)).unwrap();
    gate.check().await;
    drop(open);
    assert_eq!(skills(&gate.restart(pinning(&mock, &digest)).await.card("all", "a").await), ["verify"]);
}
