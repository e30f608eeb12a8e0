use gate_state::*;

use crate::place::*;

crate::both!(a_card_outlasts_its_gateway, an_import_leaves_a_stored_card_alone);

async fn a_card_outlasts_its_gateway(place: Place) {
    let store = place.open().await;
    assert_eq!(store.card("a.b-1").await, Ok(None));
    let large = vec![0xff; 1 << 20];
    for (name, card) in [("a.b-1", &b"first"[..]), ("a.b-2", &large), ("a.b-1", b"signed anew")] {
        store.keep_card(name, card).await.unwrap();
    }
    drop(store);
    let store = place.open().await;
    assert_eq!(store.card("a.b-1").await, Ok(Some("signed anew".into())));
    assert!(store.card("a.b-2").await == Ok(Some(large)));
    assert_eq!(store.card("a.b-3").await, Ok(None));
}

async fn an_import_leaves_a_stored_card_alone(place: Place) {
    let (store, mut file) = (place.open().await, Vec::new());
    store.keep_card("a-1", b"older").await.unwrap();
    assert_eq!(store.export(&mut file).await.unwrap(), Contents { cards: 1, ..Contents::default() });
    store.keep_card("a-1", b"newer").await.unwrap();
    store.import(file.as_slice()).await.unwrap();
    assert_eq!(store.card("a-1").await, Ok(Some("newer".into())));
}

#[tokio::test]
async fn a_name_cannot_lead_out_of_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::embedded(folder.path(), Settings::default()).unwrap();
    store.keep_card("team/inside", b"{}").await.unwrap();
    for name in ["../outside", "team/../../outside", folder.path().join("outside").to_str().unwrap()] {
        assert!(store.keep_card(name, b"{}").await.is_err());
    }
    assert!(folder.path().join("cards/team/inside.json").exists());
    assert!(!folder.path().join("outside.json").exists());
}
