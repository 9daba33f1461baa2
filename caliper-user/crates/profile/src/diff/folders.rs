//! Following scripts to another folder, as each release of an application may have its own.

use std::collections::{BTreeSet, HashMap};
use std::iter::zip;

use itertools::Itertools;

/// At most so many pairs of folders are tried.
const MAX_MOVES: usize = 100;

/// The new path of each of the base's files that moved. A file whose name no other has on its side
/// shows where its folder went, and others follow it if the new side has them there.
pub fn moved<'a>([base, new]: &[BTreeSet<&'a str>; 2]) -> HashMap<&'a str, &'a str> {
    let by_name = |paths: &BTreeSet<&'a str>| {
        (paths.iter().copied()).into_group_map_by(|path| path.rsplit('/').next())
    };
    let (old_names, new_names) = (by_name(base), by_name(new));
    let moves =
        old_names
            .iter()
            .filter_map(|(name, old)| match (&old[..], &new_names.get(name)?[..]) {
                ([old], [new]) if old != new => Some(differing_starts(old, new)),
                _ => None,
            });
    let moves = Vec::from_iter(moves.sorted().dedup().take(MAX_MOVES));
    let follow = |&path: &&'a str| {
        let mut places = (moves.iter())
            .filter_map(|(old, new)| Some(format!("{new}{}", path.strip_prefix(old)?)));
        let found = places.find_map(|place| new.get(&*place).filter(|&new| !base.contains(new)));
        Some((path, *found?))
    };
    base.difference(new).filter_map(follow).collect()
}

/// What is left of two paths without the parts at their ends that they share.
fn differing_starts<'a>(old: &'a str, new: &'a str) -> (&'a str, &'a str) {
    let shared = zip(old.rsplit('/'), new.rsplit('/')).take_while(|(old, new)| old == new);
    let length = shared.map(|(part, _)| part.len() + 1).sum::<usize>() - 1;
    (&old[..old.len() - length], &new[..new.len() - length])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves(base: &str, new: &str) -> String {
        let moved = moved(&[base, new].map(|paths| paths.split(' ').collect()));
        let moved = moved.iter().map(|(old, new)| format!("{old}>{new}"));
        moved.sorted().join(" ")
    }

    #[test]
    fn namesakes_follow_a_file_whose_name_is_its_own() {
        assert_eq!(
            moves(
                "/1/app /1/x/init /lib/init",
                "/v/2/app /v/2/x/init /lib/init"
            ),
            "/1/app>/v/2/app /1/x/init>/v/2/x/init"
        );
        assert_eq!(moves("app", "/srv/app"), "app>/srv/app");
    }

    #[test]
    fn files_of_a_common_name_stay_apart() {
        assert_eq!(moves("/x/init /z/init", "/y/init /z/init"), "");
    }
}
