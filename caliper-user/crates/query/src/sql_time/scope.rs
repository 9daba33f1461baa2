//! Which expressions are times. Text that is compared with one is read as a time, and other text is not.

use sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, Ident, Query, Select, SelectItem, SetExpr,
    TableAlias, TableFactor, TableWithJoins, TimezoneInfo,
};

use super::syntax::{arguments, constant_time, name, text, utc_text};

/// In the order in which one gives way to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Anything else, or not known.
    Other,
    Duration,
    Date,
    /// A time with no zone, which Polars cannot compare with those of the tables.
    Zoneless,
    /// A time in UTC.
    Time,
}

/// These give one of their arguments.
pub const CHOICES: [&str; 6] = ["coalesce", "greatest", "least", "ifnull", "nullif", "if"];
/// These give a value of their first argument's type.
const AGGREGATES: &str = "min max first last first_value last_value lag lead avg median sum";

/// A table's name, and its columns as far as they are known.
type Relation = (String, Vec<(String, Kind)>);

/// The names that a part of a statement can see. The innermost are last.
#[derive(Clone, Default)]
pub struct Scope {
    common_tables: Vec<Relation>,
    sources: Vec<Relation>,
}

impl Scope {
    /// That of a condition on a sample.
    pub fn of_sample() -> Self {
        Self {
            sources: vec![public_table("samples")],
            ..Self::default()
        }
    }

    /// With the tables of a query's `WITH`.
    pub fn in_query(&self, query: &Query) -> Self {
        let mut scope = self.clone();
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let relation = scope.derived(&table.query, Some(&table.alias));
            scope.common_tables.push(relation);
        }
        scope
    }

    /// With the columns of a `SELECT`'s tables, and behind those its own aliases.
    pub fn in_select(&self, select: &Select) -> Self {
        let mut scope = self.clone();
        scope.sources.extend(self.tables_of(select));
        let aliases = (String::new(), scope.outputs(select, &[]));
        scope.sources.insert(self.sources.len(), aliases);
        scope
    }

    fn tables_of(&self, select: &Select) -> Vec<Relation> {
        Vec::from_iter(select.from.iter().flat_map(|from| self.joined(from)))
    }

    fn joined(&self, from: &TableWithJoins) -> Vec<Relation> {
        let joined = from.joins.iter().map(|join| &join.relation);
        let relations = |factor: &TableFactor| match factor {
            TableFactor::Table { name, alias, .. } => {
                let name = name.0.last().and_then(|part| part.as_ident());
                let name = name.map_or_else(String::new, |name| name.value.to_lowercase());
                let common = self.common_tables.iter().rfind(|table| table.0 == name);
                let table = common.cloned().unwrap_or_else(|| public_table(&name));
                vec![aliased(table, alias.as_ref(), false)]
            }
            TableFactor::Derived {
                subquery, alias, ..
            } => vec![self.derived(subquery, alias.as_ref())],
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => self.joined(table_with_joins),
            _ => Vec::new(),
        };
        Vec::from_iter(joined.chain([&from.relation]).flat_map(relations))
    }

    /// What a query gives. In a union, the first part decides.
    fn derived(&self, query: &Query, alias: Option<&TableAlias>) -> Relation {
        let (mut scope, mut body) = (self.in_query(query), &*query.body);
        while let SetExpr::SetOperation { left, .. } = body {
            body = left;
        }
        let (columns, are_all) = match body {
            SetExpr::Query(query) => return scope.derived(query, alias),
            SetExpr::Select(select) => {
                let tables = scope.tables_of(select);
                scope.sources.extend(tables.clone());
                let are_all = select.projection.iter().all(|item| named(item).is_some());
                (scope.outputs(select, &tables), are_all)
            }
            SetExpr::Values(values) => {
                let first = values.rows.iter().take(1).flat_map(|row| row.iter());
                let unnamed = |value| (String::new(), scope.kind(value));
                (first.map(unnamed).collect(), true)
            }
            _ => (Vec::new(), false),
        };
        aliased((String::new(), columns), alias, are_all)
    }

    /// `tables` are what a `*` stands for.
    fn outputs(&self, select: &Select, tables: &[Relation]) -> Vec<(String, Kind)> {
        let mut columns = Vec::new();
        for item in &select.projection {
            columns.extend(named(item).map(|(name, expr)| (name, self.kind(expr))));
            let (only, options) = match item {
                SelectItem::Wildcard(options) => (None, options),
                SelectItem::QualifiedWildcard(table, options) => (Some(table.to_string()), options),
                _ => continue,
            };
            let is_meant = |table: &&Relation| {
                let own = format!("{}.*", table.0);
                only.iter().all(|only| only.eq_ignore_ascii_case(&own))
            };
            if options.opt_replace.is_none() && options.opt_rename.is_none() {
                let meant = tables.iter().filter(is_meant);
                columns.extend(meant.flat_map(|table| table.1.clone()));
            }
        }
        columns
    }

    fn column(&self, table: Option<&Ident>, column: &Ident) -> Kind {
        let is_meant = |source: &&Relation| {
            table.is_none_or(|table| table.value.eq_ignore_ascii_case(&source.0))
        };
        let sources = self.sources.iter().filter(is_meant);
        let mut columns = sources.flat_map(|source| &source.1);
        (columns.rfind(|known| known.0 == column.value)).map_or(Kind::Other, |known| known.1)
    }

    pub fn kind(&self, expr: &Expr) -> Kind {
        match expr {
            Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => self.kind(inner),
            Expr::Identifier(column) => self.column(None, column),
            Expr::CompoundIdentifier(parts) if parts.len() == 2 => {
                self.column(Some(&parts[0]), &parts[1])
            }
            Expr::Interval(_) => Kind::Duration,
            Expr::TypedString(typed) => match kind_of_type(&typed.data_type) {
                Kind::Zoneless => Kind::Time,
                other => other,
            },
            Expr::Cast { data_type, .. } => kind_of_type(data_type),
            Expr::BinaryOp { left, op, right } => {
                use BinaryOperator::*;
                match (op, self.kind(left), self.kind(right)) {
                    (Minus, _, Kind::Date | Kind::Zoneless | Kind::Time) => Kind::Duration,
                    (Minus, Kind::Time, _) if constant_time(right).is_some() => Kind::Duration,
                    (Plus | Minus, ..) if text(left).is_some() => Kind::Time,
                    (Plus | Minus | Multiply | Divide, left, right) => left.max(right),
                    _ => Kind::Other,
                }
            }
            Expr::Case {
                conditions,
                else_result,
                ..
            } => {
                let results = conditions.iter().map(|case| &case.result);
                self.common_kind(results.chain(else_result.as_deref()))
            }
            Expr::Function(call) => self.kind_of_call(call),
            _ => Kind::Other,
        }
    }

    pub fn common_kind<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Kind {
        let kinds = exprs.into_iter().map(|expr| self.kind(expr));
        kinds.max().unwrap_or(Kind::Other)
    }

    /// That of a query's first column.
    pub fn kind_of_query(&self, query: &Query) -> Kind {
        let (_, columns) = self.derived(query, None);
        columns.first().map_or(Kind::Other, |column| column.1)
    }

    fn kind_of_call(&self, call: &Function) -> Kind {
        let arguments = arguments(call).into_iter();
        match name(call).as_str() {
            "now" | "current_timestamp" | "date_trunc" | "time_bucket" | "to_timestamp" => {
                Kind::Time
            }
            "timestamp" if utc_text(call).is_some() => Kind::Time,
            "timestamp" | "datetime" | "strptime" => Kind::Zoneless,
            "date" | "current_date" => Kind::Date,
            name if CHOICES.contains(&name) => self.common_kind(arguments),
            name if AGGREGATES.split(' ').any(|known| known == name) => {
                self.common_kind(arguments.take(1))
            }
            _ => Kind::Other,
        }
    }
}

