//! How each figure of a table can be read, as the database's own planner tells.

use super::catalog::{Column, Index, is_selective};
use super::database::{Database, Purpose};
use super::dialect::{Access, Dialect, Explained, Seek, Statement, Step};
use super::failure::{is_lock, is_refusal};
use super::flow::Arrivals;
use super::layout::{Clause, Layout};
use crate::config::outbox::presets::Published;
use crate::model::SourceError;

const PLAN: Purpose = Purpose::Count("plan");

/// The way to the rows of one condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub rows: Clause,
    pub access: Access,
    /// The table, with the index to use where the planner takes such a hint.
    pub from: String,
    /// What to order by for `Access::Ordered`.
    pub order: Option<String>,
    /// The columns that the index can answer for alone.
    known: Vec<String>,
}

impl Route {
    pub fn covers(&self, columns: &[String]) -> bool {
        columns.iter().all(|column| self.known.contains(column))
    }

    /// A statement that reads these rows in any order.
    pub fn statement(&self, sql: String) -> Statement {
        Statement { sql, access: self.access.min(Access::Indexed) }
    }

    /// Selects from these rows; `rest` follows the condition.
    pub fn select(&self, what: &str, rest: &str) -> Statement {
        self.statement(format!("SELECT {what} FROM {} WHERE ({}) {rest}", self.from, self.rows.sql))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub backlog: Route,
    pub failed: Option<Route>,
    pub retries: Option<Route>,
    pub breakdown: Option<Route>,
    pub duplicates: Option<Route>,
    pub arrivals: Option<Arrivals>,
}

impl Plan {
    pub async fn make(database: &Database, layout: &Layout) -> Result<Self, SourceError> {
        let dialect = database.session()?.dialect;
        let indexes = Index::all(&database.query(PLAN, dialect.indexes(&layout.table)).await?);
        let planner = Planner { database, dialect, layout, indexes };
        let positive = |column: &Column| Clause::on(&column.name, "> 0", dialect);
        let tried = layout.attempts.as_ref().map(positive).or_else(|| layout.retrying.clone());
        Ok(Self {
            backlog: planner.backlog().await?,
            failed: planner.optional(layout.failed.clone()).await?,
            retries: planner
                .optional(tried.map(|tried| layout.pending.join("AND", &tried)))
                .await?,
            breakdown: planner
                .optional(layout.breakdown_by.as_ref().map(|_| layout.open()))
                .await?,
            duplicates: planner.optional(layout.duplicates.as_ref().map(positive)).await?,
            arrivals: Arrivals::choose(dialect, layout, &planner.indexes),
        })
    }
}

struct Planner<'a> {
    database: &'a Database,
    dialect: &'a dyn Dialect,
    layout: &'a Layout,
    indexes: Vec<Index>,
}

impl Planner<'_> {
    async fn backlog(&self) -> Result<Route, SourceError> {
        let open = self.layout.open();
        if let Some(due) = self.layout.due(self.dialect) {
            // PostgreSQL sees the order of an index on (done, time) only when asked for both.
            let is_null_test = |column: &&String| {
                Clause::on(column, "IS NULL", self.dialect).sql.eq_ignore_ascii_case(&open.sql)
            };
            let both = open
                .columns
                .first()
                .filter(is_null_test)
                .map(|column| format!("{}, {}", self.dialect.quote(column), due.sql));
            for order in [due.sql.clone()].into_iter().chain(both) {
                let route = self
                    .route(&open, Some(&Clause { sql: order, columns: due.columns.clone() }))
                    .await?;
                if route.access == Access::Ordered {
                    return Ok(route);
                }
            }
        }
        self.route(&open, None).await
    }

    /// A figure whose statement is refused is still planned, so that its own reading says why.
    async fn optional(&self, rows: Option<Clause>) -> Result<Option<Route>, SourceError> {
        let Some(rows) = rows else { return Ok(None) };
        match self.route(&rows, None).await {
            Err(error) if is_refusal(&error) && !is_lock(&error) => Ok(Some(self.scan(&rows))),
            route => route.map(Some),
        }
    }

    fn scan(&self, rows: &Clause) -> Route {
        let from = self.dialect.qualified(&self.layout.table);
        Route { rows: rows.clone(), access: Access::Scan, from, order: None, known: Vec::new() }
    }

    async fn route(&self, rows: &Clause, order: Option<&Clause>) -> Result<Route, SourceError> {
        let scan = self.scan(rows);
        let wish = Route {
            access: if order.is_some() { Access::Ordered } else { Access::Indexed },
            order: order.map(|order| order.sql.clone()),
            ..scan.clone()
        };
        let unforced = self.explain(&wish).await?;
        // A planner passes over a good index while a table is small, and again when it is mostly pending.
        let ordering = self
            .indexes
            .iter()
            .filter(|index| order.is_some_and(|order| index.starts_with(&order.columns[0])));
        let names = unforced.alternatives.iter().chain(ordering.map(|index| &index.name));
        for hint in names.filter_map(|name| self.dialect.force(name)) {
            let forced = Route { from: format!("{}{hint}", wish.from), ..wish.clone() };
            if let Some(route) = self.accept(&forced, &self.explain(&forced).await?) {
                return Ok(route);
            }
        }
        Ok(self.accept(&wish, &unforced).unwrap_or(scan))
    }

    async fn explain(&self, route: &Route) -> Result<Explained, SourceError> {
        let order = route
            .order
            .as_ref()
            .map(|order| format!("ORDER BY {order} LIMIT 1000"))
            .unwrap_or_default();
        let sql = format!("{} {}", self.dialect.explain(), route.select("1", &order).sql);
        let plan = self.database.query(PLAN, Statement { sql, access: route.access }).await?;
        self.dialect.explained(&plan, &self.indexes)
    }

    fn accept(&self, route: &Route, plan: &Explained) -> Option<Route> {
        let index = |step: &Step| {
            self.indexes.iter().find(|index| Some(&index.name) == step.index.as_ref())
        };
        let holds_only_backlog =
            self.layout.published == Published::Deleted && route.order.is_some();
        let is_bounded = |step: &Step| match (index(step), step.seek) {
            (_, Seek::Value) => true,
            _ if holds_only_backlog => step.index.is_some(),
            // MySQL hides indexes from a user with only column grants.
            (None, seek) => seek == Seek::Range && route.rows.columns.len() == 1,
            (Some(index), seek) => {
                let leads = route.rows.columns.iter().any(|column| index.starts_with(column));
                let narrows = (seek == Seek::Range && leads) || index.predicate.is_some();
                index.predicate.as_deref().is_some_and(is_selective)
                    || (narrows && route.rows.columns.iter().all(|column| index.knows(column)))
            }
        };
        let is_known = |column: &String| {
            plan.steps.iter().all(|step| index(step).is_some_and(|index| index.knows(column)))
        };
        let known = self
            .layout
            .table
            .columns
            .iter()
            .map(|column| column.name.clone())
            .filter(is_known)
            .collect();
        (!plan.sorts && plan.steps.iter().all(is_bounded)).then(|| Route { known, ..route.clone() })
    }
}
