//! The scope that a snapshot covers, and the rank that it has there.

use forebay_format::{
    map::{KeyHash, Mapper, RequestContext, inspection::snapshot_ignored, tag::Tag},
    model::{
        errors::RowError,
        warnings::{Warning, WarningCode},
    },
    read::SnapshotScope,
    settings::Dataset,
    value::Value,
};

use crate::store::state::scopes::ScopeId;

pub struct SnapshotTarget {
    /// The partition key, which is `None` if the scope is the whole dataset.
    pub partition: Option<Value>,
    pub rank: Tag,
}

/// Says how a scope's watermark compares with a snapshot's rank.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WatermarkOrder {
    /// The scope has no watermark, or a lower one, or one that this request's original or an
    /// earlier replay of it has left.
    ToBeMoved,
    /// This snapshot has set the watermark.
    Ours,
    /// A higher snapshot, or a later replay of this request, has set the watermark.
    SetByNewerSnapshot,
}

impl SnapshotTarget {
    /// Returns the target, or a warning that says why the request is applied as an ordinary one.
    ///
    /// `scope` is the scope that the request had on arrival. A later change of the settings must
    /// not widen it, and must not let a sender who is no longer allowed to send snapshots remove
    /// items.
    pub fn of(
        dataset: &Dataset,
        scope: SnapshotScope,
        context: &RequestContext,
    ) -> Result<Self, Warning> {
        let rules = dataset.snapshot.as_ref();
        if !rules.is_some_and(|rules| rules.scope == scope && rules.allows(&context.request.sender))
        {
            return Err(snapshot_ignored());
        }
        let read =
            Mapper::new(&dataset.schema, context).as_snapshot(scope == SnapshotScope::Partition);
        let (rank, partition) = read.map_err(|error| {
            let cause = format!("its scope or version cannot be read ({})", error.message);
            Warning { remedy: error.remedy.map(|remedy| *remedy), ..incomplete(&cause) }
        })?;
        Ok(Self { partition, rank })
    }

    pub fn scope(&self) -> ScopeId {
        ScopeId(self.partition.as_ref().map(|key| KeyHash::of(std::slice::from_ref(key))))
    }

    pub fn compare_watermark(&self, watermark: Option<&Tag>) -> WatermarkOrder {
        let rank = &self.rank;
        let Some(watermark) = watermark else { return WatermarkOrder::ToBeMoved };
        if watermark == rank {
            return WatermarkOrder::Ours;
        }
        // A replay replaces its original's watermark even with a lower version.
        let is_higher = if watermark.shares_origin(rank) {
            watermark.generation() > rank.generation()
        } else {
            watermark > rank
        };
        if is_higher { WatermarkOrder::SetByNewerSnapshot } else { WatermarkOrder::ToBeMoved }
    }
}

/// Returns the warning for a snapshot that is applied as an ordinary request.
pub fn incomplete(cause: &str) -> Warning {
    WarningCode::SnapshotIncomplete.because(format!(
        "{cause}, so the snapshot is applied as an ordinary request and removes no item for \
         being absent; send it again, corrected"
    ))
}

pub fn unreadable_key(
    row: u32,
    record: &forebay_format::read::Record,
    error: &RowError,
) -> Warning {
    let warning = incomplete(&format!("this row's key cannot be read ({})", error.message));
    Warning {
        remedy: error.remedy.as_deref().cloned(),
        ..warning.at(row, record.line).in_part(record.part.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jobs::snapshot::fixtures::{context, dataset, id};

    fn rank(version: u8, request: u8, replay: Option<u8>) -> Tag {
        let generation = replay.map_or("0".into(), |replay| id(replay).to_string());
        Tag::stored(&format!("1#{version}#{}##{generation}", id(request)))
    }

    #[test]
    fn the_watermark_of_another_request_is_moved_only_if_it_is_lower() {
        let target = SnapshotTarget { partition: None, rank: rank(5, 2, None) };
        assert_eq!(target.compare_watermark(None), WatermarkOrder::ToBeMoved);
        assert_eq!(target.compare_watermark(Some(&rank(4, 3, None))), WatermarkOrder::ToBeMoved);
        assert_eq!(target.compare_watermark(Some(&rank(5, 2, None))), WatermarkOrder::Ours);
        assert_eq!(
            target.compare_watermark(Some(&rank(5, 3, None))),
            WatermarkOrder::SetByNewerSnapshot
        );
    }

    #[test]
    fn the_latest_replay_of_a_request_sets_the_watermark_whatever_its_version() {
        let target = SnapshotTarget { partition: None, rank: rank(5, 2, Some(7)) };
        assert_eq!(target.compare_watermark(Some(&rank(9, 2, None))), WatermarkOrder::ToBeMoved);
        assert_eq!(
            target.compare_watermark(Some(&rank(1, 2, Some(8)))),
            WatermarkOrder::SetByNewerSnapshot
        );
    }

    #[test]
    fn a_snapshot_is_ignored_if_the_settings_do_not_allow_its_scope_or_its_sender() {
        let dataset = dataset();
        let warning = |scope, sender| {
            SnapshotTarget::of(&dataset, scope, &context(&dataset, sender, 2)).err()
        };
        assert_eq!(warning(SnapshotScope::Dataset, "default"), None);
        assert_eq!(warning(SnapshotScope::Partition, "default"), Some(snapshot_ignored()));
        assert_eq!(warning(SnapshotScope::Dataset, "acme"), Some(snapshot_ignored()));
    }
}
