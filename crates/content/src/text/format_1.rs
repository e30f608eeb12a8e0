//! Reads what the first release stored about an artifact's text.
//!
//! A run is rebuilt by reading a made-up text that leaves it in the same place, and then what was held back.

use gate_sanitize::{Flow, Profile};
use serde::Deserialize;

use super::run::{Run, Texts};
use super::{OwnSecrets, TextChecks};

/// How far a right-to-left character reached, in characters.
const REACH: usize = 32;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StoredSeam {
    text: StoredContext,
    json: StoredPosition,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredContext {
    before: Option<char>,
    reach: usize,
    held: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredPosition {
    #[default]
    Start,
    Prose,
    Between {
        object: bool,
    },
    Literal {
        object: bool,
        escape: String,
        seam: Box<StoredSeam>,
    },
    Abandoned {},
}

impl StoredSeam {
    pub(super) fn into_run(self) -> Run {
        let (mut run, mut checks) = (Run::default(), TextChecks::new(Profile::Strip, OwnSecrets::default()));
        // The made-up text was delivered or never existed, so what is decided here is dropped.
        let _ = run.read(&Texts::of(&self.text()), Flow::More, &mut checks);
        run
    }

    fn text(&self) -> String {
        let opener = |object: &bool| if *object { "{" } else { "[" };
        let StoredContext { before, reach, held } = &self.text;
        let start = match &self.json {
            StoredPosition::Start | StoredPosition::Prose => {
                // The last character counts towards the distance.
                let letter = if *reach > 0 { "\u{5D0}" } else { "a" };
                let distance = if *reach > 0 { (REACH - 1).saturating_sub(*reach) } else { 0 };
                let prose = format!("{letter}{}{}", " ".repeat(distance), before.unwrap_or(' '));
                if before.is_some() || matches!(self.json, StoredPosition::Prose) {
                    prose
                } else {
                    String::new()
                }
            }
            StoredPosition::Between { object } => opener(object).to_owned(),
            StoredPosition::Abandoned {} => "{\"".to_owned(),
            StoredPosition::Literal { object, escape, seam } => {
                // A raw character that was held must follow a raw neighbour.
                let neighbour = before.filter(|c| !c.is_ascii() && escape.is_empty() && !held.is_empty());
                let inside = neighbour.map_or_else(|| escaped(&seam.text()), String::from);
                format!("{}\"{inside}{escape}", opener(object))
            }
        };
        start + held
    }
}

fn escaped(text: &str) -> String {
    text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
}
