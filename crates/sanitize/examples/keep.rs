//! Checks that cleaning leaves a corpus of real text alone, whole and one character at a time.
//!
//! `cargo run -p gate-sanitize --example keep -- FILE`, where each line of the file is `{"input": "..."}`.

use std::error::Error;

use gate_sanitize::{Cleaner, Flow, Pieces, Profile, Seam, Tail};

#[derive(serde::Deserialize)]
struct Case {
    input: String,
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: keep FILE")?;
    let corpus = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
    let (mut cases, mut damaged) = (0, 0);
    for line in corpus.lines() {
        let Case { input } = serde_json::from_str(line)?;
        cases += 1;
        let whole = Cleaner::new(Profile::Strip).clean(&input)?;
        if whole.is_some() || streamed(&input)? != input {
            damaged += 1;
            eprintln!("{path}:{cases}: damaged: {}", input.escape_default());
        }
    }
    println!("{cases} cases, {damaged} damaged");
    if cases == 0 || damaged > 0 { Err("the corpus did not pass".into()) } else { Ok(()) }
}

fn streamed(text: &str) -> Result<String, Box<dyn Error>> {
    let (mut cleaner, mut seam, mut tail) = (Cleaner::new(Profile::Strip), Seam::default(), Tail::default());
    let mut output = String::new();
    for piece in text.split_inclusive(|_| true).chain([""]) {
        let flow = if piece.is_empty() { Flow::End } else { Flow::More };
        output += &tail.read(Pieces::of(piece), flow, |step| cleaner.read(&mut seam, step))?.text;
    }
    Ok(output)
}
