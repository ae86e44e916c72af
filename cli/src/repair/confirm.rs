//! Takes a repair through its preview, the question and the run.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use forebay_core::{Forebay, Repair, RepairEffect, RepairKind};
use indicatif::{HumanCount, ProgressBar};

use crate::output::{confirm, progress_bar};

/// Says whether a command previews its repair, and whether it then runs the repair.
#[derive(Clone, Copy, PartialEq)]
pub enum ConfirmMode {
    /// The command only previews, for `--dry-run`.
    Preview,
    /// The command previews, asks, and runs if the answer is yes.
    Ask,
    Run,
}

impl ConfirmMode {
    pub fn of(is_dry_run: bool, must_ask: bool) -> Self {
        match (is_dry_run, must_ask) {
            (true, _) => Self::Preview,
            (false, true) => Self::Ask,
            (false, false) => Self::Run,
        }
    }
}

/// Returns the repair's effect, which is that of its preview in [`ConfirmMode::Preview`].
///
/// `plan` describes a preview for the question, and `declined` is the error if the answer is no.
pub async fn confirm_and_run(
    forebay: &Forebay,
    mut repair: Repair,
    mode: ConfirmMode,
    plan: impl FnOnce(&RepairEffect) -> String,
    declined: &str,
) -> Result<RepairEffect> {
    let kind = &repair.kind.clone();
    if mode != ConfirmMode::Run {
        let (watched, bar) = with_progress_bar(forebay, kind);
        let preview = repair.preview(&watched).await?;
        if mode == ConfirmMode::Preview {
            return Ok(preview.effect);
        }
        drop(bar);
        confirm(&plan(&preview.effect), declined)?;
        repair = preview.repair;
    }
    let (watched, _bar) = with_progress_bar(forebay, kind);
    Ok(repair.run(&watched).await?)
}

/// Returns a copy of `forebay` that advances a progress bar, and the bar, which is drawn until it
/// is dropped.
fn with_progress_bar(forebay: &Forebay, kind: &RepairKind) -> (Forebay, ProgressBar) {
    let counts = match kind {
        RepairKind::Replay => "{msg} requests",
        RepairKind::Undo => "requests read: {msg}, items changed: {human_pos},",
        _ => "{human_pos} rows",
    };
    let bar = progress_bar(&format!("{{spinner}} {counts} in {{elapsed}}"), 0).with_message("0");
    let counter = bar.downgrade();
    let requests = AtomicU64::new(0);
    let watched = forebay.clone().with_observer(move |step| {
        let Some(bar) = counter.upgrade() else { return };
        bar.inc(step.rows.total);
        if step.done {
            bar.set_message(HumanCount(requests.fetch_add(1, Relaxed) + 1).to_string());
        }
    });
    (watched, bar)
}
