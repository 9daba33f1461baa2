//! From the JVM's internal names to those of the source.

use caliper_base::text;

/// The JVM encodes each half of a surrogate pair by itself, as UTF-8 would a character.
pub fn text(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.to_owned();
    }
    let units = bytes.chunk_by(|_, next| next & 0xc0 == 0x80).map(|unit| {
        let first = unit[0] & if unit.len() == 1 { 0xff } else { 0x1f };
        let rest = unit[1..].iter();
        rest.fold(u16::from(first), |sum, byte| {
            sum << 6 | u16::from(byte & 0x3f)
        })
    });
    String::from_utf16(&Vec::from_iter(units)).unwrap_or_else(|_| text::from_bytes(bytes))
}

/// `com.acme.Work.six(int)`. `None` if the descriptor is none.
pub fn method(class: &str, name: &str, descriptor: &str) -> Option<String> {
    let (mut rest, mut parameters) = (descriptor.strip_prefix('(')?, Vec::new());
    while !rest.starts_with(')') {
        let element = rest.trim_start_matches('[');
        let brackets = "[]".repeat(rest.len() - element.len());
        let (kind, after) = element.split_at_checked(1)?;
        rest = after;
        let name = match kind {
            "B" => "byte",
            "C" => "char",
            "D" => "double",
            "F" => "float",
            "I" => "int",
            "J" => "long",
            "S" => "short",
            "Z" => "boolean",
            "L" => {
                let name;
                (name, rest) = after.split_once(';')?;
                name
            }
            _ => return None,
        };
        parameters.push(name.replace('/', ".") + &brackets);
    }
    let class = stable(class).replace('/', ".");
    Some(format!("{class}.{name}({})", parameters.join(", ")))
}

/// The name of a hidden class ends in its address, and that of a lambda may have a serial number.
fn stable(class: &str) -> &str {
    const LAMBDA: &str = "$$Lambda";
    let end = class.find(LAMBDA).map(|at| at + LAMBDA.len());
    let end = end
        .or_else(|| class.rfind("+0x"))
        .or_else(|| class.rfind("/0x"));
    &class[..end.unwrap_or(class.len())]
}

/// A class knows only the name of its file, which is as a rule in the folder of its package.
pub fn path(class: &str, file: &str) -> String {
    match stable(class).rsplit_once('/') {
        Some((package, _)) => format!("{package}/{file}"),
        None => file.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_has_its_class_and_the_types_of_its_parameters() {
        let name = method("com/acme/Work$Part", "six", "(I[[JLjava/lang/String;[Z)V");
        let expected = "com.acme.Work$Part.six(int, long[][], java.lang.String, boolean[])";
        assert_eq!(name.as_deref(), Some(expected));
        for damaged in ["", "(", "(Ljava", "(Q)V", "([", "(é)V"] {
            assert_eq!(method("A", "b", damaged), None, "{damaged}");
        }
    }

    #[test]
    fn a_hidden_class_has_the_same_name_in_each_run() {
        for class in [
            "a/B$$Lambda$14",
            "a/B$$Lambda$3+0x0000000800c01234",
            "a/B$$Lambda/0x00007f",
        ] {
            assert_eq!(method(class, "run", "()V").unwrap(), "a.B$$Lambda.run()");
        }
        assert_eq!(
            stable("java/lang/invoke/LambdaForm$MH+0x0008"),
            "java/lang/invoke/LambdaForm$MH"
        );
        assert_eq!(path("a/B/0x00007f", "B.java"), "a/B.java");
    }

    #[test]
    fn a_surrogate_pair_is_one_character() {
        assert_eq!(text(b"\xc3\xa9a\xed\xa0\xb5\xed\xb1\xa5"), "éa\u{1d465}");
    }
}
