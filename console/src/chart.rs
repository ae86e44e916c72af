//! SVG charts of rows by outcome. Sizes are attributes, because the content security policy allows
//! no inline style.

use forebay_core::{RowCounts, Timeline};
use jiff::Timestamp;
use maud::{Markup, html};

use crate::widgets::{counted, duration, empty, number, row_counts};

const BARS: usize = 48;
/// The numbers of seconds that one bar may cover. The chart uses the smallest that fits all
/// requests.
const STEPS: [i64; 8] = [1, 5, 15, 60, 120, 300, 900, 1800];

pub fn timeline(timeline: &Timeline) -> Markup {
    let Some((oldest, _)) = timeline.requests.last() else {
        return empty(
            "No rows in the last day",
            html! { "Requests show here once they have been read." },
        );
    };

    let until = timeline.until.as_second();
    let since = timeline.since.as_second();
    let seconds_covered = until - oldest.as_second();
    let step =
        STEPS.into_iter().find(|step| step * (BARS as i64 - 1) >= seconds_covered).unwrap_or(1800);
    let end = (until / step + 1) * step;
    let start = end - step * BARS as i64;

    let mut bars = [RowCounts::default(); BARS];
    let mut all = RowCounts::default();
    for (at, rows) in &timeline.requests {
        bars[((at.as_second() - start) / step).clamp(0, BARS as i64 - 1) as usize] += *rows;
        all += *rows;
    }

    let top = bars.iter().map(|bar| bar.total).max().unwrap_or(0).max(1);
    let clock = |second: i64| {
        Timestamp::from_second(second)
            .unwrap_or_default()
            .strftime(if step < 60 { "%H:%M:%S" } else { "%H:%M" })
            .to_string()
    };
    let unread = (since - start).max(0) as f64 / step as f64;
    html! {
        div.chart {
            div.axis {
                span { "Up to " (counted(top, "row")) " in " (duration(step.unsigned_abs())) }
            }
            svg viewBox={ "0 0 " (BARS) " 100" } preserveAspectRatio="none" role="img"
                aria-label={ "Rows by time of arrival: " (all) } {
                rect.unread width=(format!("{unread:.2}")) height="100" {}
                @for (at, bar) in bars.iter().enumerate().filter(|(_, bar)| bar.total > 0) {
                    g {
                        title { (clock(start + at as i64 * step)) ": " (bar) }
                        @for (state, from, size) in shares(bar, top) {
                            rect class=(state) x={ (at) ".12" } width="0.76"
                                y=(format!("{:.2}", (100.0 - from - size).max(0.0)))
                                height=(format!("{size:.2}")) {}
                        }
                    }
                }
            }
            div.axis {
                span { (clock(start)) }
                span { (clock((start + end) / 2)) }
                span { (clock(end)) " UTC" }
            }
            (row_counts(&all))
            @if unread >= 1.0 {
                p.quiet {
                    "Only the newest " (number(timeline.requests.len() as u64))
                    " requests are read, so the shaded part is left out."
                }
            }
            @if !timeline.has_all_senders {
                p.quiet { "There are too many senders to chart them all." }
            }
        }
    }
}

/// Renders one request's progress as a bar.
pub fn progress(rows: &RowCounts) -> Markup {
    html! {
        svg.progress viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" {
            @for (state, from, size) in shares(rows, rows.total) {
                rect class=(state) x=(format!("{:.2}", from.min(100.0 - size)))
                    width=(format!("{size:.2}")) height="1" {}
            }
        }
    }
}

/// Returns each state's name, start and size, in percent of `whole`. A size is at least 1%, so that
/// even a single row is visible.
fn shares(rows: &RowCounts, whole: u64) -> Vec<(String, f64, f64)> {
    let mut end = 0.0;
    let share = |(state, count): (forebay_core::RowState, u64)| {
        let size = (count as f64 * 100.0 / whole as f64).max(1.0);
        end += size;
        (state.to_string(), end - size, size)
    };
    rows.by_state().filter(|(_, count)| *count > 0).map(share).collect()
}
