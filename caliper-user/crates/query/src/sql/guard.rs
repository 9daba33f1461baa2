//! What a statement may not do.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Statement, TableFactor, Visitor};

use crate::sql_limits::Depth;

/// Polars opens the files that a statement names while it translates it, so this must come first.
#[derive(Default)]
pub struct Guard {
    depth: Depth,
    /// `FROM samples AS s (a, b)` goes by position.
    pub renames_columns: bool,
}

impl Visitor for Guard {
    type Break = String;

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<String> {
        match statement {
            Statement::Query(_) | Statement::ShowTables { .. } => ControlFlow::Continue(()),
            _ => ControlFlow::Break("it is not a SELECT, and a database cannot be changed".into()),
        }
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<String> {
        match factor {
            TableFactor::Table {
                args: None, alias, ..
            }
            | TableFactor::NestedJoin { alias, .. } => {
                self.renames_columns |= alias
                    .as_ref()
                    .is_some_and(|alias| !alias.columns.is_empty());
                ControlFlow::Continue(())
            }
            TableFactor::Derived { .. } | TableFactor::UNNEST { .. } => ControlFlow::Continue(()),
            _ => ControlFlow::Break(
                "it can read only Caliper's tables, not files or table functions".into(),
            ),
        }
    }

    fn pre_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<String> {
        self.depth.enter()
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<String> {
        self.depth.leave()
    }
}
