//! YAML that anybody may have written.

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, alias_limits, budget, options};

/// Its aliases may make it a few times as large, and no more.
pub(crate) fn parse(
    text: &str,
    duplicates: DuplicateKeyPolicy,
) -> Result<Value, serde_saphyr::Error> {
    let options = options! {
        duplicate_keys: duplicates,
        budget: budget! { max_total_scalar_bytes: (64 << 10) + 16 * text.len() },
        alias_limits: alias_limits! { max_total_replayed_events: (1024 + text.len()).min(1_000_000) },
    };
    serde_saphyr::from_str_with_options(text, options)
}
