//! A batch as one transaction, whose statements are all sent before the first answer is awaited.
//!
//! No statement joins two tables, since a plan that was made while a queue was empty would scan it.

use super::link::Parameters;
use super::schema::{lane_key, record_key, tag_key};
use super::session::db_error;
use super::*;
use futures_util::FutureExt;
use std::collections::BTreeMap;
use std::pin::Pin;
use tokio_postgres::error::SqlState;

const BEGIN: &str = "BEGIN";
const UNSYNCED: &str = "SET LOCAL synchronous_commit = off";
/// It must fail for a former owner, and not just change nothing, since the commit is already on its way.
const FENCE: &str = "UPDATE store SET id = $3,
    commits = CASE WHEN epoch = $1 AND commits = $2 THEN commits + 1 END";
const REMOVE: &str = "
    WITH gone AS (
        DELETE FROM entry WHERE ctid = ANY (ARRAY (
            SELECT found.ctid
            FROM unnest($1::bytea[], $2::bigint[], $3::bigint[]) AS span (lane, after, through),
                LATERAL (SELECT ctid FROM entry
                    WHERE lane = span.lane AND n > span.after AND n <= span.through OFFSET 0) AS found))
        RETURNING lane, shared),
    depths AS (
        INSERT INTO lane SELECT lane, -count(*) FROM gone GROUP BY lane
        ON CONFLICT (lane) DO UPDATE SET depth = lane.depth + excluded.depth)
    INSERT INTO shared SELECT shared, -count(*), '' FROM gone WHERE shared IS NOT NULL GROUP BY shared
    ON CONFLICT (id) DO UPDATE SET entries = shared.entries + excluded.entries";
const SWEEP: &str = "WITH contents AS (DELETE FROM shared WHERE entries = 0)
    DELETE FROM lane WHERE lane = ANY ($1) AND depth = 0";
const SET_ENVELOPE: &str =
    "UPDATE entry SET envelope = $3, envelope_crc = $4 WHERE lane = $1 AND n = $2";
const SHARE: &str = "INSERT INTO shared VALUES ($1, $2, $3)";
const ADD: &str = "INSERT INTO entry SELECT
    unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::bigint[]), unnest($4::bigint[]),
    unnest($5::int[]), unnest($6::int[]), unnest($7::int[]),
    unnest($8::bytea[]), unnest($9::bytea[]), unnest($10::bytea[]), unnest($11::bytea[])";
const DEEPEN: &str = "INSERT INTO lane SELECT unnest($1::bytea[]), unnest($2::bigint[])
    ON CONFLICT (lane) DO UPDATE SET depth = lane.depth + excluded.depth";
const SET_RECORDS: &str = "
    INSERT INTO record SELECT unnest($1::bytea[]), unnest($2::int[]), unnest($3::bytea[])
    ON CONFLICT (key) DO UPDATE SET crc = excluded.crc, value = excluded.value";
const REMOVE_RECORDS: &str = "DELETE FROM record WHERE key = ANY ($1)";
const COMMIT: &str = "COMMIT";

pub const STATEMENTS: &[&str] = &[
    BEGIN,
    UNSYNCED,
    FENCE,
    REMOVE,
    SWEEP,
    SET_ENVELOPE,
    SHARE,
    ADD,
    DEEPEN,
    SET_RECORDS,
    REMOVE_RECORDS,
    COMMIT,
];

/// Of the entries in one statement. The server works on the first while the rest are on their way.
const PART: usize = 256 << 10;
/// About what an entry takes besides its content.
const ENTRY: usize = 100;

/// What a batch comes to, once its changes have been applied to each other. The spans and the
/// envelopes are for the entries that were there before it.
#[derive(Default)]
pub struct Changes<'a> {
    sync: bool,
    removed: Vec<(LaneKey, Span)>,
    envelopes: BTreeMap<(LaneKey, u64), &'a [u8]>,
    added: BTreeMap<(LaneKey, u64), Added<'a>>,
    /// By the index of each content: the `n` of its first entry, and how many it has.
    uses: BTreeMap<usize, (u64, i64)>,
    contents: &'a [Bytes],
    crcs: Vec<i32>,
    /// None to remove it.
    records: BTreeMap<Vec<u8>, Option<&'a [u8]>>,
}

