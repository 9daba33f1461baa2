//! One line of `caliper info`.

pub struct Row {
    pub name: String,
    pub text: String,
    /// Further lines.
    pub details: Vec<String>,
    /// Whether plain `caliper info` shows it.
    pub prominent: bool,
    /// Whether it is what the word names, though in another spelling.
    pub is_named: bool,
}

pub fn row(name: impl Into<String>, text: impl Into<String>) -> Row {
    Row {
        name: name.into(),
        text: text.into(),
        details: Vec::new(),
        prominent: true,
        is_named: false,
    }
}

/// Searches take `_` for `-`, and the `.` of the vendors' manuals for libpfm4's `:`.
pub fn fold(text: &str) -> String {
    text.to_lowercase().replace('_', "-").replace('.', ":")
}
