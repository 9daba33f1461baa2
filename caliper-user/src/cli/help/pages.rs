//! Help that is written by hand, in files with a `# name` line before each page.

/// What `-h` prints. No line is longer than [`WIDTH`], and no page than 23 lines.
pub const BRIEF: &str = include_str!("brief.txt");
/// For each measurement, paragraphs: its question, what it does, how to read it, and examples.
pub const MEASUREMENTS: &str = include_str!("measurements.txt");

pub const WIDTH: usize = 80;

pub fn page(file: &'static str, name: &str) -> Option<&'static str> {
    let mut pages = file.trim_start_matches("# ").split("\n# ");
    let page = pages.find_map(|page| page.strip_prefix(name)?.strip_prefix('\n'));
    page.map(str::trim_end)
}

/// `text` in lines of at most [`WIDTH`], as far as its words allow. `lead` starts the first line,
/// and as many spaces the others.
pub fn wrapped(lead: &str, text: &str) -> String {
    let mut lines = vec![lead.to_owned()];
    for word in text.split_whitespace() {
        let width = |line: &String| line.chars().count();
        match lines.last_mut() {
            Some(line) if width(line) == lead.len() => line.push_str(word),
            Some(line) if width(line) + word.chars().count() < WIDTH => line.extend([" ", word]),
            _ => lines.push(format!("{:1$}{word}", "", lead.len())),
        }
    }
    lines.join("\n")
}
