//! Runs the pipeline until a load's request is finished, and shows its progress.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use forebay_core::{Forebay, Receipt, RequestId, RunOptions, Status};
use indicatif::{HumanCount, HumanDuration};
use tokio::{signal::ctrl_c, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{input_file::InputFile, output::progress_bar};

/// Each run of a compressed file reads it from the start, so runs are long.
const RUN_TIME: Duration = Duration::from_hours(24);
/// After a run that has got nowhere, the load waits for the next of these seconds. It stops when
/// none is left.
const WAITS: [u64; 4] = [1, 2, 4, 8];
const REDRAW: Duration = Duration::from_millis(200);

pub struct Written {
    pub receipt: Receipt,
    /// This says why the load has stopped early, if it has.
    pub stopped_by: Option<String>,
}

pub async fn write(forebay: &Forebay, id: RequestId, input: &InputFile) -> Result<Written> {
    // These rows are settled without a write, so the table's answers do not count them.
    let unwritten = Arc::new(AtomicU64::new(0));
    let counter = unwritten.clone();
    let forebay = &forebay.clone().with_observer(move |step| {
        counter.fetch_add(step.rows.rejected + step.rows.skipped.unwrap_or(0), Relaxed);
    });

    let stop = CancellationToken::new();
    let interrupted_twice = async {
        ctrl_c().await?;
        stop.cancel();
        ctrl_c().await
    };
    tokio::select! {
        biased;
        second = interrupted_twice => {
            second?;
            Ok(Written { receipt: receipt(forebay, id).await?, stopped_by: Some("Ctrl-C".into()) })
        }
        written = run_until_finished(forebay, id, input, &stop) => written,
        never = show_progress(forebay, id, &unwritten) => match never {},
    }
}

async fn run_until_finished(
    forebay: &Forebay,
    id: RequestId,
    input: &InputFile,
    stop: &CancellationToken,
) -> Result<Written> {
    let options = RunOptions::within(RUN_TIME).stopped_by(stop.clone());
    let rows_left = |receipt: &Receipt| receipt.rows.map(|rows| (rows.waiting, rows.retrying));
    let mut waits = WAITS.iter();
    let mut last = receipt(forebay, id).await?;

    while matches!(last.status, Status::Pending | Status::Processing | Status::Retrying) {
        // A lease would have been left by a kill, since this process has the folder's lock.
        forebay.break_leases().await?;
        let report = match last.status {
            Status::Retrying => forebay.retry(&options).await?,
            _ => forebay.process(&options).await?,
        };
        input.check_unchanged()?;

        let before = rows_left(&last);
        last = receipt(forebay, id).await?;
        let is_stuck = rows_left(&last) == before && last.status != Status::Failed;
        if !is_stuck {
            waits = WAITS.iter();
        } else if let Some(seconds) = waits.next() {
            stop.run_until_cancelled(sleep(Duration::from_secs(*seconds))).await;
        } else {
            let problem = report.datasets.into_values().flat_map(|own| own.problems).next();
            let why = problem.unwrap_or("the table keeps failing some writes".into());
            return Ok(Written { receipt: last, stopped_by: Some(why) });
        }

        if stop.is_cancelled() && rows_left(&last) != Some((0, 0)) {
            return Ok(Written { receipt: last, stopped_by: Some("Ctrl-C".into()) });
        }
    }
    Ok(Written { receipt: last, stopped_by: None })
}

async fn receipt(forebay: &Forebay, id: RequestId) -> Result<Receipt> {
    forebay.queries().find(id).await?.context("the load's state has lost its request")
}

async fn show_progress(forebay: &Forebay, id: RequestId, unwritten: &AtomicU64) -> Infallible {
    let bar = progress_bar("{spinner} checking the file", 0);
    if bar.is_hidden() {
        return std::future::pending().await;
    }

    // The number of rows is known once the pipeline has read the whole file.
    let settled = || forebay.answered_rows() + unwritten.load(Relaxed);
    let (total, earlier) = loop {
        let known = receipt(forebay, id).await.ok().and_then(|receipt| receipt.rows);
        if let Some(rows) = known {
            break (
                rows.total,
                (rows.total - rows.waiting - rows.retrying).saturating_sub(settled()),
            );
        }
        sleep(REDRAW).await;
    };
    drop(bar);

    let bar = progress_bar("{wide_bar} {human_pos}/{human_len} rows{msg}", total);
    let at_first = settled();
    loop {
        let done = total.min(earlier + settled());
        bar.set_position(done);
        // The bar's own estimate would count the rows of an earlier command as written just now.
        let rate = (settled() - at_first) as f64 / bar.elapsed().as_secs_f64();
        if let Ok(left) = Duration::try_from_secs_f64((total - done) as f64 / rate) {
            bar.set_message(format!(
                ", {}/s, {:#} left",
                HumanCount(rate as u64),
                HumanDuration(left)
            ));
        }
        sleep(REDRAW).await;
    }
}
