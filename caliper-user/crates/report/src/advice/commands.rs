//! Commands other than `report` that read the same data as the advice did.

use caliper_base::text::shell_words;
use itertools::{Itertools, chain};

use super::subject::Subject;

impl Subject<'_> {
    pub fn query(&self, sql: &str) -> String {
        let words = ["caliper query".into(), shell_words(&[sql.to_owned()])];
        chain(&words, &self.source).join(" ")
    }

    /// Compares two times of the data, which the `options` give. `None` unless it is one database.
    pub fn diff(&self, options: &[String]) -> Option<String> {
        let words = self.source.iter().map(String::as_str);
        let (filters, names): (Vec<_>, Vec<_>) = words.partition(|text| text.starts_with('-'));
        let name = names.into_iter().at_most_one().ok()?.unwrap_or("latest");
        let is_time = |text: &&str| text.starts_with("--since") || text.starts_with("--until");
        let filters = filters.into_iter().filter(|text| !is_time(text));
        let options = shell_words(options);
        Some(chain!(["caliper diff", name, name], filters, [&*options]).join(" "))
    }
}
