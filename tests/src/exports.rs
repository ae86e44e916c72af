//! Builds ZIP archives, and puts exports in the inbox as their exporters do.

use std::{
    io::{Cursor, Write},
    time::Duration,
};

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::App;

/// Returns a ZIP archive of these files, in this order.
pub fn zip_of(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    zip_with(CompressionMethod::Deflated, files)
}

pub fn zip_with(method: CompressionMethod, files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(content.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

impl App {
    /// Puts files in the inbox of the dataset `d`, and lets their second pass.
    pub async fn drop_files(&self, files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) {
        for (path, content) in files {
            let path = format!("d/default/{}", path.as_ref());
            self.drop_file(&path, content.as_ref().to_vec()).await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        // Only the embedded store dates files by the test's clock.
        if std::env::var_os("FOREBAY_TEST_S3").is_some() {
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    /// Returns each request's source and status, with its error if it has one, oldest first.
    pub async fn outcomes(&self) -> Vec<String> {
        let outcome = |receipt: forebay_core::Receipt| {
            let error = receipt.error.map(|error| format!(": {}: {}", error.code, error.message));
            let source = receipt.source.unwrap_or_default();
            format!("{source} {}{}", receipt.status, error.unwrap_or_default())
        };
        self.receipts().await.into_iter().map(outcome).collect()
    }
}
