//! Untrusted text: names, paths and arguments chosen by whoever made a process or a file.

use std::borrow::Cow;
use std::fmt::Write;

/// Decodes a name. Bytes that are not UTF-8 become `\xNN`, so that different names stay different.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            // Writing to a String cannot fail.
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Spells out the characters that would act on a terminal or break a line.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_active) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_active(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Control characters, line separators and the marks that reorder text.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Adds a function's name as the `stack` column spells it.
pub fn push_stack_name(stack: &mut String, function: &str, kernel: bool) {
    if function.contains(';') {
        stack.push_str(&function.replace(';', ","));
    } else {
        stack.push_str(function);
    }
    if kernel {
        stack.push_str("_[k]");
    }
}

/// A command as a shell would take it.
pub fn shell_words(words: &[String]) -> String {
    let quoted = words
        .iter()
        .map(|word| shlex::try_quote(word).unwrap_or(word.into()));
    quoted.collect::<Vec<_>>().join(" ")
}

/// Text as SQL would take it.
pub fn sql_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
