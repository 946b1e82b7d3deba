//! One line of the benchmark report.

#[derive(Clone, Debug)]
pub struct Row {
    pub case: String,
    pub measured: String,
    /// Empty for a baseline, which is there only to compare with.
    pub target: String,
    /// `None` where there is no target.
    pub met: Option<bool>,
}

impl Row {
    pub fn judged(case: &str, measured: String, target: &str, met: bool) -> Self {
        Self { case: case.to_owned(), measured, target: target.to_owned(), met: Some(met) }
    }

    pub fn plain(case: &str, measured: String) -> Self {
        Self { case: case.to_owned(), measured, target: String::new(), met: None }
    }
}
