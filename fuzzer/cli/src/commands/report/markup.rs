//! The pieces that all sections are made of.

use maud::{Markup, html};

pub(crate) fn table(heads: impl IntoIterator<Item = impl AsRef<str>>, rows: Markup) -> Markup {
    html! {
        .scroll { table {
            thead { tr { @for head in heads { th scope="col" { (head.as_ref()) } } } }
            tbody { (rows) }
        } }
    }
}

pub(crate) fn note(text: &str) -> Markup {
    html! { p.note { (text) } }
}
