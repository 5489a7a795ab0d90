//! Limits the memory that reading YAML may take, over any number of files.

use serde_json::Value;

use crate::Error;

/// How much the aliases of one bundle may copy.
pub const MAX_ALIAS_BYTES: usize = 32 << 20;

/// A map's first node, which is as large for one entry as for eleven.
const MAP_NODE_BYTES: usize = 640;
/// How many entries are taken to fit in that node.
const ENTRIES_IN_FIRST_NODE: usize = 8;
const FURTHER_ENTRY_BYTES: usize = 64;

/// What may still be spent. Each value is paid for before it is made.
///
/// Pass one to every read of a bundle, so that many small files cannot add up to more than one large file may.
#[derive(Clone, Debug)]
pub struct Budget {
    max_aliases: usize,
    max_total: usize,
    aliases: usize,
    total: usize,
}

/// Limits the aliases alone.
impl Default for Budget {
    fn default() -> Self {
        Self::new(MAX_ALIAS_BYTES, usize::MAX)
    }
}

impl Budget {
    /// Both are bytes of memory. What aliases copy also counts towards the total.
    pub fn new(max_aliases: usize, max_total: usize) -> Self {
        Self { max_aliases, max_total, aliases: 0, total: 0 }
    }

    pub fn spent_on_aliases(&self) -> usize {
        self.aliases
    }

    pub fn spent(&self) -> usize {
        self.total
    }

    /// Whether a read has failed for want of it.
    pub fn is_exceeded(&self) -> bool {
        self.aliases > self.max_aliases || self.total > self.max_total
    }

    pub(crate) fn spend(&mut self, bytes: usize, line: usize) -> Result<(), Error> {
        self.total = self.total.saturating_add(bytes);
        if self.total <= self.max_total {
            return Ok(());
        }

        let limit = size(self.max_total);
        Err(Error::new(
            line,
            format!("the values read so far take more than {limit} of memory; split them up"),
        ))
    }

    pub(crate) fn spend_on_alias(&mut self, bytes: usize, line: usize) -> Result<(), Error> {
        self.aliases = self.aliases.saturating_add(bytes);
        if self.aliases <= self.max_aliases {
            return self.spend(bytes, line);
        }

        let limit = size(self.max_aliases);
        Err(Error::new(
            line,
            format!("aliases expand to more than {limit} in the files read so far; use fewer"),
        ))
    }
}

fn size(bytes: usize) -> String {
    if bytes < 1 << 20 { format!("{} KiB", bytes >> 10) } else { format!("{} MiB", bytes >> 20) }
}

/// A value without its children. `text` is the length of its string, if it is one.
pub(crate) fn value_bytes(text: usize) -> usize {
    size_of::<Value>() + text
}

/// What a map grows by for the entry at this index, its key and value aside.
pub(crate) fn entry_bytes(index: usize) -> usize {
    match index {
        0 => MAP_NODE_BYTES,
        1..ENTRIES_IN_FIRST_NODE => 0,
        _ => FURTHER_ENTRY_BYTES,
    }
}

/// A value's rough size in memory, and how many levels lie below it.
pub fn measure(value: &Value) -> (usize, usize) {
    let add = |(size, height): (usize, usize), (extra, child): (usize, &Value)| {
        let (child_size, child_height) = measure(child);
        (size + extra + child_size, height.max(child_height + 1))
    };
    let own = value_bytes(value.as_str().map_or(0, str::len));

    match value {
        Value::Array(items) => items.iter().map(|item| (0, item)).fold((own, 0), add),
        Value::Object(map) => map
            .iter()
            .enumerate()
            .map(|(index, (key, item))| (entry_bytes(index) + value_bytes(key.len()), item))
            .fold((own, 0), add),
        _ => (own, 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read_within;

    #[test]
    fn files_that_each_fit_do_not_fit_together() {
        let file = b"a: &a [x, x, x, x]\nb: &b [*a, *a, *a, *a]\nc: [*b, *b, *b, *b]\n";
        let mut budget = Budget::new(10_000, usize::MAX);

        read_within(file, &mut budget).unwrap();
        read_within(file, &mut budget).unwrap();
        let error = read_within(file, &mut budget).unwrap_err();

        assert!(error.message.contains("aliases expand"), "{error}");
        assert!(budget.is_exceeded());
    }

    #[test]
    fn an_anchor_costs_later_files_nothing() {
        let mut budget = Budget::default();
        read_within(b"a: &a [x, x]", &mut budget).unwrap();
        assert_eq!(budget.spent_on_aliases(), 0);
    }

    #[test]
    fn tiny_values_are_paid_for_in_yaml_and_in_json() {
        let items = [r#"{"a":0}"#; 1000].join(",");
        for text in [format!(r#"{{"list": [{items}]}}"#), format!("list: [{items}]")] {
            let mut ample = Budget::default();
            let documents = read_within(text.as_bytes(), &mut ample).unwrap();
            assert!(ample.spent().abs_diff(measure(&documents[0].value).0) < 2000);

            let error = read_within(text.as_bytes(), &mut Budget::new(0, 500_000)).unwrap_err();
            assert!(error.message.contains("of memory"), "{error}");
        }
    }
}
