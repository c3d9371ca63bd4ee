//! SQL. An input is a byte that chooses the dialect, and then the text.

#![no_main]

use parsers::{Action, sql};
use tollbook_fuzz::seeds::{self, Seeds};

const DIALECTS: &str = "postgres mysql sqlite mssql snowflake bigquery duckdb clickhouse redshift hive databricks ansi";

tollbook_fuzz::target!(seeds, check);

fn seeds() -> Seeds {
    let texts = seeds::literals(&["policies/parsers/tests/sql_statements.rs"]);
    let inputs = texts.iter().flat_map(|text| [0, 1, 3, 4].map(|dialect| [&[dialect], text.as_bytes()].concat()));
    let words = sqlparser::keywords::ALL_KEYWORDS.iter().map(|word| (*word).to_owned());
    Seeds::new(inputs, words.chain([":: $$ /* */ -- -> => || E' U&' @@".to_owned()]).collect())
}

fn check(input: &[u8]) {
    let Some((&choice, Ok(text))) = input.split_first().map(|(choice, rest)| (choice, str::from_utf8(rest))) else {
        return;
    };
    let dialect = DIALECTS.split(' ').nth(usize::from(choice % 16));
    let Ok(found) = sql::parse(text, dialect) else { return };
    assert_eq!(&found.reads | &found.writes, found.tables);
    assert!(found.count > 0 && !found.kinds.is_empty());
    assert!(found.action > Action::Read || (found.writes.is_empty() && !found.missing_where), "a read writes");

    // No statement hides its neighbour. In SQLite a comment may be left open.
    for script in [format!("DROP TABLE neighbour;{text}"), format!("{text}\n/**/;DROP TABLE neighbour")] {
        if let Ok(both) = sql::parse(&script, dialect) {
            assert!(both.action >= Action::Delete && both.writes.contains("neighbour"), "{dialect:?}: {script}");
        }
    }

    // Without a dialect, the text does all that it does in any of the first three.
    if let Some(Ok(any)) = (choice % 16 < 3).then(|| sql::parse(text, None)) {
        assert!(any.action >= found.action && any.writes.is_superset(&found.writes));
    }
}
