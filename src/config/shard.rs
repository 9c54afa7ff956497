//! Which process reads which source.

use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};

use crate::model::Shard;

const MAX_SHARDS: u32 = 1024;

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once('/')
            .and_then(|(index, count)| {
                Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
            })
            .filter(|shard| shard.index < shard.count && shard.count <= MAX_SHARDS)
            .ok_or(format!(
                "write I/N with I from 0 to N-1 and N at most {MAX_SHARDS}, such as 0/4"
            ))
    }
}

/// Rendezvous hashing: a source's shard depends on its name and the count alone. Processes that
/// hold different versions of the file therefore agree, and a new shard takes sources only for itself.
pub fn assign<'a>(sources: impl Iterator<Item = &'a str>, count: u32) -> Vec<u32> {
    let weight = |source: &str, shard: u32| {
        digest(&SHA256, format!("{shard}/{source}").as_bytes()).as_ref().to_vec()
    };
    sources
        .map(|source| (0..count).max_by_key(|&shard| weight(source, shard)).unwrap_or(0))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_are_even_and_a_new_one_moves_sources_only_to_itself() {
        let names: Vec<_> = (0..1000).map(|n| format!("source-{n}")).collect();
        let [four, five] = [4, 5].map(|count| assign(names.iter().map(String::as_str), count));
        for shard in 0..4 {
            assert!((200..300).contains(&four.iter().filter(|&&owner| owner == shard).count()));
        }
        assert!(four.iter().zip(&five).all(|(before, after)| before == after || *after == 4));
    }

    #[test]
    fn an_index_must_be_below_the_count() {
        assert_eq!("3/4".parse(), Ok(Shard { index: 3, count: 4 }));
        for text in ["4/4", "0/0", "1", "-1/2", "0/9999"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