struct Added<'a> {
    labels: Labels,
    envelope: &'a [u8],
    content: usize,
}

type Pending<'a> = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;
type Place = (LaneKey, u64);

fn crc(bytes: &[u8]) -> i32 {
    crc32fast::hash(bytes).cast_signed()
}

impl<'a> Changes<'a> {
    pub fn of(Batch { contents, changes, sync }: &'a Batch) -> Self {
        let crcs = contents.iter().map(|content| crc(content)).collect();
        let mut all = Self { sync: *sync, contents, crcs, ..Self::default() };
        changes.iter().for_each(|change| all.apply(change));
        for (&(_, n), added) in &all.added {
            all.uses.entry(added.content).or_insert((n, 0)).1 += 1;
        }
        all
    }

    fn apply(&mut self, change: &'a Change) {
        match change {
            &Change::Add { lane, n, arrived, expiry, tag, ref envelope, content } => {
                let labels = Labels { arrived, expiry, tag };
                self.added.insert((lane, n), Added { labels, envelope, content });
            }
            Change::SetEnvelope { lane, n, envelope } => match self.added.get_mut(&(*lane, *n)) {
                Some(added) => added.envelope = envelope,
                None => drop(self.envelopes.insert((*lane, *n), envelope)),
            },
            &Change::Remove { lane, span } if span.after < span.through => {
                let within = (lane, span.after + 1)..=(lane, span.through);
                self.added.extract_if(within, |_, _| true).for_each(drop);
                self.removed.push((lane, span));
            }
            Change::Remove { .. } => {}
            Change::SetRecord { space, key, value } => {
                self.records.insert(record_key(*space, key), Some(value));
            }
            Change::RemoveRecord { space, key } => {
                self.records.insert(record_key(*space, key), None);
            }
        }
    }

    /// The id under which a content is kept apart, if several entries have it.
    fn shared(&self, content: usize) -> Option<i64> {
        self.uses.get(&content).filter(|(_, entries)| *entries > 1).map(|(n, _)| int(*n))
    }

    fn parts(&self) -> Vec<Vec<(&Place, &Added<'a>)>> {
        let (mut parts, mut bytes) = (Vec::<Vec<_>>::new(), PART);
        for (place, added) in &self.added {
            if bytes >= PART {
                bytes = 0;
                parts.push(Vec::new());
            }
            let own = self.shared(added.content).map_or(self.contents[added.content].len(), |_| 0);
            bytes += ENTRY + added.envelope.len() + own;
            parts.last_mut().into_iter().for_each(|part| part.push((place, added)));
        }
        parts
    }
}

async fn run(link: &Link, sql: &str, parameters: &Parameters<'_>) -> Result<()> {
    link.query(sql, parameters).await.map(drop)
}

/// Takes the table `store` from the first owner to the second.
pub async fn commit(link: &Link, owners: [Owner; 2], changes: &Changes<'_>) -> Result<()> {
    let mut all: Vec<Pending> = vec![run(link, BEGIN, &[]).boxed_local()];
    all.extend((!changes.sync).then(|| run(link, UNSYNCED, &[]).boxed_local()));
    all.push(fence(link, owners).boxed_local());
    all.extend(removals(link, changes));
    all.extend(additions(link, changes));
    all.extend(records(link, changes));
    all.push(run(link, COMMIT, &[]).boxed_local());
    let mut sent = Vec::new();
    for mut statement in all {
        // One that cannot even be sent must keep the commit from being sent.
        match (&mut statement).now_or_never() {
            Some(outcome) => outcome?,
            None => sent.push(statement),
        }
    }
    for statement in sent {
        statement.await?;
    }
    link.session.check_replicated()
}

async fn fence(link: &Link, [before, after]: [Owner; 2]) -> Result<()> {
    let (statement, id) = (link.statement(FENCE)?, &after.id.0[..]);
    match link.session.execute(statement, &[&before.epoch, &before.commits, &id]).await {
        Err(error) if error.code() == Some(&SqlState::NOT_NULL_VIOLATION) => {
            Err(StoreError::Deposed)
        }
        outcome => Ok(outcome.map(drop).map_err(db_error)?),
    }
}

