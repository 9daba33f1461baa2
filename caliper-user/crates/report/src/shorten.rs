//! Making text fit a number of terminal columns, losing what matters least.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: &str = "...";

/// Keeps the start.
pub fn end_cut(text: &str, width: usize) -> String {
    cut(text, width, |room| room)
}

/// Keeps the end, where a path has its file's name.
pub fn start_cut(text: &str, width: usize) -> String {
    cut(text, width, |_| 0)
}

/// `FILE:LINE` with the file's base name.
pub fn source_line((file, line): (&str, u32)) -> String {
    format!("{}:{line}", file.rsplit('/').next().unwrap_or(file))
}

/// Shortens a C++ or Rust name: first its parameters, then its template arguments from the
/// innermost out, and only then its middle.
pub fn function(name: &str, width: usize) -> String {
    let mut name = name.to_owned();
    if name.width() > width {
        name = without_parameters(&name);
    }
    for depth in (0..3).rev() {
        if name.width() > width {
            name = without_nested(&name, ['<', '>'], depth);
        }
    }
    cut(&name, width, |room| room / 3)
}

pub fn without_parameters(name: &str) -> String {
    // These brackets are part of the name: Go's receivers, and C++'s unnamed scopes.
    if name.contains(".(") {
        name.to_owned()
    } else {
        without_nested(
            &name.replace("(anonymous namespace)", "{anonymous}"),
            ['(', ')'],
            0,
        )
    }
}

/// Empties the brackets that lie within `kept` others. A name whose brackets do not pair up, as
/// `operator<<`, stays as it is.
fn without_nested(name: &str, [open, close]: [char; 2], kept: usize) -> String {
    // The brackets that begin Rust's `<T as Trait>::f` hold the name itself.
    let mut kept_now = kept + usize::from(open == '<' && name.starts_with('<'));
    let (mut short, mut hidden, mut depth) = (String::new(), String::new(), 0usize);
    let mut previous = ' ';
    for c in name.chars() {
        if c == close && !(c == '>' && previous == '-') {
            let Some(outer) = depth.checked_sub(1) else {
                return name.to_owned();
            };
            depth = outer;
            if depth == kept_now {
                short += if hidden.len() > GAP.len() {
                    GAP
                } else {
                    &hidden
                };
                hidden.clear();
            }
            if depth == 0 {
                kept_now = kept;
            }
        }
        (if depth > kept_now {
            &mut hidden
        } else {
            &mut short
        })
        .push(c);
        depth += usize::from(c == open);
        previous = c;
    }
    if depth == 0 { short } else { name.to_owned() }
}

/// `head` says how much of the room goes to the start of the text.
fn cut(text: &str, width: usize, head: impl Fn(usize) -> usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(GAP.len());
    let start: String = within(text.chars(), head(room)).collect();
    let end: Vec<char> = within(text.chars().rev(), room - head(room)).collect();
    start
        .chars()
        .chain(GAP.chars())
        .chain(end.into_iter().rev())
        .collect()
}

fn within(chars: impl Iterator<Item = char>, width: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    chars.take_while(move |c| {
        used += c.width().unwrap_or(0);
        used <= width
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_lose_arguments_before_they_lose_the_name() {
        let cpp = "std::vector<std::pair<int, std::string>, std::allocator<std::pair<int, std::string> > >::push_back(std::pair<int, std::string> const&)";
        assert_eq!(function(cpp, 200), cpp);
        assert_eq!(
            function(cpp, 70),
            "std::vector<std::pair<...>, std::allocator<...> >::push_back(...)"
        );
        assert_eq!(function(cpp, 40), "std::vector<...>::push_back(...)");
        let rust =
            "<alloc::vec::Vec<fn(u8) -> core::option::Option<u32>> as core::ops::Drop>::drop";
        assert_eq!(
            function(rust, 50),
            "<alloc::vec::Vec<...> as core::ops::Drop>::drop"
        );
        assert_eq!(
            function("some::long::namespace::operator<<", 21),
            "some::...::operator<<"
        );
        assert_eq!(function("名前名前名前名前", 10).width(), 9);
    }
}
