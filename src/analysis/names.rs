//! The names that people and frameworks give to dead-letter queues.

/// MassTransit moves faulted messages of `X` to `X_error`, and those nobody consumes to `X_skipped`.
const COMPANIONS: [&str; 2] = ["_error", "_skipped"];
/// NServiceBus's and Rebus's, and Wolverine's.
pub const SHARED_ERROR_QUEUES: [&str; 2] = ["error", "wolverine-dead-letter-queue"];
const ENDINGS: [&str; 5] =
    ["dlq", "deadletter", "deadletters", "deadletterqueue", "deadlettersqueue"];

/// Whether the name alone marks a dead-letter queue.
pub fn is_usual_name(queue: &str) -> bool {
    let (name, _) = split_fifo(queue);
    let ends_as_usual = |name: &str| {
        let letters: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
        let letters = letters.to_ascii_lowercase();
        ENDINGS.iter().any(|ending| letters.ends_with(ending))
    };
    let generated = without_cloudformation_suffix(name);
    name.eq_ignore_ascii_case("error")
        || ends_as_usual(name)
        || generated.is_some_and(ends_as_usual)
        || generated.and_then(without_cdk_hash).is_some_and(ends_as_usual)
}

/// `X`, for `X_error` and `X_skipped`.
pub fn companion_of(queue: &str) -> Option<String> {
    let (name, fifo) = split_fifo(queue);
    let stem = COMPANIONS.iter().find_map(|suffix| name.strip_suffix(suffix))?;
    Some(format!("{stem}{fifo}"))
}

/// `X_error` and `X_skipped`, for `X`.
pub fn companions(queue: &str) -> [String; 2] {
    let (name, fifo) = split_fifo(queue);
    COMPANIONS.map(|suffix| [name, suffix, fifo].concat())
}

fn split_fifo(queue: &str) -> (&str, &str) {
    queue.strip_suffix(".fifo").map_or((queue, ""), |name| (name, ".fifo"))
}

/// CloudFormation appends 12 or 13 random letters and digits. A word of that length, as in
/// `orders-dlq-reprocessing`, has no digit and few capitals.
fn without_cloudformation_suffix(name: &str) -> Option<&str> {
    let (stem, suffix) = name.rsplit_once('-')?;
    let shaped =
        matches!(suffix.len(), 12 | 13) && suffix.bytes().all(|b| b.is_ascii_alphanumeric());
    let random = suffix.bytes().any(|b| b.is_ascii_digit())
        || suffix.bytes().filter(u8::is_ascii_uppercase).count() >= 3;
    (shaped && random).then_some(stem)
}

/// The CDK ends a logical id with eight hexadecimal digits.
fn without_cdk_hash(name: &str) -> Option<&str> {
    let (stem, hash) = name.split_at_checked(name.len().checked_sub(8)?)?;
    hash.bytes().all(|b| matches!(b, b'0'..=b'9' | b'A'..=b'F')).then_some(stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_names_are_recognised_in_any_spelling() {
        for name in [
            "dlq",
            "error",
            "orders-dlq",
            "OrdersDLQ",
            "orders_dead_letter",
            "orders.DeadLetterQueue",
            "orders-dead-letters",
            "orders-dlq.fifo",
            "shop-OrdersDLQ-1A2B3C4D5E6F7",
            "shop-OrdersDeadLetterQueue9F481546-xKqLmWnPzRtV.fifo",
        ] {
            assert!(is_usual_name(name), "{name}");
        }
    }

    #[test]
    fn work_queues_that_mention_dead_letters_are_not() {
        for name in [
            "orders",
            "dlq-replayer",
            "orders-dlq-reprocessing",
            "orders-dlq-ReplayWorker",
            "payment-error",
            "errors",
            "é",
        ] {
            assert!(!is_usual_name(name), "{name}");
        }
    }

    #[test]
    fn companions_keep_the_fifo_ending() {
        assert_eq!(companions("pay.fifo"), ["pay_error.fifo", "pay_skipped.fifo"]);
        assert_eq!(companion_of("pay_skipped.fifo").as_deref(), Some("pay.fifo"));
        assert_eq!(companion_of("pay"), None);
    }
}
