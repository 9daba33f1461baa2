//! Lets a `WITH` take the name of one of the tables. Polars would read the table in its place.

use std::ops::ControlFlow;

use clap::ValueEnum;
use sqlparser::ast::{
    Ident, ObjectName, Query, SetExpr, Statement, TableAlias, TableFactor, VisitMut, VisitorMut,
};

use crate::tables::Table;

/// Gives each such `WITH` a name of its own.
pub fn rename(statement: &mut Statement) {
    _ = statement.visit(&mut Definitions { renamed: 0 });
}

struct Definitions {
    renamed: usize,
}

impl VisitorMut for Definitions {
    type Break = ();

    /// Inner queries come first, so a use that is still there is of this query's `WITH`.
    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let Some(mut with) = query.with.take() else {
            return ControlFlow::Continue(());
        };
        let mut rest = &mut with.cte_tables[..];
        while let [definition, later @ ..] = rest {
            let old = definition.alias.name.clone();
            if (Table::value_variants().iter()).any(|table| table.name() == old.value) {
                self.renamed += 1;
                let new = Ident::new(format!("{}__with_{}", old.value, self.renamed));
                definition.alias.name = new.clone();
                let mut uses = Uses { old, new };
                (later.iter_mut()).try_for_each(|later| later.visit(&mut uses))?;
                query.visit(&mut uses)?;
            }
            rest = later;
        }
        query.with = Some(with);
        ControlFlow::Continue(())
    }
}

struct Uses {
    old: Ident,
    new: Ident,
}

impl Uses {
    /// `TABLE name`, which is no table factor.
    fn rename_in(&self, body: &mut SetExpr) {
        match body {
            SetExpr::Table(table) if table.table_name.as_ref() == Some(&self.old.value) => {
                table.table_name = Some(self.new.value.clone());
            }
            SetExpr::SetOperation { left, right, .. } => {
                self.rename_in(left);
                self.rename_in(right);
            }
            _ => {}
        }
    }
}

impl VisitorMut for Uses {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.rename_in(&mut query.body);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, alias, .. } = factor
            && let [only] = &name.0[..]
            && only
                .as_ident()
                .is_some_and(|own| own.value == self.old.value)
        {
            *name = ObjectName::from(vec![self.new.clone()]);
            alias.get_or_insert_with(|| TableAlias {
                explicit: true,
                name: self.old.clone(),
                columns: Vec::new(),
                at: None,
            });
        }
        ControlFlow::Continue(())
    }
}
