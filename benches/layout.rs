//! Compares three places to keep message content, with two stores on one disk:
//! one thread reads and deletes while the other writes and syncs, as a channel does.
//! The result decides the layout in `docs/store-format.md`.
//!
//! Run with `cargo bench --bench layout`. `TMPDIR` picks the disk.

use rusqlite::{Connection, params};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Layout {
    /// A row for each message.
    Rows,
    /// A row for each commit.
    Packs,
    /// An append-only file, synced before the rows commit.
    Files,
}

/// Every layout keeps the same small entry row for each message.
struct Store {
    db: Connection,
    dir: tempfile::TempDir,
    layout: Layout,
    size: usize,
    batch: usize,
    file: Option<(usize, File)>,
}

impl Store {
    fn new(layout: Layout, size: usize, batch: usize) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let db = Connection::open(dir.path().join("db"))?;
        db.execute_batch(
            "PRAGMA page_size=16384; PRAGMA auto_vacuum=INCREMENTAL; PRAGMA locking_mode=EXCLUSIVE;
             PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;
             CREATE TABLE entry(lane, n, envelope, PRIMARY KEY(lane, n)) WITHOUT ROWID;
             CREATE TABLE content(id INTEGER PRIMARY KEY, data);",
        )?;
        Ok(Self { db, dir, layout, size, batch, file: None })
    }

    fn batches_per_file(&self) -> usize {
        ((8 << 20) / (self.size * self.batch)).max(1)
    }

    fn path(&self, k: usize) -> PathBuf {
        self.dir.path().join((k / self.batches_per_file()).to_string())
    }

    fn span(&self, k: usize) -> [i64; 2] {
        [k * self.batch, (k + 1) * self.batch - 1].map(|n| n as i64)
    }

    fn write(&mut self, k: usize, data: &[u8]) -> Result<()> {
        if let Layout::Files = self.layout {
            self.append(k, data)?;
        }
        let [first, _] = self.span(k);
        let tx = self.db.transaction()?;
        {
            let mut entry = tx.prepare_cached("INSERT INTO entry VALUES(1, ?, zeroblob(40))")?;
            let mut content = tx.prepare_cached("INSERT INTO content VALUES(?, ?)")?;
            for (n, body) in (first..).zip(data.chunks(self.size)) {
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

    fn append(&mut self, k: usize, data: &[u8]) -> Result<()> {
        let id = k / self.batches_per_file();
        let mut file = match self.file.take() {
            Some((open, file)) if open == id => file,
            _ => {
                let file = File::create(self.path(k))?;
                File::open(self.dir.path())?.sync_all()?;
                file
            }
        };
        file.write_all(data)?;
        file.sync_data()?;
        self.file = Some((id, file));
        Ok(())
    }

    fn read(&self, k: usize) -> Result<Vec<u8>> {
        let column = |sql: &str| -> Result<Vec<u8>> {
            let mut statement = self.db.prepare_cached(sql)?;
            let mut rows = statement.query(self.span(k))?;
            let mut data = Vec::new();
            while let Some(row) = rows.next()? {
                data.extend_from_slice(row.get_ref(0)?.as_blob()?);
            }
            Ok(data)
        };
        column("SELECT envelope FROM entry WHERE lane = 1 AND n BETWEEN ? AND ?")?;
        if let Layout::Files = self.layout {
            let mut data = vec![0; self.size * self.batch];
            let offset = k % self.batches_per_file() * data.len();
            let file = File::open(self.path(k))?;
            std::os::unix::fs::FileExt::read_exact_at(&file, &mut data, offset as u64)?;
            return Ok(data);
        }
        column("SELECT data FROM content WHERE id BETWEEN ? AND ?")
    }

    fn delete(&mut self, k: usize) -> Result<()> {
        let span = self.span(k);
        let tx = self.db.transaction()?;
        tx.execute("DELETE FROM entry WHERE lane = 1 AND n BETWEEN ? AND ?", span)?;
        tx.execute("DELETE FROM content WHERE id BETWEEN ? AND ?", span)?;
        tx.commit()?;
        if matches!(self.layout, Layout::Files) && (k + 1).is_multiple_of(self.batches_per_file()) {
            fs::remove_file(self.path(k))?;
        }
        Ok(())
    }
}

fn random_bytes(len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    fastrand::fill(&mut data);
    data
}

/// Messages a second from a full store to an empty one.
fn drain(layout: Layout, size: usize) -> Result<f64> {
    let batch = ((4 << 20) / size).min(2000);
    let batches = 100;
    let (mut from, mut to) = (Store::new(layout, size, batch)?, Store::new(layout, size, batch)?);
    let data = random_bytes(size * batch);
    (0..batches).try_for_each(|k| from.write(k, &data))?;

    let start = Instant::now();
    let (link, arrivals) = mpsc::sync_channel::<Vec<u8>>(2);
    let receiver = std::thread::spawn(move || -> Result<Store> {
        for (k, data) in arrivals.iter().enumerate() {
            to.write(k, &data)?;
        }
        Ok(to)
    });
    for k in 0..batches {
        link.send(from.read(k)?)?;
        from.delete(k)?;
    }
    drop(link);
    let _store = receiver.join().map_err(|_| "the receiving thread panicked")??;
    Ok((batch * batches) as f64 / start.elapsed().as_secs_f64())
}

/// Commits a second when each holds one message.
fn single_puts(layout: Layout, size: usize) -> Result<f64> {
    let (mut store, data, count) = (Store::new(layout, size, 1)?, random_bytes(size), 2000);
    let start = Instant::now();
    (0..count).try_for_each(|k| store.write(k, &data))?;
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

fn median(measure: impl Fn() -> Result<f64>) -> Result<f64> {
    let mut rates = (0..ROUNDS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    rates.sort_by(f64::total_cmp);
    Ok(rates[ROUNDS / 2])
}

fn main() -> Result<()> {
    println!("{:>6} {:>6} {:>12} {:>14}", "size", "layout", "drain msg/s", "single puts/s");
    for size in [256, 2048, 65536] {
        for layout in [Layout::Rows, Layout::Packs, Layout::Files] {
            let drained = median(|| drain(layout, size))?;
            let single = median(|| single_puts(layout, size))?;
            println!("{size:>6} {:>6} {drained:>12.0} {single:>14.0}", format!("{layout:?}"));
        }
    }
    Ok(())
}
