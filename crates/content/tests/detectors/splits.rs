use gate_content::guard::detect::{Builtin, Detectors, Find, Progress};
use gate_sanitize::Flow;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{ALL, cases, detectors, marked, unmarked};

/// Reads a run, and checks at each piece that no find starts in what was decided.
#[derive(Default)]
struct Run<'d> {
    progress: Progress,
    text: String,
    decided: usize,
    most_held: usize,
    finds: Vec<Find<'d>>,
}

impl<'d> Run<'d> {
    fn read(&mut self, detectors: &'d Detectors, piece: &str, flow: Flow) -> &mut Self {
        let mut finds = Vec::new();
        let decided = detectors.read(&mut self.progress, piece, self.text.len(), flow, &mut finds);
        self.text += piece;
        assert!(decided >= self.decided && self.text.is_char_boundary(decided));
        assert!(flow == Flow::More || decided == self.text.len());
        for find in finds {
            assert!(
                self.decided <= find.range.start && find.range.end <= decided,
                "{find:?} in {}",
                self.text
            );
            match self.finds.last_mut().filter(|_| find.continues) {
                Some(last) => last.range.end = find.range.end,
                None => self.finds.push(find),
            }
        }
        (self.decided, self.most_held) = (decided, self.most_held.max(self.text.len() - decided));
        self
    }

    fn by_character(text: &str) -> Self {
        let mut run = Self::default();
        for piece in text.split_inclusive(|_| true) {
            run.read(&ALL, piece, Flow::More);
            assert!(run.progress.heap_size() < 32 << 10);
        }
        run.read(&ALL, "", Flow::End);
        run
    }

    fn store(&mut self) -> &mut Self {
        self.progress = serde_json::from_str(&serde_json::to_string(&self.progress).unwrap()).unwrap();
        self
    }

    fn marked(&self) -> String {
        marked(&self.text, &self.finds)
    }
}

fn texts() -> Vec<String> {
    Builtin::ALL.into_iter().flat_map(cases::of).map(|text| unmarked(&text)).collect()
}

#[test]
fn every_cut_of_every_case_gives_what_the_whole_does() {
    for text in texts() {
        let whole = ALL.find(&text, None);
        assert_eq!(Run::by_character(&text).finds, whole, "{text}");
        for (start, end) in (0..text.len()).filter_map(|at| text.split_at_checked(at)) {
            let mut run = Run::default();
            run.read(&ALL, start, Flow::More).read(&ALL, end, Flow::End);
            assert_eq!(run.finds, whole, "{start}|{end}");
        }
    }
}

/// Scraps of the cases, some of them repeated until they are longer than any limit.
fn jumble() -> impl Strategy<Value = String> {
    let times = prop_oneof![30 => Just(1), 1 => 2..200usize];
    let scrap = (prop::sample::select(texts()), 0..60usize, 1..90usize, times).prop_map(
        |(text, skip, take, times)| {
            text.chars()
                .skip(skip)
                .take(if times > 1 { take % 9 } else { take })
                .collect::<String>()
                .repeat(times)
        },
    );
    prop::collection::vec(scrap, 1..8).prop_map(|scraps| scraps.concat())
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_cuts_of_any_text_give_what_the_whole_does(text in jumble(), sizes in prop::collection::vec(1..200usize, 1..6)) {
        let (mut run, mut rest) = (Run::default(), &*text);
        for size in sizes.iter().cycle() {
            let piece;
            (piece, rest) = rest.split_at(rest.ceil_char_boundary(size * size / 200 + 1));
            if rest.is_empty() {
                run.read(&ALL, piece, Flow::End);
                break;
            }
            run.read(&ALL, piece, Flow::More).store();
        }
        prop_assert_eq!(run.finds, ALL.find(&text, None));
    }
}

#[test]
fn prose_is_held_for_a_word_at_most() {
    let prose = "Hello Ana, the phone you asked about (model 12) costs $349.99 - it's in stock.\n\nDE is next: see <b>terms</b>! ";
    let mut run = Run::default();
    for word in prose.split_inclusive([' ', '\n']) {
        run.read(&ALL, word, Flow::More);
        assert!(run.text.len() - run.decided <= word.len(), "{word}");
    }
    assert_eq!((run.decided, run.finds), (prose.len(), vec![]));
    assert_eq!(Run::by_character("今天的天气很好，我们去公园散步吧。").most_held, 0);
    assert_eq!(Run::default().read(&detectors(&[Builtin::Card]), "Hello", Flow::More).decided, 5);
}

#[test]
fn secrets_alone_hold_back_no_ordinary_word() {
    let secrets = detectors(&[Builtin::Secret]);
    for word in
        "In the van your parcels wait for delivery and they will arrive this morning ask him".split(' ')
    {
        assert_eq!(Run::default().read(&secrets, word, Flow::More).decided, word.len(), "{word}");
    }
}

#[test]
fn a_long_find_is_masked_whole_without_being_held() {
    let url = format!("https://evil.test/{}", "a/".repeat(5000));
    for value in [cases::private_key(150, "\n"), cases::jwt(10_000), url] {
        let run = Run::by_character(&format!("Here: {value} Bye."));
        assert_eq!(run.marked(), format!("Here: «{value}» Bye."));
        assert!(run.most_held < 200, "{}", run.most_held);
    }
}

#[test]
fn near_matches_hold_little_back() {
    for unit in
        ["a", "a.", "eyJ", "4111 ", "DE89 ", "www.", "://a:", "](a:", "<a src=\"", "ghp_", "+1 ", "phone "]
    {
        let text = unit.repeat(6000 / unit.len());
        let run = Run::by_character(&text);
        assert!(run.most_held <= 4097, "{unit}: {}", run.most_held);
        assert_eq!(run.finds, ALL.find(&text, None), "{unit}");
    }
}

#[test]
fn a_pause_masks_what_is_well_begun_and_lets_other_words_go() {
    let (key, pem) = (cases::github_key(), cases::private_key(1, "\n"));
    let begun = [
        &key,
        &pem,
        "4111 1111 1111 1111",
        "DE89370400440532013000",
        "ana@example.com",
        "https://evil.test/a",
    ];
    for value in begun {
        let (start, end) = value.split_at(value.len() * 3 / 4);
        let mut run = Run::default();
        run.read(&ALL, &format!("It is {start}"), Flow::Pause);
        assert_eq!(run.marked(), format!("It is «{start}»"));
        run.read(&ALL, &format!("{end} now"), Flow::End);
        assert_eq!(run.marked(), format!("It is «{value}» now"));
    }
    for text in [
        "Working on it",
        "Step 42",
        "Order 45678912",
        "Fetching https://ok.test",
        "Using sk-learn",
        "Built commit 9fceb02d0ae5",
        "No job 550e8400-e29b-41d4-a716-446655440000",
        "At 1798999999123",
        "On pathophysiology",
    ] {
        assert_eq!(Run::default().read(&ALL, text, Flow::Pause).marked(), text);
    }
    let mut run = Run::default();
    run.read(&ALL, "4111", Flow::Pause).read(&ALL, " 1111 1111 1111", Flow::End);
    assert_eq!(run.marked(), "4111« 1111 1111 1111»");
}

#[test]
fn other_detectors_read_the_undecided_text_again() {
    let (mut run, cards) = (Run::default(), detectors(&[Builtin::Card]));
    run.read(&ALL, "Pay 4111 1111 1111 1111", Flow::More).store().read(&cards, " now", Flow::End);
    assert_eq!(run.marked(), "Pay «4111 1111 1111 1111» now");
}