pub fn kind_of_type(data_type: &DataType) -> Kind {
    match data_type {
        DataType::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => Kind::Time,
        DataType::Timestamp(..) | DataType::Datetime(_) => Kind::Zoneless,
        DataType::Date => Kind::Date,
        DataType::Interval { .. } => Kind::Duration,
        _ => Kind::Other,
    }
}

fn public_table(name: &str) -> Relation {
    let times = ["time", "start", "end"].map(|column| (column.to_owned(), Kind::Time));
    let own = match name {
        "samples" | "waits" => &times[..1],
        "runs" | "processes" => &times[1..],
        _ => &times[..],
    };
    (name.to_owned(), own.to_vec())
}

/// `AS t (a, b)` goes by position, which is known only if the relation `has_all` its columns.
fn aliased((name, mut columns): Relation, alias: Option<&TableAlias>, has_all: bool) -> Relation {
    let Some(alias) = alias else {
        return (name, columns);
    };
    if !has_all && !alias.columns.is_empty() {
        columns.clear();
    }
    for (column, new) in columns.iter_mut().zip(&alias.columns) {
        column.0.clone_from(&new.name.value);
    }
    (alias.name.value.to_lowercase(), columns)
}

/// The name of a single result, which is empty where only Polars knows it.
fn named(item: &SelectItem) -> Option<(String, &Expr)> {
    let (name, expr) = match item {
        SelectItem::ExprWithAlias { expr, alias } => (Some(alias), expr),
        SelectItem::UnnamedExpr(expr @ Expr::Identifier(name)) => (Some(name), expr),
        SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(parts)) => (parts.last(), expr),
        SelectItem::UnnamedExpr(expr) => (None, expr),
        _ => return None,
    };
    let name = name.map_or_else(String::new, |name| name.value.clone());
    Some((name, expr))
}
