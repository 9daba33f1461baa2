//! Cuts a table into the tree of nodes that the kernel searches.

use caliper_common::rule::Rule;
use caliper_common::table::{Node, NodeKey, ROWS_PER_NODE, Row};

/// Hands over the nodes of a table. The root is the last, so that the kernel never finds a part.
pub fn for_each<E>(
    table: u32,
    rows: &[Row],
    mut take: impl FnMut(&Node) -> Result<(), E>,
) -> Result<(), E> {
    let mut emit = |number, level, rows: &[Row]| {
        let mut node = Node {
            key: NodeKey {
                table,
                node: number,
            },
            level,
            rows: [Row::PADDING; ROWS_PER_NODE],
        };
        node.rows[..rows.len()].copy_from_slice(rows);
        take(&node)
    };
    let mut level = 0;
    let mut number = 0;
    let mut rows = std::borrow::Cow::Borrowed(rows);
    while rows.len() > ROWS_PER_NODE {
        let mut above = Vec::new();
        for chunk in rows.chunks(ROWS_PER_NODE) {
            number += 1;
            emit(number, level, chunk)?;
            above.push(Row {
                address: chunk[0].address,
                rule: Rule::from_bits(number),
            });
        }
        rows = above.into();
        level += 1;
    }
    emit(0, level, &rows)
}
