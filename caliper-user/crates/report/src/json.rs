//! The JSON documents of `advise` and `diff`.

use std::io::Write;

use anyhow::Result;
use caliper_base::text::is_active;

/// Any value, indented, with the characters escaped that would act on a terminal.
pub fn write_document(out: &mut dyn Write, document: &serde_json::Value) -> Result<()> {
    let mut text = Vec::new();
    for c in serde_json::to_string_pretty(document)?.chars() {
        // A line break inside a string is escaped already.
        if c != '\n' && is_active(c) {
            write!(text, "\\u{:04x}", u32::from(c))?;
        } else {
            write!(text, "{c}")?;
        }
    }
    text.push(b'\n');
    Ok(out.write_all(&text)?)
}
