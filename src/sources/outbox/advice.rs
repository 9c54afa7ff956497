//! The index that a figure lacks, as the statement that creates it.

use super::dialect::{Access, Dialect};
use super::layout::{Clause, Layout};
use super::plan::{Plan, Route};
use crate::config::outbox::presets::Published;
use crate::model::Finding;

/// PostgreSQL's limit on a name, in bytes, which is also within MySQL's.
const LONGEST_NAME: usize = 63;

/// Some indexes matter only while the backlog is large.
pub fn finding(
    dialect: &dyn Dialect,
    layout: &Layout,
    plan: &Plan,
    is_large: bool,
) -> Option<Finding> {
    let due =
        layout.due(dialect).filter(|_| layout.time().is_some() || dialect.has_partial_indexes());
    let column = |name: &String| Clause { sql: dialect.quote(name), columns: vec![name.clone()] };
    let created = layout.created_at.as_ref().map(|time| column(&time.name));
    let scans =
        |route: &Route| route.access == Access::Scan && layout.published != Published::Deleted;

    let backlog = &plan.backlog;
    let lacks_order = is_large
        && backlog.access != Access::Ordered
        && due.as_ref().is_some_and(|due| can_order(dialect, layout, due));
    let mut wanted = Vec::new();
    if scans(backlog) || lacks_order {
        wanted.push(("pending", "the backlog", backlog, due));
    }
    if let Some(route) = plan.failed.as_ref().filter(|route| scans(route)) {
        wanted.push(("failed", "the failed rows", route, created));
    }
    let over_backlog = [
        ("retrying", "the retries", &plan.retries, &layout.attempts),
        ("breakdown", "the breakdown", &plan.breakdown, &layout.breakdown_by),
    ];
    for (purpose, figure, route, by) in over_backlog {
        let by = by.as_ref().map(|by| column(&by.name));
        let Some(route) = route else { continue };

        let is_covered = route.covers(&route.rows.columns)
            && by.as_ref().is_none_or(|by| route.covers(&by.columns));
        if is_large && !is_covered {
            wanted.push((purpose, figure, route, by));
        }
    }
    if let Some(route) = plan.duplicates.as_ref().filter(|route| scans(route)) {
        wanted.push(("duplicates", "the duplicates", route, None));
    }
    let figures: Vec<_> = wanted.iter().map(|(_, figure, ..)| *figure).collect();
    let statements = wanted.iter().map(|(purpose, _, route, key)| {
        create_index(dialect, layout, purpose, &route.rows, key.as_ref())
    });
    (!wanted.is_empty()).then(|| Finding {
        check: "missing_index",
        consequence: format!(
            "No index serves {}, so reading costs more as the table grows, and is done less often.",
            figures.join(", nor ")
        )
        .into(),
        fix: statements.collect::<Vec<_>>().join("\n").into(),
    })
}

fn takes_partial_index(dialect: &dyn Dialect, rows: &Clause) -> bool {
    let sql = rows.sql.to_lowercase();
    let varies = ["select ", "now(", "'now'", "current_", "localtime", "clock_"]
        .iter()
        .any(|word| sql.contains(word));
    dialect.has_partial_indexes() && !varies
}

/// Without a partial index, only equal values in the leading columns leave the rows in order.
fn can_order(dialect: &dyn Dialect, layout: &Layout, due: &Clause) -> bool {
    let open = layout.open();
    let is_equality = !["<", ">", " OR ", " IN ", " NOT "]
        .iter()
        .any(|test| open.sql.to_uppercase().contains(test));
    takes_partial_index(dialect, &open)
        || (due.columns.len() == 1 && (is_equality || layout.published == Published::Deleted))
}

fn create_index(
    dialect: &dyn Dialect,
    layout: &Layout,
    purpose: &str,
    rows: &Clause,
    key: Option<&Clause>,
) -> String {
    let table = &layout.table;
    let suffix = format!("_{purpose}_idx");
    let name = format!(
        "{}{suffix}",
        &table.name[..table.name.floor_char_boundary(LONGEST_NAME - suffix.len())]
    );
    let start = dialect.create_index(&name, table);
    // SQLite's row id is in every index, and cannot be named in one.
    let key = key.filter(|key| key.columns != ["rowid"]);
    let key_columns = key.map_or(&[][..], |key| &key.columns);
    let list = |lists: [&[String]; 2]| {
        let mut names = lists[0].to_vec();
        names.extend(lists[1].iter().filter(|name| !lists[0].contains(name)).cloned());
        let columns = names.iter().filter_map(|name| table.column(name));
        columns.map(|column| dialect.index_key(column)).collect::<Vec<_>>().join(", ")
    };
    if takes_partial_index(dialect, rows) && !rows.columns.is_empty() {
        let keys = match key {
            Some(key) if key.columns.len() > 1 => {
                format!("{}, {}", key.sql, list([key_columns, &[]]))
            }
            Some(key) => key.sql.clone(),
            None => list([&rows.columns[..1], &[]]),
        };
        format!("{start} ({keys}) WHERE {};", rows.sql)
    } else if layout.published == Published::Deleted {
        format!("{start} ({});", list([key_columns, &rows.columns]))
    } else {
        format!("{start} ({});", list([&rows.columns, key_columns]))
    }
}
