//! The tables that frameworks create, as data.
//!
//! Names match whatever their letter case and underscores, so one entry covers `OutboxMessage`
//! and `outbox_message`. `a|b` is the first of those columns that exists. The first entry that
//! fits a table wins. No entry names a payload, so column grants are enough to be recognised.

use super::Engine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Outbox,
    Inbox,
    /// Every row is a dead letter.
    DeadLetters,
    /// The table has no state; its replication slot has.
    ChangeCapture,
    /// The schema does not tell what is pending, so the user must answer this.
    Ask(&'static str),
}

/// What becomes of a row once it is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    Kept,
    Deleted,
    /// The application chooses, and the schema does not show its choice.
    Either,
}

#[derive(Debug, PartialEq)]
pub struct Preset {
    pub name: &'static str,
    pub role: Role,
    /// Patterns for the table's name, in lower case and without underscores.
    pub tables: &'static [&'static str],
    /// The columns that identify the table, besides those of `pending`.
    pub columns: &'static [&'static str],
    pub engine: Option<Engine>,
    /// Used only when the configuration names it.
    pub on_request: bool,
    /// The start of the table's name, and what replaces it in the name of the `{companion}` table.
    pub companion: Option<(&'static str, &'static str)>,
    pub pending: Option<&'static str>,
    pub published: Published,
    // Each of the rest applies when the table has its columns.
    pub scheduled: Option<&'static str>,
    pub failed: Option<&'static str>,
    pub retrying: Option<&'static str>,
    pub created_at: Option<&'static str>,
    pub due_at: Option<&'static str>,
    pub published_at: Option<&'static str>,
    pub attempts: Option<&'static str>,
    pub reason: Option<&'static str>,
    pub error: Option<&'static str>,
    pub duplicates: Option<&'static str>,
    /// Whether the framework writes UTC (`true`) or local time (`false`), where that is known.
    pub utc: Option<bool>,
}

pub const BLANK: Preset = Preset {
    name: "",
    role: Role::Outbox,
    tables: &[],
    columns: &[],
    engine: None,
    on_request: false,
    companion: None,
    pending: None,
    published: Published::Kept,
    scheduled: None,
    failed: None,
    retrying: None,
    created_at: None,
    due_at: None,
    published_at: None,
    attempts: None,
    reason: None,
    error: None,
    duplicates: None,
    utc: None,
};

// `Scheduled` means pending now, and `Failed` is final only after the 50th retry.
const CAP: Preset = Preset {
    name: "cap",
    tables: &["*published"],
    columns: &["Added", "ExpiresAt"],
    pending: Some("{StatusName} = 'Scheduled' OR ({StatusName} = 'Failed' AND {Retries} < 50)"),
    scheduled: Some("{StatusName} IN ('Delayed', 'Queued')"),
    failed: Some("{StatusName} = 'Failed' AND {Retries} >= 50"),
    created_at: Some("Added"),
    due_at: Some("ExpiresAt"),
    attempts: Some("Retries"),
    utc: Some(false),
    ..BLANK
};

const ABP_INBOX: Preset = Preset {
    name: "abp",
    role: Role::Inbox,
    tables: &["*eventinbox"],
    columns: &["CreationTime"],
    pending: Some("{Processed} = false"),
    created_at: Some("CreationTime"),
    published_at: Some("ProcessedTime|HandledTime"),
    utc: Some(false),
    ..BLANK
};

const EVENTUATE: Preset = Preset {
    name: "eventuate",
    role: Role::Ask(
        "Eventuate sets `published` only when its CDC service polls. If it polls, use `preset: eventuate-polling`; if it tails the log, watch its slot with `replication_slots:`",
    ),
    tables: &["message"],
    columns: &["published", "creation_time"],
    created_at: Some("creation_time"),
    ..BLANK
};

// The backlog is that of the consumer group that is furthest behind.
const WATERMILL: Preset = Preset {
    name: "watermill",
    tables: &["watermill*"],
    columns: &["offset", "created_at"],
    companion: Some(("watermill_", "watermill_offsets_")),
    created_at: Some("created_at"),
    ..BLANK
};

