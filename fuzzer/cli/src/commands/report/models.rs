//! Each node's state model, drawn, and the dialogues that tell each pair apart.

use super::markup::{note, table};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use dissent_model::{Model, read_models};
use layout::backends::svg::SVGWriter;
use layout::core::base::Orientation::LeftToRight;
use layout::core::color::Color;
use layout::core::style::StyleAttr;
use layout::std_shapes::render::get_shape_size;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;
use maud::{Markup, html};
use std::collections::BTreeMap;
use std::path::Path;

/// More cannot be read, and take long to lay out.
const MAX_DRAWN: usize = 150;
const FONT_SIZE: usize = 12;

pub(super) fn section(folder: &Path) -> Result<Markup> {
    let models = read_models(folder)?;
    if models.is_empty() {
        return Ok(note("No live node has been modelled."));
    }
    let later = |nth: usize| models[nth + 1..].iter();
    Ok(html! {
        (note("A drawing has the shortest way to each state. A yellow state is one that no other node reached. Differences between models are legal, and no findings."))
        @for (nth, (node, model)) in models.iter().enumerate() {
            @let others: Vec<_> = models[..nth].iter().chain(later(nth)).map(|(_, other)| other).collect();
            details open {
                summary { (node) ": " (model.states()) " states, " (model.transitions()) " transitions" }
                @if model.states() > 0 {
                    .scroll.drawing { img alt={ "The states of " (node) } src=(drawing(model, &others)); }
                }
            }
        }
        @for (nth, first) in models.iter().enumerate() { @for second in later(nth) { (comparison(first, second)) } }
    })
}

fn comparison((node, model): &(String, Model), (other_node, other): &(String, Model)) -> Markup {
    let differences = model.differences(other);
    let rows = html! {
        @for difference in &differences {
            tr {
                td {
                    @for step in &difference.shared { (step.message) " › " }
                    strong { (difference.last[0].message) } br; small { "in " (difference.last[0].from) }
                }
                @for step in &difference.last { td { (step.reaction) br; small { "to " (step.to) } } }
            }
        }
    };
    html! {
        h3 { (node) " against " (other_node) }
        @if differences.is_empty() {
            (note("They do not differ on any message that both have been sent."))
        } @else {
            (table(["Messages", node, other_node], rows))
        }
    }
}

/// As an image, in which nothing can run or load.
fn drawing(model: &Model, others: &[&Model]) -> String {
    let (mut graph, mut handles) = (VisualGraph::new(LeftToRight), BTreeMap::new());
    for (state, way) in model.outline().into_iter().take(MAX_DRAWN) {
        let is_own = !others.is_empty() && others.iter().all(|other| !other.knows(state));
        let fill = Color::new(if is_own { 0xffe9a8ff } else { 0xeef2f6ff });
        let look = StyleAttr::new(Color::new(0x667085ff), 1, Some(fill), 0, FONT_SIZE);
        let shape = ShapeKind::new_box(&state.replace(", ", "\n"));
        let mut size = get_shape_size(LeftToRight, &shape, FONT_SIZE, false);
        // The library takes each letter to be a square.
        size.x *= 0.6;
        let handle = graph.add_node(Element::create(shape, look.clone(), LeftToRight, size));
        if let Some((from, message)) = way {
            graph.add_edge(Arrow { look, ..Arrow::simple(message) }, handles[from], handle);
        }
        handles.insert(state, handle);
    }
    let mut svg = SVGWriter::new();
    graph.do_it(false, false, false, &mut svg);
    format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(svg.finalize()))
}
