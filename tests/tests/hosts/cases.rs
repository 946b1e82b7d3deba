//! The calls that every host makes: `tests/hosts/cases.txt`, and seeded ones with extreme numbers.

use std::fmt::Display;
use std::fs;

use anyhow::Result;
use rampmeter_tests::repository;
use tempfile::NamedTempFile;

use crate::native;

pub struct Call<'a> {
    pub name: &'a str,
    pub words: Vec<&'a str>,
    /// Those of the words that are numbers.
    pub numbers: Vec<u64>,
}

impl<'a> Call<'a> {
    fn parse(line: &'a str) -> Self {
        let mut words: Vec<_> = line.split(' ').collect();
        let numbers = words.iter().filter_map(|word| word.parse().ok()).collect();
        Self { name: words.remove(0), words, numbers }
    }
}

pub fn spaced<T: Display>(values: impl IntoIterator<Item = T>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(" ")
}

pub fn or_none(value: Option<u64>) -> String {
    value.map_or("none".to_owned(), |value| value.to_string())
}

/// Each call with the native core's answer.
pub struct Cases(Vec<(String, String)>);

impl Cases {
    /// Fails if the native core contradicts an answer in the file.
    pub fn load() -> Result<Self> {
        let text = fs::read_to_string(repository().join("tests/hosts/cases.txt"))? + &seeded();
        let (mut native, mut cases) = (native::Host::default(), Vec::new());
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (call, written) = line.split_once(" => ").unzip();
            let call = call.unwrap_or(line);
            let answer = native.answer(&Call::parse(call)).unwrap_or("error".to_owned());
            assert_eq!(answer, written.unwrap_or(&answer), "natively: {call}");
            cases.push((call.to_owned(), answer));
        }
        Ok(Self(cases))
    }

    pub fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        self.0.iter().map(|(call, _)| Call::parse(call))
    }

    /// The calls alone, one on each line.
    pub fn file(&self) -> Result<NamedTempFile> {
        let file = NamedTempFile::new()?;
        fs::write(&file, self.0.iter().map(|(call, _)| format!("{call}\n")).collect::<String>())?;
        Ok(file)
    }

    pub fn check(&self, answers: &str) {
        for (answer, (call, native)) in answers.lines().zip(&self.0) {
            assert_eq!(answer, native, "{call}");
        }
        assert_eq!(answers.lines().count(), self.0.len());
    }
}

/// No argument may make the component trap, or overflow the native core.
fn seeded() -> String {
    // `w` is any 64-bit number, `n` any 32-bit one, and `s` a small one.
    const SHAPES: [&str; 14] = [
        "jitter w w",
        "delay full w w n n w",
        "delay equal w w n s w",
        "delay decorrelated w w n n w",
        "create n n s s",
        "create s s s s",
        "take w s",
        "take w n",
        "take-many w s w s w n",
        "tokens w",
        "throttled w w w w w",
        "set-limit w n n s s",
        "save",
        "schedule waiter n s n n w",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut lines = String::new();
    for _ in 0..2_000 {
        let shape = SHAPES[rng.usize(..SHAPES.len())];
        let words = shape.split(' ').map(|word| {
            let bits = match word {
                "w" => 64,
                "n" => 32,
                "s" => 6,
                _ => return word.to_owned(),
            };
            let largest = u64::MAX >> (64 - bits);
            let anywhere = rng.u64(..=largest) >> rng.u32(..bits);
            (if rng.u8(..10) == 0 { largest } else { anywhere }).to_string()
        });
        lines += &(spaced(words) + "\n");
    }
    lines
}
