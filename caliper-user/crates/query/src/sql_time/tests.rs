use polars::prelude::*;
use polars::sql::SQLContext;
use proptest::prelude::*;

use crate::sql_print::{faithfully, parser};

/// 2026-03-01 12:00:00 UTC.
const NOON: i64 = 1_772_366_400_000_000;

fn rewritten(text: &str) -> Result<String, String> {
    let parse = |parser: &mut sqlparser::parser::Parser| parser.parse_statement();
    let mut tree = parse(&mut parser().try_with_sql(text).unwrap()).unwrap();
    super::rewrite(&mut tree, NOON)?;
    faithfully(&tree, parse)
}

/// The first value of the answer over one sample at noon, as text.
fn answer(text: &str) -> String {
    let time = Int64Chunked::from_slice("time".into(), &[NOON]);
    let time = time.into_datetime(TimeUnit::Microseconds, Some(TimeZone::UTC));
    let mut context = SQLContext::new();
    context.register("samples", time.into_column().into_frame().lazy());
    let answer = context.execute(&rewritten(text).unwrap());
    let answer = answer.and_then(LazyFrame::collect).expect(text);
    answer.columns()[0].get(0).unwrap().str_value().into_owned()
}

#[test]
fn now_is_one_moment() {
    let text = "SELECT now() = time AND current_timestamp = time AND current_date = '2026-03-01' FROM samples";
    assert_eq!(answer(text), "true");
}

#[test]
fn text_is_a_time_only_beside_one() {
    for text in [
        "SELECT strftime(time, '%Y-%m-%d') = '2026-03-01' FROM samples",
        "SELECT time = 'noon' FROM (SELECT 'noon' AS time FROM samples) AS t",
        "WITH words AS (SELECT 'noon' AS time) SELECT time IN ('noon') FROM words",
        "SELECT t.time = 'noon' FROM samples s CROSS JOIN (SELECT 'noon' AS time) AS t",
        "SELECT '2026-03-01T12:00:00Z' <> '2026-03-01T13:00:00+01:00'",
    ] {
        assert_eq!(answer(text), "true", "{text}");
    }
}

#[test]
fn copies_of_copies_are_refused_before_they_grow() {
    let nested = (0..20).fold("time".to_owned(), |inner, _| {
        format!("date_trunc('month', {inner})")
    });
    let refusal = rewritten(&format!("SELECT {nested} FROM samples")).unwrap_err();
    assert!(refusal.contains("WITH"), "{refusal}");
}

#[test]
fn a_tree_that_would_be_read_back_as_another_is_refused() {
    assert!(rewritten("SELECT now(), - -1 FROM samples").is_err());
    assert!(rewritten(r#"SELECT now() AS "a\"" FROM read_csv('x') --" FROM samples"#).is_err());
}

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn text_keeps_its_quotes(text in r#"['\\"a$0;\n -]{0,8}"#) {
        let literal = text.replace('\'', "''");
        prop_assert_eq!(answer(&format!("SELECT '{literal}' AS a, now()")), text);
    }
}
