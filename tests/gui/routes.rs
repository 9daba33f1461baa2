//! The routes that read give what the command line does.

use serde_json::{Value, json};

use super::{Gui, encoded, record_split};
use crate::support::{Build, Scratch, Table, args, repository};

/// The key and the width of the first box with this name.
fn box_named(slice: &Value, name: &str) -> (String, f64) {
    let named =
        |drawn: &&Value| slice["names"][drawn[0].as_u64().unwrap() as usize]["name"] == name;
    let found = slice["boxes"]
        .as_array()
        .unwrap()
        .iter()
        .find(named)
        .unwrap();
    let key = &slice["names"][found[0].as_u64().unwrap() as usize]["key"];
    (key.as_str().unwrap().to_owned(), found[3].as_f64().unwrap())
}

fn rows(page: &Value) -> Table {
    Table::from_json(&page["rows"].to_string())
}

#[test]
fn the_graph_the_tables_and_the_timeline_agree_with_the_export() {
    let scratch = Scratch::new();
    record_split(&scratch, "split", 500);
    let (samples, functions) = (scratch.table("samples"), scratch.table("functions"));
    let weight = |name, column| functions.having("function", name).only().int(column) as f64;
    let whole = samples.sum("weight") as f64;
    let gui = Gui::start(&scratch, args![]);

    let graph = gui.get("flame?db=split&search=THIRTY").json();
    assert_eq!(box_named(&graph, "all").1, whole);
    assert_eq!(
        box_named(&graph, "sixty").1,
        weight("sixty", "total_weight")
    );
    assert_eq!(graph["matched"], weight("thirty", "total_weight"));

    let (work, _) = box_named(&graph, "work");
    let callers = gui
        .get(&format!("flame?db=split&inverted=true&zoom={work}"))
        .json();
    assert_eq!(callers["zoomed"], 1);
    assert_eq!(box_named(&callers, "work").1, weight("work", "self_weight"));

    let page = gui
        .get("table?db=split&table=calls&is.caller=main&sort=-weight&limit=2")
        .json();
    let callees: Vec<_> = rows(&page)
        .iter()
        .map(|row| row.text("callee").to_owned())
        .collect();
    assert_eq!(callees, ["sixty", "thirty"]);
    assert!(page["total"].as_u64().unwrap() >= 3);
    let condition = encoded("stack LIKE '%;ten;%'");
    let page = gui.get(&format!(
        "table?db=split&table=threads&sum-by=pid&where={condition}"
    ));
    assert_eq!(
        rows(&page.json()).only().int("self_weight") as f64,
        weight("ten", "total_weight")
    );
    gui.get("table?db=split&table=calls&sort=nothing")
        .is_refused(400, "not a valid column");
    gui.get("flame?db=split&since=soon").is_refused(400, "soon");

    let timeline = gui.get("timeline?db=split&bins=50").json();
    let bins = timeline["lanes"][0]["weights"].as_array().unwrap();
    assert_eq!(
        bins.iter().map(|bin| bin.as_f64().unwrap()).sum::<f64>(),
        whole
    );

    let source = gui.get("source?db=split&function=work").json();
    assert_eq!(
        source["self"]["weight"].as_f64(),
        Some(weight("work", "self_weight"))
    );
    for (format, words) in [
        ("folded", "export --format folded -o -"),
        ("text", "report"),
    ] {
        let printed = scratch
            .ok(words.split(' ').map(Into::into).collect())
            .stdout;
        assert_eq!(
            gui.get(&format!("export?db=split&format={format}")).body,
            printed
        );
    }
}

#[test]
fn a_database_that_is_replaced_or_merged_is_read_anew() {
    let scratch = Scratch::new();
    let gui = Gui::start(&scratch, args![]);
    let samples =
        |query: &str| gui.get(&format!("profile?{query}")).json()["events"][0]["samples"].clone();
    let lengths = [1, 500].map(|ms| {
        record_split(&scratch, "split", ms);
        let length = scratch.table("samples").len();
        assert_eq!(samples("db=split"), length);
        length
    });
    let merge = json!({"databases": ["split", "split.old"], "name": "sum"});
    gui.post("merge", merge).json();
    for query in ["db=sum", "db=split&db=split.old"] {
        assert_eq!(samples(query), lengths[0] + lengths[1]);
    }
}

#[test]
fn a_store_is_served_like_a_database() {
    let scratch = Scratch::new();
    let store = repository("tests/fixtures/store-1");
    let gui = Gui::start(&scratch, args![store]);
    let listed = gui.get("databases").json();
    assert_eq!(listed[0]["kind"], "store");
    let name = encoded(listed[0]["name"].as_str().unwrap());
    let whole = scratch.table_of("samples", args![store]).sum("weight") as f64;
    assert_eq!(
        box_named(&gui.get(&format!("flame?db={name}")).json(), "all").1,
        whole
    );
    let processes = rows(&gui.get(&format!("table?db={name}&table=processes")).json());
    let exported = scratch.table_of("processes", args![store]);
    assert_eq!(
        processes[0].text("process_id"),
        exported[0].int("process_id").to_string()
    );
}

#[test]
fn the_graphs_of_a_heap_profile_are_in_bytes() {
    let (scratch, three) = (Scratch::new(), Build::c("heap/three.c").path());
    scratch.ok(args!["heap", "-s", 1, three, "plain", 1_000_000]);
    let gui = Gui::start(&scratch, args![]);
    assert_eq!(box_named(&gui.get("flame?db=heap").json(), "work").1, 1e9);
    let live = gui.get("flame?db=heap&event=live").json();
    assert_eq!(box_named(&live, "work").1, 1e8);
}
