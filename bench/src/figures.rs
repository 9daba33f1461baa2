//! The same figure from several rounds.

#[derive(Clone, Debug, Default)]
pub struct Figure(Vec<f64>);

impl Figure {
    pub fn add(&mut self, value: f64) {
        self.0
            .insert(self.0.partition_point(|&other| other < value), value);
    }

    pub fn median(&self) -> f64 {
        let count = self.0.len();
        self.0
            .get(count / 2)
            .map_or(f64::NAN, |upper| (upper + self.0[(count - 1) / 2]) / 2.0)
    }

    /// The median, with the least and the most unless they look the same. A dash if there is none.
    pub fn show(&self, decimals: usize) -> String {
        let (Some(least), Some(most)) = (self.0.first(), self.0.last()) else {
            return "-".to_owned();
        };
        match [self.median(), *least, *most].map(|value| format!("{value:.decimals$}")) {
            [median, least, most] if least == most => median,
            [median, least, most] => format!("{median} ({least} to {most})"),
        }
    }
}

/// A row of a Markdown table.
pub fn row<S: AsRef<str>>(cells: impl IntoIterator<Item = S>) {
    let cells: Vec<_> = cells
        .into_iter()
        .map(|cell| cell.as_ref().to_owned())
        .collect();
    println!("| {} |", cells.join(" | "));
}

pub fn head(titles: &[&str]) {
    row(titles);
    println!("{}|", "|---".repeat(titles.len()));
}