const EF_CREATED: &str = "OccurredOnUtc|OccurredAtUtc|CreatedOnUtc|CreatedAtUtc|ReceivedOnUtc|OccurredOn|OccurredAt|CreatedOn|CreatedAt|ReceivedAt";

macro_rules! ef_done {
    ($before:literal, $after:literal) => {
        concat!($before, "ProcessedOnUtc|ProcessedAtUtc|PublishedOnUtc|PublishedAtUtc|ProcessedOn|ProcessedAt|ProcessedDate|PublishedOn|PublishedAt|DispatchedAt|SentAt", $after)
    };
}

// The usual job stamps a row as processed when it fails too, so the backlog alone looks healthy.
const EF_CORE: Preset = Preset {
    name: "efcore",
    tables: &["*outbox", "*outboxmessage", "*outboxmessages", "*outboxevents"],
    columns: &[EF_CREATED],
    pending: Some(ef_done!("{", "} IS NULL")),
    failed: Some(ef_done!("{Error} IS NOT NULL AND {", "} IS NOT NULL")),
    retrying: Some("{Error|LastError} IS NOT NULL"),
    created_at: Some(EF_CREATED),
    due_at: Some(
        "NextAttemptOnUtc|NextAttemptAtUtc|NextRetryOnUtc|ScheduledOnUtc|NextAttemptAt|NextRetryAt|ScheduledAt|AvailableAt",
    ),
    published_at: Some(ef_done!("", "")),
    attempts: Some("RetryCount|Retries|Attempts|AttemptCount"),
    error: Some("Error|LastError"),
    ..BLANK
};

const EF_CORE_WITH_DEAD_LETTERS: Preset = Preset {
    pending: Some(ef_done!(
        "{",
        "} IS NULL AND {DeadLetteredOnUtc|DeadLetteredAtUtc|DeadLetteredAt} IS NULL"
    )),
    failed: Some("{DeadLetteredOnUtc|DeadLetteredAtUtc|DeadLetteredAt} IS NOT NULL"),
    ..EF_CORE
};

const fn inbox(outbox: Preset) -> Preset {
    Preset {
        role: Role::Inbox,
        tables: &["*inbox", "*inboxmessage", "*inboxmessages"],
        duplicates: Some("Duplicates|DuplicateCount"),
        ..outbox
    }
}

