//! Decides whether a request is a snapshot.

use forebay_format::{
    model::{
        codes::RequestCode, errors::Refusal, ids::SenderName, remedy::Remedy, warnings::WarningCode,
    },
    read::Manifest,
    settings::Dataset,
};

pub struct SnapshotRequest<'a> {
    pub sender: &'a SenderName,
    /// This is what the sender has asked for, if anything.
    pub asked: Option<bool>,
    /// The sender has proved who they are by a signature, and not by a token.
    pub is_signed: bool,
}

impl SnapshotRequest<'_> {
    /// Marks the manifest as a snapshot if the sender or the settings ask for that. Fails if the
    /// sender asks for a snapshot that is not allowed.
    pub fn decide(self, dataset: &Dataset, manifest: &mut Manifest) -> Result<(), Refusal> {
        let Self { sender, asked, is_signed } = self;
        let Some(rules) = &dataset.snapshot else {
            let ignored = &dataset.schema.ignored_warnings;
            if asked != Some(true) || ignored.contains(&WarningCode::SnapshotIgnored) {
                return Ok(());
            }
            let message = format!(
                "the dataset takes no snapshots, so this one would remove nothing; leave out {}, \
                 or ask the dataset's owner to set `snapshot`",
                Remedy::Snapshot.in_http()
            );
            return Err(RequestCode::SnapshotForbidden
                .because(message)
                .with_remedy(Remedy::Snapshot));
        };

        match (asked, rules.allows(sender)) {
            (Some(true), false) => {
                let message = format!(
                    "the sender `{sender}` may not send a snapshot; add it to the dataset's \
                     `snapshot.senders`, or leave out {}",
                    Remedy::Snapshot.in_http()
                );
                return Err(RequestCode::SnapshotForbidden
                    .because(message)
                    .with_remedy(Remedy::Snapshot));
            }
            (Some(true), true) if is_signed && !rules.always => {
                return Err(RequestCode::SnapshotForbidden.because(
                    "a signature does not cover the URL, so it cannot ask for a snapshot; use a \
                     token, or set the dataset's `snapshot.always`",
                ));
            }
            (asked, true) if asked.unwrap_or(rules.always) => manifest.make_snapshot(rules.scope),
            _ => {}
        }
        Ok(())
    }
}
