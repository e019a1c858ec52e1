//! Text in columns.

use std::io::Write;

/// Each row has its cells between tabs. A row without one ends the table above it.
pub fn table(rows: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut writer = tabwriter::TabWriter::new(Vec::new());
    rows.into_iter().for_each(|row| writeln!(writer, "{row}").expect("memory takes every write"));
    let text = writer.into_inner().expect("memory takes every write");
    String::from_utf8_lossy(&text).lines().map(|line| line.trim_end().into()).collect()
}
