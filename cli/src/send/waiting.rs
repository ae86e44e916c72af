//! `send --wait`: follows the receipt, and fetches the error file.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use forebay_core::{ErrorFile, FileKind, Receipt, RequestId, RowErrors, Status};
use reqwest::{Method, header::ACCEPT};
use serde::Deserialize;

use super::{
    Sending,
    client::{self, Refusal, fetch},
    flags::{ROWS_SHOWN, receipt_in_flags, row_errors_in_flags},
};
use crate::output::{Ending, Output, progress_bar, receipt_line, warn};

impl Sending<'_> {
    pub async fn wait(&self, id: RequestId, output: Output) -> Result<Ending> {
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
                text += &match self.source.content_type.contains("json") {
                    // Sent back as cells, its numbers and lists would be text.
                    true => {
                        format!("\n{path} lists the rows. Correct them in the JSON, and send that.")
                    }
                    false => format!("\nCorrect the rows in {path}, and send that file."),
                };
            }
            // One from an earlier run would pass for this one's.
            Some((path, _)) if path.exists() => {
                warn(&format!("{} is from an earlier run: no row is set aside now", path.display()))
            }
            _ => {}
        }
        output.show(&receipt, text);
        Ok(Ending::done_if(receipt.status == Status::Completed))
    }

    async fn final_receipt(&self, id: RequestId) -> Result<Receipt> {
        let bar = progress_bar("{spinner} {msg} {wide_bar} {human_pos}/{human_len} rows", 0);
        let (mut pause, mut was_paused) = (Duration::from_millis(100), false);
        loop {
            let route = format!("requests/{id}?include=paused");
            let receipt: Receipt = fetch(|| self.client.request(Method::GET, &route)).await?;
            if !matches!(receipt.status, Status::Pending | Status::Processing) {
                return Ok(receipt);
            }
            if receipt.paused && !was_paused {
                let dataset = &receipt.dataset;
                bar.suspend(|| warn(&format!("the dataset {dataset} is paused; the request is safe, and is written once its owner runs `forebay resume`")));
            }
            was_paused = receipt.paused;
            let rows = receipt.rows.unwrap_or_default();
            bar.set_message(if was_paused { "paused".into() } else { receipt.status.to_string() });
            bar.set_length(rows.total);
            bar.set_position(rows.total - rows.waiting);
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.2).min(Duration::from_secs(2));
        }
    }

    async fn write_errors(&self, id: RequestId, path: &Path, kind: FileKind) -> Result<()> {
        let get = async |kind: FileKind, query: String| {
            let route = format!("requests/{id}/rows{query}");
            client::send(|| {
                self.client.request(Method::GET, &route).header(ACCEPT, kind.media_type())
            })
            .await
        };
        let is_in_parts = |refusal: &Refusal| refusal.code == "file_too_large";
        let bytes = match get(kind, String::new()).await {
            Err(error) if error.downcast_ref().is_some_and(is_in_parts) => {
                let (mut file, mut cursor) = (ErrorFile::default(), Some("0".to_owned()));
                while let Some(from) = cursor {
                    let (headers, part) = get(FileKind::Csv, format!("?cursor={from}")).await?;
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
