//! `send --wait`, which polls the receipt and then downloads the error file.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use forebay_core::{ErrorFile, ErrorFileKind, Receipt, RecordStyle, RequestId, RowErrors, Status};
use reqwest::{Method, header::ACCEPT};
use serde::Deserialize;

use super::{
    client::{self, ApiRefusal, fetch},
    flags::{ROWS_SHOWN, receipt_in_flags, row_errors_in_flags},
    submission::Submission,
};
use crate::output::{CommandOutcome, Output, progress_bar, receipt_line, warn};

impl Submission<'_> {
    pub async fn wait(&self, id: RequestId, output: Output) -> Result<CommandOutcome> {
        #[derive(Deserialize)]
        struct RowsReply {
            rows: Vec<RowErrors>,
        }
        let receipt = self.final_receipt(id).await?;
        let mut text = receipt_line(&receipt_in_flags(&receipt));
        let kept = receipt.rows.map_or(0, |rows| rows.rejected + rows.retrying);
        if !output.json && kept > 0 {
            let route = format!("requests/{id}/rows?limit={ROWS_SHOWN}");
            let reply: RowsReply = fetch(|| self.client.request(Method::GET, &route)).await?;
            text += &row_errors_in_flags(reply.rows);
        }

        match &self.args.errors {
            Some((path, kind)) if kept > 0 => {
                self.write_errors(id, path, *kind).await?;
                let path = path.display();
                text += &if self.input.format.record_style() == RecordStyle::Json {
                    // If the error file were sent back, the JSON's numbers and lists would arrive
                    // as text.
                    format!(
                        "\n{path} lists the rows. Correct them in the file that you sent, and send it again."
                    )
                } else {
                    format!("\nCorrect the rows in {path}, and send that file.")
                };
            }
            // The user could mistake an earlier run's error file for this run's.
            Some((path, _)) if path.exists() => {
                warn(&format!("{} is from an earlier run: no row is set aside now", path.display()))
            }
            _ => {}
        }
        output.show(&receipt, text);
        Ok(CommandOutcome::done_if(receipt.status == Status::Completed))
    }

    async fn final_receipt(&self, id: RequestId) -> Result<Receipt> {
        let bar = progress_bar("{spinner} {msg} {wide_bar} {human_pos}/{human_len} rows", 0);
        let mut poll_interval = Duration::from_millis(100);
        let mut was_paused = false;
        loop {
            let route = format!("requests/{id}?include=paused");
            let receipt: Receipt = fetch(|| self.client.request(Method::GET, &route)).await?;
            if !matches!(receipt.status, Status::Pending | Status::Processing) {
                return Ok(receipt);
            }
            if receipt.paused && !was_paused {
                let dataset = &receipt.dataset;
                let message = format!(
                    "the dataset {dataset} is paused, or this sender is; the request is safe, and is written \
                     once the owner runs `forebay resume` or `forebay sender resume`"
                );
                bar.suspend(|| warn(&message));
            }
            was_paused = receipt.paused;
            let rows = receipt.rows.unwrap_or_default();
            bar.set_message(if was_paused { "paused".into() } else { receipt.status.to_string() });
            bar.set_length(rows.total);
            bar.set_position(rows.total - rows.waiting);

            tokio::time::sleep(poll_interval).await;
            poll_interval = poll_interval.mul_f32(1.2).min(Duration::from_secs(2));
        }
    }

    /// Downloads the error file to `path`, in parts if it is too large for one reply.
    async fn write_errors(&self, id: RequestId, path: &Path, kind: ErrorFileKind) -> Result<()> {
        let get = async |kind: ErrorFileKind, query: String| {
            let route = format!("requests/{id}/rows{query}");
            client::send(|| {
                self.client.request(Method::GET, &route).header(ACCEPT, kind.media_type())
            })
            .await
        };
        let is_in_parts = |refusal: &ApiRefusal| refusal.code == "file_too_large";
        let bytes = match get(kind, String::new()).await {
            Err(error) if error.downcast_ref().is_some_and(is_in_parts) => {
                let mut file = ErrorFile::default();
                let mut cursor = Some("0".to_owned());
                while let Some(from) = cursor {
                    let (headers, part) =
                        get(ErrorFileKind::Csv, format!("?cursor={from}")).await?;
                    file.add_part(str::from_utf8(&part)?)
                        .context("a part of the error file is damaged")?;
                    cursor = headers
                        .get("forebay-next")
                        .and_then(|next| Some(next.to_str().ok()?.into()));
                }
                file.to_bytes(kind).context("the rows do not fit a workbook; name a .csv file")?
            }
            whole => whole?.1.into(),
        };
        std::fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
    }
}
