//! What a snapshot lays claim to: a scope, at a rank. No I/O.

use forebay_format::{
    map::{KeyHash, Mapper, RequestContext, inspection::snapshot_ignored, tag::Tag},
    model::{
        codes::RowError,
        warnings::{Warning, WarningCode},
    },
    read::SnapshotScope,
    settings::Dataset,
    value::Value,
};

use crate::store::state::scopes::ScopeId;

pub struct SnapshotTarget {
    /// Nothing if the scope is the whole dataset.
    pub partition: Option<Value>,
    pub rank: Tag,
}

/// How a scope's floor stands to a snapshot.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WatermarkOrder {
    /// There is none, it is lower, or it is that of the request's earlier generation.
    ToBeMoved,
    Ours,
    Higher,
}

impl SnapshotTarget {
    /// Or why the request is to be applied as an ordinary one. `scope` is as it was on arrival: a
    /// change of the settings must not widen it, nor leave it to a sender who may no longer.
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

    pub fn against(&self, watermark: Option<&Tag>) -> WatermarkOrder {
        let rank = &self.rank;
        match watermark {
            Some(watermark) if watermark == rank => WatermarkOrder::Ours,
            Some(watermark)
                if watermark.shares_origin(rank) && watermark.generation() > rank.generation() =>
            {
                WatermarkOrder::Higher
            }
            Some(watermark) if !watermark.shares_origin(rank) && watermark > rank => {
                WatermarkOrder::Higher
            }
            _ => WatermarkOrder::ToBeMoved,
        }
    }
}

pub fn incomplete(cause: &str) -> Warning {
    WarningCode::SnapshotIncomplete.because(format!(
        "{cause}, so the snapshot is applied as an ordinary request and removes no item for being absent; send it again, corrected"
    ))
}

pub fn unreadable_key(row: u32, line: Option<u32>, error: &RowError) -> Warning {
    let warning = incomplete(&format!("this row's key cannot be read ({})", error.message));
    Warning { remedy: error.remedy.as_deref().cloned(), ..warning.at(row, line) }
}
