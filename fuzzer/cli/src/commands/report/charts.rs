//! Each lane's coverage and rate, with the runs laid end to end.

use super::markup::note;
use crate::runs::{LaneProgress, RunRecord};
use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;
use std::collections::BTreeMap;

const SIZE: (u32, u32) = (520, 220);
/// These read well on a light page and on a dark one.
const INK: RGBColor = RGBColor(128, 128, 128);
const LINE: RGBColor = RGBColor(47, 129, 247);
/// A rate is taken over this many samples, since a slow lane has none in most.
const WINDOW: usize = 5;

/// Minutes, and a value.
type Curve = Vec<(f64, f64)>;

/// A curve for each run.
#[derive(Default)]
struct LaneCurves {
    features: Vec<Curve>,
    rate: Vec<Curve>,
}

pub(super) fn section(runs: &[RunRecord]) -> Result<Markup> {
    let lane_curves = lane_curves(runs);
    Ok(html! {
        @if lane_curves.is_empty() { (note("This takes the record of a run.")) }
        .charts {
            @for (lane, LaneCurves { features, rate }) in &lane_curves {
                figure { figcaption { (lane) " lane: features covered" } (chart(features)?) }
                figure { figcaption { (lane) " lane: cases a second" } (chart(rate)?) }
            }
        }
    })
}

fn lane_curves(runs: &[RunRecord]) -> BTreeMap<&str, LaneCurves> {
    let (mut lane_curves, mut start_s) = (BTreeMap::<_, LaneCurves>::new(), 0.0);
    for run in runs {
        for (lane, _) in run.counters.children(&["lanes"]) {
            let sampled = run.samples.iter().filter_map(|it| Some((it.at_s, *it.lanes.get(lane)?)));
            let points: Vec<_> =
                [(0.0, LaneProgress::default())].into_iter().chain(sampled).collect();
            let minutes = |at_s: f64| (start_s + at_s) / 60.0;
            let rate = |last: usize| {
                let [(from_s, from), (to_s, to)] =
                    [last.saturating_sub(WINDOW), last].map(|at| points[at]);
                (minutes(to_s), to.cases.saturating_sub(from.cases) as f64 / (to_s - from_s))
            };
            let history = lane_curves.entry(lane).or_default();
            let features = points.iter().map(|(at_s, it)| (minutes(*at_s), it.features as f64));
            let rates = (1..points.len()).map(rate).filter(|(_, rate)| rate.is_finite());
            history.features.push(features.collect());
            history.rate.push(rates.collect());
        }
        start_s += run.elapsed_s;
    }
    lane_curves
}

fn chart(curves: &[Curve]) -> Result<Markup> {
    let points = curves.iter().flatten();
    let (right, top) = points.fold((0.01, 1.0), |max, &(x, y)| (x.max(max.0), y.max(max.1)));
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .x_label_area_size(36)
            .y_label_area_size(56)
            .build_cartesian_2d(0.0..right, 0.0..top * 1.05)?;
        chart
            .configure_mesh()
            .x_desc("minutes")
            .x_labels(6)
            .y_labels(5)
            .y_label_formatter(&|value| format!("{}", *value as f32))
            .max_light_lines(0)
            .bold_line_style(INK.mix(0.2))
            .axis_style(INK)
            .label_style(("sans-serif", 15).into_font().color(&INK))
            .draw()?;
        for curve in curves {
            chart.draw_series(LineSeries::new(curve.iter().copied(), LINE.stroke_width(2)))?;
        }
        area.present()?;
    }
    Ok(PreEscaped(svg))
}
