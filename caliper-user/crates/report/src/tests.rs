use caliper_profile::time_range::Moment;
use chrono::{FixedOffset, TimeZone};
use proptest::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::file_names::FileNames;
use super::shorten;
use super::style::{Cutoff, Output, PathMap};

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn a_cutoff_reads_back_as_written(percent in 0.0..100.0f64, cumulative in 0.0..100.0f64, min_rows: usize) {
        let parsed = format!("{percent}%, {cumulative},{min_rows}").parse();
        prop_assert_eq!(parsed, Ok(Cutoff { percent, cumulative, min_rows, is_auto: false }));
    }

    #[test]
    fn no_text_gives_a_cutoff_out_of_range(text in "([-+0-9.e%, ]|nan|inf|é){0,12}") {
        if let Ok(Cutoff { percent, cumulative, .. }) = text.parse() {
            prop_assert!((0.0..=100.0).contains(&percent) && (0.0..=100.0).contains(&cumulative));
        }
    }

    #[test]
    fn only_a_start_of_per_process_is_taken_from_a_files_name(name in "[a-z,. é]{0,12}x", letters in 1..=11usize) {
        prop_assert_eq!(name.parse(), Ok(Output { path: name.clone().into(), per_process: false }));
        let with_suffix = format!("{name},{}", &"per-process"[..letters]);
        prop_assert_eq!(with_suffix.parse(), Ok(Output { path: name.into(), per_process: true }));
    }

    #[test]
    fn a_path_map_replaces_whole_folders(from in "(/[a-z]{1,5}){1,3}", to in "(/[a-z=]{1,5}){1,3}", rest in "[a-z]{1,5}") {
        let map: PathMap = format!("{from}={to}").parse().unwrap();
        prop_assert_eq!(map.apply(format!("{from}/{rest}").as_ref()), Some(format!("{to}/{rest}").into()));
        prop_assert_eq!(map.apply(format!("{from}{rest}").as_ref()), None);
    }

    #[test]
    fn every_spelling_of_a_moment_agrees(ago in 0..1_000_000_000i64, zone in -12..=12) {
        let now = FixedOffset::east_opt(zone * 3600).unwrap().timestamp_opt(1_772_366_400, 0).unwrap();
        let then = now - chrono::Duration::seconds(ago);
        for text in [format!("{ago}s"), then.to_rfc3339(), then.format("%F %T").to_string(), then.format("%FT%T").to_string()] {
            let Ok(Moment::At(found)) = Moment::parse(&text, &now) else { panic!("{text}") };
            prop_assert_eq!(found, then.timestamp_micros());
        }
        prop_assert_eq!(Moment::parse(&format!("+{ago}ms"), &now), Ok(Moment::IntoRun(ago * 1000)));
    }

    #[test]
    fn no_text_gives_an_offset_before_the_run(text in "\\+?([-+0-9.:TZ e]|s|ms|h|d|é){0,24}") {
        prop_assert!(!matches!(text.parse(), Ok(Moment::IntoRun(..0))));
    }

    #[test]
    fn a_shortened_name_fits(name in "([a-z<>(),:名 ]|->|::){0,80}", width in 3..60usize) {
        let short = shorten::function(&name, width);
        prop_assert!(short.width() <= width && (name.width() > width || short == name));
    }

    #[test]
    fn any_program_names_give_distinct_files_beside_the_overview(programs in prop::collection::vec("[a_/.2\\n\\x00é]{0,4}|é{200}", 0..20)) {
        let mut names = FileNames::new("out/R".as_ref());
        let files: std::collections::HashSet<_> = programs.iter().map(|program| names.next(program)).collect();
        prop_assert_eq!(files.len(), programs.len());
        for file in files {
            prop_assert!(file.parent().unwrap() == "out" && file.file_name().unwrap().len() <= 255);
        }
    }
}
