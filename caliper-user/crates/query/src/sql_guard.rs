//! What a statement or a condition may not do.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Statement, TableFactor, Visitor};

use crate::sql_limits::MAX_DEPTH;

/// Polars opens the files that a statement names while it translates it, so this must come first.
#[derive(Default)]
pub struct Guard {
    is_condition: bool,
    depth: usize,
    /// `FROM samples AS s (a, b)` goes by position.
    renames_columns: bool,
}

impl Guard {
    pub fn for_condition() -> Self {
        Self {
            is_condition: true,
            ..Self::default()
        }
    }

    pub fn renames_columns(&self) -> bool {
        self.renames_columns
    }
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

    fn pre_visit_query(&mut self, _: &ast::Query) -> ControlFlow<String> {
        if self.is_condition {
            return ControlFlow::Break("it cannot hold a subquery".into());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, node: &ast::Expr) -> ControlFlow<String> {
        if self.is_condition && matches!(node, ast::Expr::Function(call) if call.over.is_some()) {
            return ControlFlow::Break("it cannot hold a window".into());
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let why = format!("it nests more than {MAX_DEPTH} deep; IN (...) takes a long list");
            return ControlFlow::Break(why);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<String> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
