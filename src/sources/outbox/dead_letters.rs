//! Failed rows, for `queuewatch dlq`. Only here are keys and error texts shown.

use super::database::{Database, Purpose};
use super::details::{failed_by_reason, label};
use super::dialect::literal;
use super::rows::Row;
use super::table::Watched;
use crate::model::{
    DeadLetter, DeadLetterListing, DeadLetterQuery, ErrorKind, ReasonSummary, SourceError,
};

const LIST: Purpose = Purpose::Detail("list_failed_rows");
const LONGEST_DESCRIPTION: usize = 2000;
/// The reason of every row of a table that has no `reason` column.
const UNCLASSIFIED: &str = "failed";

pub async fn list(
    database: &Database,
    table: Option<&Watched>,
    query: &DeadLetterQuery,
) -> Result<DeadLetterListing, SourceError> {
    let session = database.session()?;
    let dialect = session.dialect;
    let route = table.and_then(|table| table.plan()?.failed.clone());
    let Some((table, route)) = table.zip(route) else {
        return Err(SourceError::new(
            ErrorKind::Unsupported,
            "this queue has no notion of a failed row",
        )
        .with_fix("If its table marks rows that are given up, set `failed`."));
    };
    let layout = &table.layout;
    let now = database.now();
    let time = |row: &Row, at| layout.created_at.as_ref()?.instant(row.text(at)?, now);
    let reason = |row: &Row| {
        row.text(0)
            .unwrap_or(if layout.reason.is_some() { "none" } else { UNCLASSIFIED })
            .to_owned()
    };
    let mut listing = DeadLetterListing::default();

    let rows = database.query(LIST, failed_by_reason(dialect, layout, &route)).await;
    let rows = rows.map_err(|error| table.with_remedy(error, &session))?;
    listing.read = rows.first().map_or(Ok(0), |row| row.number(2))?;
    listing.held = Some(listing.read);
    for row in rows.iter().filter(|_| listing.read > 0) {
        listing.reasons.push(ReasonSummary {
            reason: reason(row).into(),
            count: row.number(1)?,
            oldest: time(row, 3),
            newest: time(row, 4),
        });
    }
    if listing.reasons.iter().map(|reason| reason.count).sum::<u64>() < listing.read {
        listing
            .notes
            .push(format!("Only the {} commonest reasons are shown.", listing.reasons.len()));
    }

    let error = layout.error.as_ref().filter(|column| column.readable);
    if let Some(column) = layout.error.as_ref().filter(|column| !column.readable) {
        listing
            .notes
            .push(format!("To see the errors: {}", table.grant(&session, &[&column.name])));
    } else if error.is_none() {
        listing.notes.push("To see the errors, name their column with `error`.".into());
    }
    let reason_sql = layout.reason.as_ref().map(|column| label(dialect, column));
    let created = layout.created_at.as_ref().map(|time| dialect.quote(&time.name));
    let described = [
        reason_sql.clone(),
        created.clone(),
        layout
            .attempts
            .as_ref()
            .filter(|column| column.readable)
            .map(|column| dialect.quote(&column.name)),
        error.map(|column| format!("substr({}, 1, {LONGEST_DESCRIPTION})", dialect.text(column))),
    ];
    let key = layout.key().into_iter().map(|column| dialect.text(column));
    let columns: Vec<_> =
        described.into_iter().map(|sql| sql.unwrap_or("NULL".into())).chain(key).collect();
    let filter = query.reason.as_ref().map(|wanted| {
        let reason =
            reason_sql.map_or(literal(UNCLASSIFIED), |sql| format!("coalesce({sql}, 'none')"));
        format!("AND {reason} = {}", literal(wanted))
    });
    let order = created.map(|time| format!("ORDER BY {time}"));
    let rest = format!(
        "{} {} LIMIT {}",
        filter.unwrap_or_default(),
        order.unwrap_or_default(),
        query.list.min(i32::MAX as usize)
    );
    for row in database.query(LIST, route.select(&columns.join(", "), &rest)).await? {
        let key: Vec<_> = row.values.iter().skip(4).flatten().map(String::as_str).collect();
        listing.messages.push(DeadLetter {
            message_id: (!key.is_empty()).then(|| key.join("/")),
            reason: Some(reason(&row)),
            description: row.text(3).map(str::to_owned),
            delivery_count: row.optional(2)?,
            enqueued: time(&row, 1),
        });
    }
    Ok(listing)
}
