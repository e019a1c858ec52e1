//! Checks as Markdown, the worst first.

use super::checks::{CiCheck, CiChecks};
use dissent_oracle::store::markdown_code;

/// GitHub takes a mebibyte for a step's summary.
const MAX_ROWS: usize = 100;
const MAX_DETAIL: usize = 4_000;

pub(super) fn render(title: &str, CiChecks { about, all }: &CiChecks) -> String {
    let mut sorted: Vec<_> = all.iter().collect();
    sorted.sort_by_key(|check| check.outcome);
    let groups = sorted.chunk_by(|first, second| first.outcome == second.outcome);
    let totals: Vec<_> =
        groups.map(|group| format!("{} {}", group.len(), group[0].outcome)).collect();
    let left_off = sorted.len().saturating_sub(MAX_ROWS);
    sorted.truncate(MAX_ROWS);

    let rows = sorted.iter().map(|CiCheck { group, name, outcome, message, .. }| {
        format!("\n| {outcome} | {} | {} | {} |", text(group), text(name), text(message))
    });
    let table = "| Result | Group | Name | Note |\n|---|---|---|---|".to_owned()
        + &rows.collect::<String>();
    let mut parts = vec![format!("## {title}: {}", totals.join(", ")), text(about), table];
    parts.extend((left_off > 0).then(|| format!("{left_off} more are left off.")));
    for CiCheck { name, detail, .. } in sorted.into_iter().filter(|check| !check.detail.is_empty())
    {
        parts.push(format!("### {}", text(name)));
        parts.push(markdown_code(&format!("{detail:.MAX_DETAIL$}")));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n") + "\n"
}

/// One line in which nothing is markup.
fn text(raw: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '&' | '|' | '#' | '$' => {
            format!("\\{c}")
        }
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    };
    raw.chars().map(escape).collect()
}
