//! Tests of the ledger alone, on the embedded stores. Tests of faults and crashes are in `tests/`.

use std::sync::LazyLock;

use forebay_format::{
    map::RequestContext,
    model::clock::Clock,
    settings::{Environment, Settings},
    value::json::to_json,
};
use forebay_local::LocalStores;
use futures::TryStreamExt;

use super::{Ledger, clean_up::Stale, commit::Committed, edit::Edit, examples::*, set_aside};
use crate::{
    runtime::Selection,
    store::{
        Stores, aws_config,
        bucket::keys::{EnvelopeKey, SetAside, SetAsideKey},
        state::chunk::Chunk,
    },
};

const MONTH: i64 = 30 * 86_400;

struct Fixture {
    stores: Stores,
    _local: LocalStores,
}

impl Fixture {
    async fn start() -> Self {
        let local = LocalStores::start(None, [127, 0, 0, 1].into()).await.unwrap();
        let environment = Environment::from_variables(local.variables()).unwrap();
        let keys = vec![("pk".into(), false), ("sk".into(), false)];
        local.create_tables(&[(environment.state_table.clone(), keys)]).unwrap();
        let aws = aws_config(|name| environment.variable(name)).await;
        Self { stores: Stores::new(aws, environment), _local: local }
    }

    fn ledger(&self) -> Ledger<'_> {
        static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
            Settings::parse("test", include_str!("../../../config/forebay.toml")).unwrap()
        });
        Ledger::new(&self.stores, &SETTINGS, Clock::default())
    }

    async fn chunk(&self, index: u32) -> Chunk {
        self.stores.state().chunk(&key(index)).await.unwrap()
    }

    /// Records outcomes from position `first` on, as a run that has not seen the chunk stored.
    async fn record(&self, total: u32, first: u32, states: &str) -> Committed {
        let context = &context();
        let decisions = &decisions(first, states);
        let edit = Edit::Decide { facts: facts(0, total), context, decisions };
        self.ledger().commit(&key(first / 500), Chunk::default(), edit).await.unwrap()
    }

    /// Writes the one row of a chunk's first object.
    async fn repair(&self, index: u32) -> Committed {
        let chunk = self.chunk(index).await;
        let context = &context();
        let pointer = chunk.objects[0].clone();
        let decisions = &decisions(pointer.rows.0, "w");
        let edit = Edit::Revise { object: &pointer.key, context, decisions, untouched: &[] };
        self.ledger().commit(&key(index), chunk, edit).await.unwrap()
    }

    async fn objects(&self) -> Vec<SetAsideKey> {
        let page = self.stores.bucket().list("").pages().try_next().await.unwrap().unwrap();
        set_aside::selected(&page, &Selection::default())
    }

    async fn expiries(&self, chunks: u32) -> Vec<Option<i64>> {
        let read = (0..chunks).map(|index| self.chunk(index));
        futures::future::join_all(read).await.iter().map(|chunk| chunk.expires_at).collect()
    }
}

#[tokio::test]
async fn a_commit_points_to_one_object_of_each_kind_that_holds_its_rows() {
    let fixture = Fixture::start().await;
    assert_eq!(fixture.record(5, 0, "wfrfs").await.counts.total, 5);

    let chunk = fixture.chunk(0).await;
    assert_eq!((chunk.revision, chunk.expires_at), (1, None));
    assert_eq!(
        fixture.objects().await,
        Vec::from_iter(chunk.objects.iter().map(|it| it.key.clone()))
    );
    for (pointer, expected) in chunk.objects.iter().zip([vec![1, 3], vec![2]]) {
        let rows = fixture.ledger().rows_to_map(&pointer.key).await.unwrap().unwrap().1;
        assert_eq!(
            Vec::from_iter(rows.iter().map(|row| to_json(&row.record).parse::<u32>().unwrap())),
            expected
        );
        assert_eq!(pointer.rows, (expected[0], expected[expected.len() - 1]));
        assert_eq!(pointer.codes[&rows[0].error.code] as usize, expected.len());
        assert_eq!(pointer.key.tried, i64::from(expected[0]), "that of the longest wait");
    }
}

#[tokio::test]
async fn the_loser_of_a_race_commits_what_is_left_and_its_first_object_is_stale() {
    let fixture = Fixture::start().await;
    fixture.record(3, 0, "r..").await;
    let loser = fixture.record(3, 0, "rrw").await;
    assert_eq!(
        (loser.counts.to_string(), loser.chunk.revision),
        ("1 written, 1 rejected".into(), 2)
    );
    let too_late = fixture.record(3, 0, "fff").await;
    assert_eq!((too_late.counts.total, fixture.chunk(0).await.revision), (0, 2));

    assert_eq!(fixture.objects().await.len(), 4);
    let mut stale = loser.stale;
    stale.extend(too_late.stale);
    fixture.ledger().delete_stale(stale).await.unwrap();
    assert_eq!(
        fixture.objects().await,
        Vec::from_iter(loser.chunk.objects.into_iter().map(|it| it.key))
    );
}

#[tokio::test]
async fn a_commit_from_a_chunk_that_is_ahead_of_the_table_builds_on_the_stored_chunk() {
    let fixture = Fixture::start().await;
    let mut ahead = fixture.record(2, 0, "w.").await.chunk;
    ahead.revision = 5;
    let edit =
        Edit::Decide { facts: facts(0, 2), context: &context(), decisions: &decisions(1, "s") };
    assert_eq!(fixture.ledger().commit(&key(0), ahead, edit).await.unwrap().chunk.revision, 2);
}

