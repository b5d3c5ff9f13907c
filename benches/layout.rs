//! Compares three places to keep message content. The result decides the layout in
//! `docs/internals/store-format.md`.
//!
//! Two stores share one disk. One thread reads and deletes while the other writes and syncs, as a
//! channel does.
//!
//! Run with `cargo bench --bench layout`. `TMPDIR` picks the disk.

use rusqlite::{Connection, params};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Layout {
    /// Each message has its own row.
    Rows,
    /// The messages of one commit share a row.
    Packs,
    /// Messages are appended to a file, which is synced before the rows commit.
    Files,
}

/// Every layout keeps the same small entry row for each message.
struct Store {
    db: Connection,
    dir: tempfile::TempDir,
    layout: Layout,
    message_size: usize,
    batch_len: usize,
    /// The file that is being appended to, with its number.
    file: Option<(usize, File)>,
}

impl Store {
    fn new(layout: Layout, message_size: usize, batch_len: usize) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let db = Connection::open(dir.path().join("db"))?;
        db.execute_batch(
            "PRAGMA page_size=16384; PRAGMA auto_vacuum=INCREMENTAL; PRAGMA locking_mode=EXCLUSIVE;
             PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;
             CREATE TABLE entry(lane, n, envelope, PRIMARY KEY(lane, n)) WITHOUT ROWID;
             CREATE TABLE content(id INTEGER PRIMARY KEY, data);",
        )?;
        Ok(Self { db, dir, layout, message_size, batch_len, file: None })
    }

    fn batches_per_file(&self) -> usize {
        ((8 << 20) / (self.message_size * self.batch_len)).max(1)
    }

    fn path(&self, batch_index: usize) -> PathBuf {
        self.dir.path().join((batch_index / self.batches_per_file()).to_string())
    }

    /// Returns the numbers of the first and the last message of a batch.
    fn bounds(&self, batch_index: usize) -> [i64; 2] {
        [batch_index * self.batch_len, (batch_index + 1) * self.batch_len - 1].map(|n| n as i64)
    }

    fn write(&mut self, batch_index: usize, data: &[u8]) -> Result<()> {
        if let Layout::Files = self.layout {
            self.append(batch_index, data)?;
        }
        let [first, _] = self.bounds(batch_index);
        let tx = self.db.transaction()?;
        {
            let mut entry = tx.prepare_cached("INSERT INTO entry VALUES(1, ?, zeroblob(40))")?;
            let mut content = tx.prepare_cached("INSERT INTO content VALUES(?, ?)")?;
            for (n, body) in (first..).zip(data.chunks(self.message_size)) {
                entry.execute([n])?;
                if let Layout::Rows = self.layout {
                    content.execute(params![n, body])?;
                }
            }
            if let Layout::Packs = self.layout {
                content.execute(params![first, data])?;
            }
        }
        Ok(tx.commit()?)
    }

    fn append(&mut self, batch_index: usize, data: &[u8]) -> Result<()> {
        let id = batch_index / self.batches_per_file();
        let mut file = match self.file.take() {
            Some((open, file)) if open == id => file,
            _ => {
                let file = File::create(self.path(batch_index))?;
                File::open(self.dir.path())?.sync_all()?;
                file
            }
        };
        file.write_all(data)?;
        file.sync_data()?;
        self.file = Some((id, file));
        Ok(())
    }

    fn read(&self, batch_index: usize) -> Result<Vec<u8>> {
        let column = |sql: &str| -> Result<Vec<u8>> {
            let mut statement = self.db.prepare_cached(sql)?;
            let mut rows = statement.query(self.bounds(batch_index))?;
            let mut data = Vec::new();
            while let Some(row) = rows.next()? {
                data.extend_from_slice(row.get_ref(0)?.as_blob()?);
            }
            Ok(data)
        };
        column("SELECT envelope FROM entry WHERE lane = 1 AND n BETWEEN ? AND ?")?;
        if let Layout::Files = self.layout {
            let mut data = vec![0; self.message_size * self.batch_len];
            let offset = batch_index % self.batches_per_file() * data.len();
            let file = File::open(self.path(batch_index))?;
            file.read_exact_at(&mut data, offset as u64)?;
            return Ok(data);
        }
        column("SELECT data FROM content WHERE id BETWEEN ? AND ?")
    }

    fn delete(&mut self, batch_index: usize) -> Result<()> {
        let bounds = self.bounds(batch_index);
        let tx = self.db.transaction()?;
        tx.execute("DELETE FROM entry WHERE lane = 1 AND n BETWEEN ? AND ?", bounds)?;
        tx.execute("DELETE FROM content WHERE id BETWEEN ? AND ?", bounds)?;
        tx.commit()?;
        if matches!(self.layout, Layout::Files)
            && (batch_index + 1).is_multiple_of(self.batches_per_file())
        {
            fs::remove_file(self.path(batch_index))?;
        }
        Ok(())
    }
}

fn random_bytes(len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    fastrand::fill(&mut data);
    data
}

/// Returns how many messages a second move from a full store to an empty one.
fn drain(layout: Layout, message_size: usize) -> Result<f64> {
    let batch_len = ((4 << 20) / message_size).min(2000);
    let batches = 100;
    let mut from = Store::new(layout, message_size, batch_len)?;
    let mut to = Store::new(layout, message_size, batch_len)?;
    let data = random_bytes(message_size * batch_len);
    for batch_index in 0..batches {
        from.write(batch_index, &data)?;
    }

    let start = Instant::now();
    let (link, arrivals) = mpsc::sync_channel::<Vec<u8>>(2);
    let receiver = std::thread::spawn(move || -> Result<Store> {
        for (batch_index, data) in arrivals.iter().enumerate() {
            to.write(batch_index, &data)?;
        }
        Ok(to)
    });
    for batch_index in 0..batches {
        link.send(from.read(batch_index)?)?;
        from.delete(batch_index)?;
    }
    drop(link);
    let _store = receiver.join().map_err(|_| "the receiving thread panicked")??;
    Ok((batch_len * batches) as f64 / start.elapsed().as_secs_f64())
}

/// Returns how many commits a second a store makes when each holds one message.
fn single_puts(layout: Layout, message_size: usize) -> Result<f64> {
    let mut store = Store::new(layout, message_size, 1)?;
    let data = random_bytes(message_size);
    let count = 2000;
    let start = Instant::now();
    for batch_index in 0..count {
        store.write(batch_index, &data)?;
    }
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

fn median(measure: impl Fn() -> Result<f64>) -> Result<f64> {
    let mut rates = (0..ROUNDS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    rates.sort_by(f64::total_cmp);
    Ok(rates[ROUNDS / 2])
}

fn main() -> Result<()> {
    println!("{:>6} {:>6} {:>12} {:>14}", "size", "layout", "drain msg/s", "single puts/s");
    for message_size in [256, 2048, 65536] {
        for layout in [Layout::Rows, Layout::Packs, Layout::Files] {
            let drained = median(|| drain(layout, message_size))?;
            let single = median(|| single_puts(layout, message_size))?;
            println!(
                "{message_size:>6} {:>6} {drained:>12.0} {single:>14.0}",
                format!("{layout:?}")
            );
        }
    }
    Ok(())
}
