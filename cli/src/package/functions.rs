//! Reads `functions.zip`, which `scripts/release` builds. It has `template.yaml`, and each function's
//! binary as `ARCHITECTURE/NAME`.

use std::{
    borrow::Cow,
    fs,
    io::{Cursor, read_to_string},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use zip::{ZipArchive, ZipWriter};

use super::{artifact::Artifact, template::Template};
use crate::{args::Architecture, stack_version::OWN_VERSION};

#[cfg(feature = "functions")]
const BUILT_IN: Option<&[u8]> = Some(include_bytes!(env!("FOREBAY_FUNCTIONS")));
#[cfg(not(feature = "functions"))]
const BUILT_IN: Option<&[u8]> = None;

const NOT_OURS: &str =
    "this is no functions.zip; give the file that `scripts/release functions` builds";

pub struct Functions(ZipArchive<Cursor<Cow<'static, [u8]>>>);

impl Functions {
    /// Opens the file at `path`, or else the one that was built into this command.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let bytes = match (path, BUILT_IN) {
            (Some(path), _) => {
                fs::read(path).with_context(|| format!("cannot read {}", path.display()))?.into()
            }
            (None, Some(bytes)) => bytes.into(),
            (None, None) => bail!(
                "this command was built without the Lambda functions; install it from the wheel that \
                 `scripts/release` builds in a checkout, or run `scripts/release functions` there and \
                 pass --functions dist/functions.zip"
            ),
        };
        Ok(Self(ZipArchive::new(Cursor::new(bytes)).context(NOT_OURS)?))
    }

    /// Fails unless the template is of this command's release, whose checks the settings have passed.
    pub fn template(&mut self) -> Result<Template> {
        let text = read_to_string(self.0.by_name("template.yaml").context(NOT_OURS)?)?;
        let template = Template::parse(&text).context(NOT_OURS)?;
        let version = template.version().context(NOT_OURS)?;
        ensure!(
            version == OWN_VERSION,
            "the functions are of Forebay {version}, and this command is {OWN_VERSION}; upgrade the \
             older one"
        );
        Ok(template)
    }

    pub fn artifacts(&mut self, architecture: Architecture) -> Result<Vec<Artifact>> {
        let functions = [
            ("receive", "ReceiveFunction"),
            ("process", "ProcessFunction"),
            ("retry", "RetryFunction"),
        ];
        let artifact = |(name, resource)| {
            let binary = self.0.by_name(&format!("{architecture}/{name}")).ok().with_context(|| {
                format!(
                    "this build has no functions for {architecture}; choose the other --architecture, \
                     or build them with `scripts/release --architecture {architecture}`"
                )
            })?;
            // The copy keeps the compression, the time and the permission to execute.
            let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
            zip.raw_copy_file_rename(binary, "bootstrap")?;
            Ok(Artifact::new(name, resource, "CodeUri", zip.finish()?.into_inner()))
        };
        functions.into_iter().map(artifact).collect()
    }
}
