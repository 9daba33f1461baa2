//! Guesses at what a misspelt word was meant to be.

/// The candidate that is the fewest typing slips away, if it is close enough to be likely.
pub fn nearest<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    const LONGEST_WORD: usize = 256;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let allowed = (word.chars().count() / 3).clamp(1, 4);
    // Each letter that one has and the other lacks takes a slip, which rules most out cheaply.
    let letters = |text: &str| {
        text.bytes()
            .filter(u8::is_ascii)
            .fold(0u128, |set, byte| set | 1 << byte.to_ascii_lowercase())
    };
    let own = letters(&word);
    let possible = candidates.into_iter().filter(|candidate| {
        let theirs = letters(candidate.as_ref());
        (own & !theirs)
            .count_ones()
            .max((theirs & !own).count_ones()) as usize
            <= allowed
    });
    let scored = possible.map(|candidate| {
        let theirs = candidate.as_ref().to_lowercase();
        (strsim::damerau_levenshtein(&word, &theirs), candidate)
    });
    let best = scored.min_by_key(|(slips, _)| *slips)?;
    (best.0 <= allowed).then_some(best.1)
}

/// A hint that offers the nearest candidate, if there is one, before `advice`.
pub fn hint<S: AsRef<str>>(
    word: &str,
    candidates: impl IntoIterator<Item = S>,
    advice: &str,
) -> String {
    match nearest(word, candidates) {
        Some(near) => format!("did you mean `{}`? {advice}", near.as_ref()),
        None => advice.to_owned(),
    }
}
