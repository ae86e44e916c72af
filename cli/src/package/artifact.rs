//! A ZIP file that Lambda loads: one function, or the layer with the settings.

use std::io::{Cursor, Write};

use anyhow::Result;
use forebay_core::Settings;
use sha2::{Digest, Sha256};
use zip::{System, ZipWriter, write::SimpleFileOptions};

pub const FOLDER: &str = "artifacts";
pub const SETTINGS_FILE: &str = "forebay.toml";

pub struct Artifact {
    /// This is the logical id of the template's resource that loads the file.
    pub resource: &'static str,
    /// This is that resource's property for the file's location.
    pub property: &'static str,
    /// This path inside the package holds a hash of the bytes, because CloudFormation updates a function
    /// only if its location changes.
    pub path: String,
    pub bytes: Vec<u8>,
}

impl Artifact {
    pub fn new(name: &str, resource: &'static str, property: &'static str, bytes: Vec<u8>) -> Self {
        Self { resource, property, path: format!("{FOLDER}/{name}{}", name_ending(&bytes)), bytes }
    }

    /// The layer has this one file, so nothing else that lies beside the settings is deployed.
    pub fn of_settings(settings: &Settings) -> Result<Self> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        // The system and the line endings are fixed, so that a package from Windows is the same.
        let options = SimpleFileOptions::DEFAULT.system(System::Unix).unix_permissions(0o644);
        zip.start_file(SETTINGS_FILE, options)?;
        zip.write_all(settings.text().replace("\r\n", "\n").as_bytes())?;
        Ok(Self::new("settings", "SettingsLayer", "ContentUri", zip.finish()?.into_inner()))
    }
}

/// Returns how the name of an artifact with these bytes ends.
pub fn name_ending(bytes: &[u8]) -> String {
    format!("-{}.zip", hex::encode(&Sha256::digest(bytes)[..8]))
}