#[tokio::test]
async fn a_payload_that_is_gone_cannot_be_rejected() {
    let fixture = Fixture::start().await;
    let payload = &payload(0);
    let error = &refusal();
    let reject = async || {
        fixture
            .ledger()
            .commit(
                &key(0),
                Chunk::default(),
                Edit::RejectPayload { origin: &NO_ORIGIN, payload, size: 1, error },
            )
            .await
    };
    assert!(reject().await.is_err() && !fixture.chunk(0).await.exists());

    fixture.stores.bucket().put_lines(&payload.pending(), "x".into()).await.unwrap();
    let copy = reject().await.unwrap().chunk.objects[0].key.to_string();
    assert_eq!(fixture.stores.bucket().get(&copy, None).await.unwrap().unwrap().body, "x");

    let payloads = async |code: &str| {
        let selection = Selection { code: Some(code.into()), ..Selection::default() };
        fixture
            .ledger()
            .count_set_aside(SetAside::Rejected, &request().dataset, &selection, None)
            .await
            .unwrap()
            .payloads
    };
    assert_eq!(payloads("invalid_json").await, [("invalid_json", 1)].into());
    assert_eq!(payloads("invalid_csv").await, [].into());
}

#[tokio::test]
async fn a_small_receipt_expires_a_month_after_its_last_row_leaves_the_bucket() {
    let fixture = Fixture::start().await;
    assert_eq!(fixture.record(2, 0, "w.").await.chunk.expires_at, None);
    assert_eq!(fixture.record(2, 1, "f").await.chunk.expires_at, None);
    let chunk = fixture.repair(0).await.chunk;
    assert_eq!(fixture.expiries(1).await, [Some(chunk.updated_at / 1000 + MONTH)]);

    let mut object = fixture.objects().await.remove(0);
    object.revision = chunk.revision + 1;
    let fenced =
        fixture.ledger().commit(&key(0), chunk, Edit::Fence { object: &object }).await.unwrap();
    assert!(fenced.chunk.is_obsolete(&object) && fenced.chunk.expires_at.is_some());
}

#[tokio::test]
async fn a_large_receipt_expires_whole_once_every_chunk_is_final() {
    for unfinished in 0..4 {
        let fixture = Fixture::start().await;
        for index in 0..4 {
            let states = if index == unfinished { "f" } else { "w" }.to_owned() + &"w".repeat(499);
            fixture.record(2000, index * 500, &states).await;
        }
        fixture.ledger().set_expiry(&request()).await.unwrap();
        assert_eq!(fixture.expiries(4).await, [None; 4], "chunk {unfinished} has a row to retry");

        let repaired = fixture.repair(unfinished).await;
        let mut stale = Stale::default();
        stale.extend(repaired.stale);
        fixture.ledger().delete_stale(stale).await.unwrap();
        assert_eq!(fixture.expiries(4).await, [Some(repaired.chunk.updated_at / 1000 + MONTH); 4]);
        assert_eq!(fixture.objects().await, []);
    }
}

#[tokio::test]
async fn only_selected_rows_that_a_chunk_points_to_are_counted() {
    let fixture = Fixture::start().await;
    fixture.record(4, 0, "rr..").await;
    fixture.record(4, 0, "rrrf").await;
    let counts = async |selection: Selection| {
        let counts = fixture
            .ledger()
            .count_set_aside(SetAside::Rejected, &request().dataset, &selection, None)
            .await
            .unwrap();
        (counts.total_rows(), counts.requests.len())
    };
    assert_eq!(counts(Selection::default()).await, (3, 1));
    assert_eq!(
        counts(Selection { code: Some("empty_key".into()), ..Selection::default() }).await,
        (0, 0)
    );
    assert_eq!(
        counts(Selection { since: Some(jiff::Timestamp::MAX), ..Selection::default() }).await,
        (0, 0)
    );
}

#[tokio::test]
async fn a_large_envelope_of_several_chunks_is_kept_once_for_as_long_as_a_row_is() {
    let fixture = Fixture::start().await;
    let ledger = fixture.ledger();
    let shared = EnvelopeKey(request());
    let is_kept = async || {
        ledger.delete_envelope_if_unused(&shared).await.unwrap();
        fixture.stores.bucket().get(&shared.to_string(), None).await.unwrap().is_some()
    };
    let envelope = json(&format!("[{}]", " ".repeat(16 * 1024)));
    let context = &RequestContext { envelope: Some(envelope.clone()), ..context() };
    let written = "w".repeat(499);
    for (index, states) in [(1, "f".into()), (0, written + "r")] {
        let edit = Edit::Decide {
            facts: facts(0, 501),
            context,
            decisions: &decisions(index * 500, &states),
        };
        ledger.commit(&key(index), Chunk::default(), edit).await.unwrap();
        assert!(is_kept().await, "also with no first chunk");
    }
    for object in fixture.objects().await {
        let (context, _) = fixture.ledger().rows_to_map(&object).await.unwrap().unwrap();
        assert_eq!(context.envelope.as_ref().unwrap().get(), envelope.get());
        assert!(
            fixture
                .stores
                .bucket()
                .get(&object.to_string(), None)
                .await
                .unwrap()
                .unwrap()
                .body
                .len()
                < 1000
        );
    }

    ledger.delete_stale(fixture.repair(0).await.stale).await.unwrap();
    assert!(is_kept().await);
    ledger.delete_stale(fixture.repair(1).await.stale).await.unwrap();
    assert!(!is_kept().await);
}