fn column<T, U>(rows: &[T], value: impl Fn(&T) -> U) -> Vec<U> {
    rows.iter().map(value).collect()
}

fn removals<'a>(link: &'a Link, changes: &'a Changes) -> Vec<Pending<'a>> {
    let (mut all, spans) = (Vec::<Pending>::new(), &changes.removed);
    let lanes = || column(spans, |(lane, _)| lane_key(*lane));
    if !spans.is_empty() {
        let after = column(spans, |(_, span)| int(span.after));
        let through = column(spans, |(_, span)| int(span.through));
        all.push(Box::pin(async move { run(link, REMOVE, &[&lanes(), &after, &through]).await }));
        all.push(Box::pin(async move { run(link, SWEEP, &[&lanes()]).await }));
    }
    for (&(lane, n), envelope) in &changes.envelopes {
        all.push(Box::pin(async move {
            run(link, SET_ENVELOPE, &[&lane_key(lane), &int(n), envelope, &crc(envelope)]).await
        }));
    }
    all
}

fn additions<'a>(link: &'a Link, changes: &'a Changes) -> Vec<Pending<'a>> {
    let (mut all, mut depths) = (Vec::<Pending>::new(), BTreeMap::<_, i64>::new());
    for (&index, (_, entries)) in &changes.uses {
        if let (Some(id), content) = (changes.shared(index), &changes.contents[index][..]) {
            all.push(Box::pin(async move { run(link, SHARE, &[&id, entries, &content]).await }));
        }
    }
    all.extend(changes.parts().into_iter().map(|part| add(link, changes, part).boxed_local()));
    changes.added.keys().for_each(|(lane, _)| *depths.entry(*lane).or_default() += 1);
    if !depths.is_empty() {
        let (lanes, more): (Vec<_>, Vec<_>) =
            depths.into_iter().map(|(lane, more)| (lane_key(lane), more)).unzip();
        all.push(Box::pin(async move { run(link, DEEPEN, &[&lanes, &more]).await }));
    }
    all
}

async fn add(link: &Link, changes: &Changes<'_>, part: Vec<(&Place, &Added<'_>)>) -> Result<()> {
    let content = |added: &Added| &changes.contents[added.content][..];
    let own = |added: &Added| changes.shared(added.content).is_none().then(|| content(added));
    let columns: &Parameters = &[
        &column(&part, |((_, n), _)| int(*n)),
        &column(&part, |(_, added)| int(added.labels.arrived)),
        &column(&part, |(_, added)| added.labels.expiry.map(int)),
        &column(&part, |(_, added)| changes.shared(added.content)),
        &column(&part, |(_, added)| i32::try_from(content(added).len()).unwrap_or(i32::MAX)),
        &column(&part, |(_, added)| changes.crcs[added.content]),
        &column(&part, |(_, added)| crc(added.envelope)),
        &column(&part, |((lane, _), _)| lane_key(*lane)),
        &column(&part, |((lane, _), added)| added.labels.tag.map(|tag| tag_key(*lane, tag))),
        &column(&part, |(_, added)| added.envelope),
        &column(&part, |(_, added)| own(added)),
    ];
    run(link, ADD, columns).await
}

fn records<'a>(link: &'a Link, changes: &'a Changes) -> Vec<Pending<'a>> {
    let (mut all, mut set, mut gone) = (Vec::<Pending>::new(), Vec::new(), Vec::new());
    for (key, value) in &changes.records {
        match value {
            Some(value) => set.push((key, *value)),
            None => gone.push(key),
        }
    }
    if !set.is_empty() {
        let crcs = column(&set, |(key, value)| checksum(key, value).cast_signed());
        let (keys, values): (Vec<_>, Vec<_>) = set.into_iter().unzip();
        all.push(Box::pin(async move { run(link, SET_RECORDS, &[&keys, &crcs, &values]).await }));
    }
    if !gone.is_empty() {
        all.push(Box::pin(async move { run(link, REMOVE_RECORDS, &[&gone]).await }));
    }
    all
}
