//! Keys, from the bytes that a terminal sends.
//!
//! crossterm's reader is not used: it spins for good on a terminal that has hung up, waits in the
//! middle of a sequence, and installs a signal handler.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Enter,
    Escape,
    Backspace,
    Tab,
    BackTab,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    /// Ctrl-L.
    Redraw,
}

/// Whether the bytes end inside an escape sequence, or in an Esc that could begin one.
pub fn is_unfinished(bytes: &[u8]) -> bool {
    match bytes
        .iter()
        .rposition(|&byte| byte == 0x1b)
        .map(|at| &bytes[at + 1..])
    {
        Some([]) => true,
        Some([b'[' | b'O', rest @ ..]) => !rest.iter().any(|byte| (b'@'..=b'~').contains(byte)),
        _ => false,
    }
}

/// Keys that have no use here are left out.
pub fn parse(bytes: &[u8]) -> Vec<Key> {
    let text = String::from_utf8_lossy(bytes);
    let (mut chars, mut keys) = (text.chars().peekable(), Vec::new());
    while let Some(first) = chars.next() {
        keys.push(match first {
            '\x1b' if chars.next_if(|next| matches!(next, '[' | 'O')).is_some() => {
                let mut parameters = String::new();
                while let Some(next) = chars.next_if(|next| (' '..='?').contains(next)) {
                    parameters.push(next);
                }
                match (parameters.as_str(), chars.next()) {
                    (_, Some('A')) => Key::Up,
                    (_, Some('B')) => Key::Down,
                    (_, Some('C')) => Key::Right,
                    (_, Some('D')) => Key::Left,
                    (_, Some('Z')) => Key::BackTab,
                    (_, Some('H')) | ("1" | "7", Some('~')) => Key::Home,
                    (_, Some('F')) | ("4" | "8", Some('~')) => Key::End,
                    ("5", Some('~')) => Key::PageUp,
                    ("6", Some('~')) => Key::PageDown,
                    _ => continue,
                }
            }
            '\x1b' => Key::Escape,
            '\r' | '\n' => Key::Enter,
            '\t' => Key::Tab,
            '\x08' | '\x7f' => Key::Backspace,
            '\x0c' => Key::Redraw,
            _ if first.is_control() => continue,
            _ => Key::Char(first),
        });
    }
    keys
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Key::*;
    use super::*;

    #[test]
    fn sequences_of_both_cursor_modes_are_keys_and_unknown_ones_are_nothing() {
        assert_eq!(
            parse("\x1b[A\x1bOB\x1b[1;5C\x1b[6~\x1b[15~é\x1b\x1b[Z\x1bq\r".as_bytes()),
            [
                Up,
                Down,
                Right,
                PageDown,
                Char('é'),
                Escape,
                BackTab,
                Escape,
                Char('q'),
                Enter
            ]
        );
    }

    #[test]
    fn a_sequence_is_unfinished_until_its_last_byte() {
        let ends = (0..=5).map(|length| is_unfinished(&b"j\x1b[6~"[..length]));
        assert_eq!(
            Vec::from_iter(ends),
            [false, false, true, true, true, false]
        );
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn no_bytes_type_a_control_character(bytes in prop::collection::vec(any::<u8>(), 0..64)) {
            let keys = parse(&bytes);
            prop_assert!(keys.len() <= bytes.len());
            prop_assert!(!keys.iter().any(|key| matches!(key, Char(typed) if typed.is_control())));
        }
    }
}
