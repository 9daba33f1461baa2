use proptest::prelude::*;

use super::Query;

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn a_table_function_is_refused_wherever_it_stands(
        layers in prop::collection::vec(0..7usize, 0..4),
        function in "read_csv|READ_PARQUET|\"read_csv\"|read_csv\\.x",
    ) {
        let wrapped = |source: &str| layers.iter().fold(format!("SELECT * FROM {source}"), |inner, &layer| match layer {
            0 => format!("SELECT * FROM ({inner}) AS t"),
            1 => format!("WITH t AS ({inner}) SELECT * FROM t"),
            2 => format!("SELECT * FROM runs UNION ({inner})"),
            3 => format!("SELECT * FROM runs WHERE host IN ({inner})"),
            4 => format!("SELECT * FROM runs JOIN ({inner}) AS t USING (host)"),
            5 => format!("SELECT max(({inner})) FROM runs"),
            _ => format!("SELECT * FROM runs ORDER BY EXISTS ({inner})"),
        });
        prop_assert!(Query::parse(&wrapped("runs")).is_ok());
        let reading = wrapped(&format!("{function}('x')"));
        prop_assert!(Query::parse(&reading).is_err());
    }
}

#[test]
fn rows_are_left_out_only_for_a_first_look() {
    let rows = |text| Query::parse(text).unwrap().first_rows;
    assert_eq!(rows("select pid,tid from samples limit 5;"), Some(5));
    assert_eq!(rows("SELECT DISTINCT pid FROM samples LIMIT 5"), None);
    assert_eq!(rows("SELECT MAX(pid) FROM samples LIMIT 5"), None);
    assert_eq!(rows("SELECT * FROM samples ORDER BY pid LIMIT 5"), None);
    assert_eq!(rows("SELECT * FROM samples LIMIT 5 OFFSET 5"), None);
}

#[test]
fn columns_are_left_out_only_when_nothing_can_need_them() {
    for (text, every_column) in [
        ("SELECT COUNT(*), SUM(weight) * 100 FROM samples", false),
        ("SELECT * FROM samples", true),
        ("SELECT s.* FROM samples s", true),
        ("SELECT COUNT(DISTINCT *) FROM samples", true),
        ("SELECT COLUMNS('^p.*$') FROM samples", true),
        ("SELECT \"^p.*$\" FROM samples", true),
        ("SELECT pid FROM samples NATURAL JOIN threads", true),
        ("SELECT a FROM samples AS s (a, b)", true),
        ("FROM samples", true),
    ] {
        assert_eq!(
            Query::parse(text).unwrap().every_column,
            every_column,
            "{text}"
        );
    }
}

#[test]
fn hosts_are_left_out_only_when_nothing_can_need_them() {
    for (rest, hosts) in [
        ("WHERE host = 'a'", Some("a")),
        (
            "WHERE pid > 1 AND (host IN ('a', 'b') OR host = 'c')",
            Some("a b c"),
        ),
        ("WHERE host = 'a' OR pid > 1", None),
        ("WHERE NOT host = 'a'", None),
        ("WHERE host NOT IN ('a')", None),
        ("WHERE host IN ('a', process)", None),
        (
            "WHERE host = 'a' AND pid IN (SELECT pid FROM processes)",
            None,
        ),
        ("WHERE host = 'a' UNION SELECT pid FROM samples", None),
        ("JOIN processes USING (pid) WHERE host = 'a'", None),
        ("AS s (a, b, host) WHERE host = 'a'", None),
    ] {
        let query = Query::parse(&format!("SELECT pid FROM samples {rest}")).unwrap();
        assert_eq!(
            query.hosts.map(|hosts| hosts.join(" ")).as_deref(),
            hosts,
            "{rest}"
        );
    }
}

proptest::proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn no_condition_with_a_subquery_is_taken(before in "(pid |IN |NOT |= |1 |OR |EXISTS |\\(){0,4}", after in "(\\) |AND |pid |> |1 ){0,3}") {
        let text = format!("{before}(SELECT 1){after}");
        proptest::prop_assert!(crate::condition::Condition::parse(&text).is_err());
    }
}