pub static PRESETS: &[Preset] = &[
    // `SentTime` is when the row was written, and `EnqueueTime` does not hold it back. Rows that a
    // consumer produced linger after sending, so they are watched through `InboxState` instead.
    Preset {
        name: "masstransit",
        tables: &["*outboxmessage", "*outboxmessages"],
        columns: &["SequenceNumber", "SentTime"],
        pending: Some("{OutboxId} IS NOT NULL"),
        published: Published::Deleted,
        created_at: Some("SentTime"),
        utc: Some(true),
        ..BLANK
    },
    // `ReceiveCount` counts passes of an internal loop, not duplicates.
    Preset {
        name: "masstransit",
        role: Role::Inbox,
        tables: &["*inboxstate", "*inboxstates"],
        columns: &["Received"],
        pending: Some("{Delivered} IS NULL"),
        created_at: Some("Received"),
        published_at: Some("Delivered"),
        utc: Some(true),
        ..BLANK
    },
    Preset {
        name: "nservicebus",
        tables: &["*outboxdata"],
        columns: &["MessageId"],
        pending: Some("{Dispatched} = false"),
        published_at: Some("DispatchedAt"),
        ..BLANK
    },
    CAP,
    Preset { role: Role::Inbox, tables: &["*received"], ..CAP },
    // The optional `timestamp` column is shifted by the zone of the writer's connection.
    Preset {
        name: "wolverine",
        tables: &["wolverineoutgoingenvelopes"],
        columns: &["id"],
        published: Published::Deleted,
        attempts: Some("attempts"),
        ..BLANK
    },
    // `received_at` is an address, not a time.
    Preset {
        name: "wolverine",
        role: Role::Inbox,
        tables: &["wolverineincomingenvelopes"],
        columns: &["id"],
        pending: Some("{status} = 'Incoming'"),
        published: Published::Deleted,
        scheduled: Some("{status} = 'Scheduled'"),
        due_at: Some("execution_time"),
        attempts: Some("attempts"),
        utc: Some(true),
        ..BLANK
    },
    Preset {
        name: "wolverine",
        role: Role::DeadLetters,
        tables: &["wolverinedeadletters"],
        columns: &["exception_type"],
        created_at: Some("sent_at"),
        reason: Some("exception_type"),
        error: Some("exception_message"),
        utc: Some(true),
        ..BLANK
    },
    Preset {
        name: "brighter",
        tables: &["*outbox"],
        columns: &["Timestamp"],
        pending: Some("{Dispatched} IS NULL"),
        created_at: Some("Timestamp"),
        published_at: Some("Dispatched"),
        utc: Some(true),
        ..BLANK
    },
    Preset {
        name: "abp",
        tables: &["*eventoutbox"],
        columns: &["CreationTime"],
        published: Published::Deleted,
        created_at: Some("CreationTime"),
        utc: Some(false),
        ..BLANK
    },
    ABP_INBOX,
    Preset {
        pending: Some("{Status} = 0"),
        failed: Some("{Status} = 1"),
        attempts: Some("RetryCount"),
        ..ABP_INBOX
    },
    // Nothing retries state 3, so as backlog it would pin the oldest age for ever.
    Preset {
        name: "eshop",
        tables: &["integrationeventlog", "integrationeventlogs"],
        columns: &["CreationTime"],
        pending: Some("{State} IN (0, 1)"),
        failed: Some("{State} = 3"),
        created_at: Some("CreationTime"),
        utc: Some(true),
        ..BLANK
    },
    // The status `PUBLISHED` is not yet complete, and `FAILED` can be resubmitted.
    Preset {
        name: "spring-modulith",
        tables: &["eventpublication"],
        columns: &["publication_date"],
        pending: Some("{completion_date} IS NULL"),
        published: Published::Either,
        retrying: Some("{status} IN ('FAILED', 'RESUBMITTED')"),
        created_at: Some("publication_date"),
        published_at: Some("completion_date"),
        ..BLANK
    },
    // `blocked` is text on MySQL and boolean elsewhere; '0' and '1' suit both.
    Preset {
        name: "gruelbox",
        tables: &["txnooutbox"],
        columns: &["nextAttemptTime"],
        pending: Some("{processed} = false AND {blocked} = '0'"),
        published: Published::Either,
        failed: Some("{processed} = false AND {blocked} = '1'"),
        due_at: Some("nextAttemptTime"),
        attempts: Some("attempts"),
        ..BLANK
    },
    EVENTUATE,
    Preset {
        name: "eventuate-polling",
        role: Role::Outbox,
        on_request: true,
        pending: Some("{published} = 0"),
        ..EVENTUATE
    },
    Preset {
        companion: None,
        pending: Some("{acked} = false"),
        published: Published::Either,
        ..WATERMILL
    },
    Preset {
        engine: Some(Engine::Postgres),
        pending: Some(
            "({transaction_id}, {offset}) > (\
             coalesce((SELECT last_processed_transaction_id FROM {companion} ORDER BY 1 NULLS FIRST LIMIT 1), '0'), \
             coalesce((SELECT offset_acked FROM {companion} ORDER BY last_processed_transaction_id NULLS FIRST, 1 NULLS FIRST LIMIT 1), 0))",
        ),
        ..WATERMILL
    },
    Preset {
        pending: Some(
            "{offset} > (SELECT coalesce(min(coalesce(offset_acked, 0)), 0) FROM {companion})",
        ),
        ..WATERMILL
    },
    EF_CORE_WITH_DEAD_LETTERS,
    EF_CORE,
    inbox(EF_CORE_WITH_DEAD_LETTERS),
    inbox(EF_CORE),
    Preset {
        name: "debezium",
        role: Role::ChangeCapture,
        tables: &["*outbox*"],
        columns: &["aggregatetype", "aggregateid"],
        ..BLANK
    },
];
