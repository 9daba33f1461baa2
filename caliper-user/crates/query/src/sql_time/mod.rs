//! Time in SQL. Polars's SQL has few ways to write it, and loses added functions in subqueries, so
//! the syntax tree is rewritten into what it has.

mod build;
mod functions;
mod literals;
mod operators;
mod scope;
mod syntax;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;

use caliper_model::Micros;
use sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderByKind, Query, Select, SelectItem, SetExpr, Value, VisitMut,
    VisitorMut, visit_expressions_mut,
};

pub use self::functions::FUNCTIONS;
use self::scope::Scope;

/// Rewrites a statement, or a condition on a sample. `now` is what `now()` gives.
pub fn rewrite(tree: &mut impl VisitMut, now: Micros) -> Result<(), String> {
    let mut rewriter = Rewriter {
        scope: Scope::of_sample(),
        outer: Vec::new(),
        now,
    };
    let outcome = VisitMut::visit(tree, &mut rewriter);
    outcome.break_value().map_or(Ok(()), Err)?;
    let outcome = visit_expressions_mut(tree, |node| {
        operators::lower_interval(node).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    });
    outcome.break_value().map_or(Ok(()), Err)
}

struct Rewriter {
    scope: Scope,
    outer: Vec<Scope>,
    now: Micros,
}

impl Rewriter {
    fn enter(&mut self, inner: Scope) -> ControlFlow<String> {
        self.outer.push(std::mem::replace(&mut self.scope, inner));
        ControlFlow::Continue(())
    }

    fn leave(&mut self) -> ControlFlow<String> {
        self.scope = self.outer.pop().unwrap_or_default();
        ControlFlow::Continue(())
    }

    fn rewrite(&self, node: &mut Expr) -> Result<(), String> {
        if let Expr::Function(call) = node
            && let Some(expanded) = functions::expand(call, &self.scope, self.now)?
        {
            *node = expanded;
            return Ok(());
        }
        operators::rewrite(node, &self.scope)
    }
}

impl VisitorMut for Rewriter {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        let mut scope = self.scope.in_query(query);
        if let SetExpr::Select(select) = &mut *query.body {
            name_results(select);
            let order = query.order_by.as_mut().map(|order| &mut order.kind);
            if let Some(OrderByKind::Expressions(keys)) = order {
                (keys.iter_mut())
                    .for_each(|key| refer_to_result(&mut key.expr, &select.projection));
            }
            // For its ORDER BY.
            scope = scope.in_select(select);
        }
        self.enter(scope)
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<String> {
        self.leave()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<String> {
        name_results(select);
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            (keys.iter_mut()).for_each(|key| refer_to_result(key, &select.projection));
        }
        self.enter(self.scope.in_select(select))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<String> {
        self.leave()
    }

    fn post_visit_expr(&mut self, node: &mut Expr) -> ControlFlow<String> {
        (self.rewrite(node)).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

/// Names a call of one of our functions for the function. Polars would name it for its column.
fn name_results(select: &mut Select) {
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr @ Expr::Function(call)) = &*item
            && functions::is_own(call)
        {
            let (expr, alias) = (expr.clone(), Ident::with_quote('"', syntax::name(call)));
            *item = SelectItem::ExprWithAlias { expr, alias };
        }
    }
}

/// Replaces a key that repeats such a result by its position, since grouping drops the column.
fn refer_to_result(key: &mut Expr, results: &[SelectItem]) {
    let is_key =
        |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { expr, .. } if expr == key);
    let is_single = |item: &&SelectItem| {
        matches!(
            item,
            SelectItem::ExprWithAlias { .. } | SelectItem::UnnamedExpr(_)
        )
    };
    if matches!(&*key, Expr::Function(call) if functions::is_own(call))
        && let Some(index) = results.iter().take_while(is_single).position(is_key)
    {
        *key = Expr::value(Value::Number((index + 1).to_string(), false));
    }
}
