//! Assertions on numbers.

use std::ops::RangeInclusive;
use std::panic::Location;

#[track_caller]
pub fn assert_near(what: &str, found: f64, expected: f64, tolerance: f64) {
    assert_within(what, found, expected - tolerance..=expected + tolerance);
}

#[track_caller]
pub fn assert_within(what: &str, found: f64, range: RangeInclusive<f64>) {
    // `--nocapture` shows how near it was.
    println!("{}: {what} is {found}, for {range:?}", Location::caller());
    assert!(range.contains(&found), "{what} is {found}, not {range:?}");
}
