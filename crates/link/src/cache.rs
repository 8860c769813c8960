//! Results stored by the digest of what they were made from.
//!
//! The cache only saves time: an entry that cannot be read, or written, is a miss.

use anyhow::Result;
use blake3::Hash;
use serde::{Serialize, de::DeserializeOwned};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Holds the total size of the entries, and is locked while that changes.
const USAGE_FILE: &str = "usage";
const TAG_FILE: &str = "CACHEDIR.TAG";
const ENTRIES: &str = "entries";

pub fn digest(value: &impl Serialize) -> Hash {
    let mut hasher = blake3::Hasher::new();
    postcard::to_io(value, &mut hasher).expect("hashing cannot fail");
    hasher.finalize()
}

/// Changes whenever the file does.
pub fn version(path: &Path) -> std::io::Result<(u64, i64, i64)> {
    fs_err::metadata(path).map(|file| (file.len(), file.mtime(), file.mtime_nsec()))
}

pub struct Cache {
    directory: Option<PathBuf>,
    /// Covers the tools, so that no entry outlives the code that made it.
    tools: Hash,
    limit: u64,
}

impl Cache {
    pub fn open(tools: Hash, limit: u64) -> Self {
        let usable = |directory: &PathBuf| enzyme_toolchain::ensure_private(directory).is_ok();
        Self { directory: enzyme_toolchain::cache_directory().ok().filter(usable), tools, limit }
    }

    fn path(&self, key: Hash) -> Option<PathBuf> {
        let name = digest(&(self.tools, key)).to_hex();
        Some(self.directory.as_ref()?.join(ENTRIES).join(&name[..2]).join(&name[2..40]))
    }

    pub fn get<T: DeserializeOwned>(&self, key: Hash) -> Option<T> {
        let path = self.path(key)?;
        let entry = std::fs::read(&path).ok()?;
        let (checksum, payload) = entry.split_first_chunk::<32>()?;
        (blake3::keyed_hash(key.as_bytes(), payload) == *checksum).then_some(())?;
        // Eviction goes by this time. A read-only cache still gives hits.
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        postcard::from_bytes(payload).ok()
    }

    pub fn put(&self, key: Hash, value: &impl Serialize) {
        if let (Some(directory), Some(path)) = (&self.directory, self.path(key)) {
            let _ = write_entry(directory, &path, key, value);
        }
    }

    /// Removes the entries that were used longest ago, if the cache has outgrown its limit.
    pub fn trim(&self) {
        if let Some(directory) = &self.directory {
            let _ = update_usage(directory, |usage| {
                if usage > self.limit { evict(directory, self.limit / 5 * 4) } else { usage }
            });
        }
    }
}

fn write_entry(directory: &Path, path: &Path, key: Hash, value: &impl Serialize) -> Result<()> {
    let payload = postcard::to_stdvec(value)?;
    let shard = path.parent().unwrap_or(directory);
    // Counting first means that a write which is cut short is still evicted in time.
    update_usage(directory, |usage| usage.saturating_add(disk_size(payload.len() as u64 + 32)))?;
    enzyme_toolchain::ensure_private(shard)?;
    let mut file = tempfile::NamedTempFile::new_in(shard)?;
    file.write_all(blake3::keyed_hash(key.as_bytes(), &payload).as_bytes())?;
    file.write_all(&payload)?;
    file.persist(path)?;
    Ok(())
}

fn disk_size(bytes: u64) -> u64 {
    bytes.next_multiple_of(4096)
}

fn update_usage(directory: &Path, update: impl FnOnce(u64) -> u64) -> Result<()> {
    let _private = enzyme_process::PrivateFiles::from_now_on();
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(directory.join(USAGE_FILE))?;
    file.lock()?;
    let mut usage = [0; 8];
    if file.read_exact_at(&mut usage, 0).is_err() {
        std::fs::write(directory.join(TAG_FILE), "Signature: 8a477f597d28d172789f06886806bc55\n")?;
        usage = evict(directory, u64::MAX).to_le_bytes();
    }
    Ok(file.write_all_at(&update(u64::from_le_bytes(usage)).to_le_bytes(), 0)?)
}

fn entries(directory: &Path) -> Vec<(std::fs::Metadata, PathBuf)> {
    let children =
        |path: PathBuf| path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_shard = |path: &PathBuf| path.file_name().is_some_and(|name| name.len() == 2);
    let files = children(directory.join(ENTRIES)).filter(is_shard).flat_map(children);
    files.filter_map(|path| Some((path.metadata().ok()?, path))).collect()
}

/// The number of entries, and their bytes on disk.
pub fn usage(directory: &Path) -> (usize, u64) {
    let entries = entries(directory);
    (entries.len(), entries.iter().map(|(metadata, _)| disk_size(metadata.len())).sum())
}

pub fn empty(directory: &Path) -> Result<()> {
    if directory.join(USAGE_FILE).exists() {
        update_usage(directory, |_| evict(directory, 0))
    } else {
        Ok(())
    }
}

/// All that a cache has in its directory, if there is one.
pub fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = [ENTRIES, TAG_FILE, USAGE_FILE].map(|name| directory.join(name));
    if paths[1..].iter().all(|path| path.is_file()) { paths.into() } else { Vec::new() }
}

/// Keeps the newest entries that fit in `budget`, and gives their size.
fn evict(directory: &Path, budget: u64) -> u64 {
    let mut entries = entries(directory);
    entries
        .sort_by_key(|(metadata, _)| std::cmp::Reverse((metadata.mtime(), metadata.mtime_nsec())));
    let mut kept = 0;
    for (metadata, path) in entries {
        let size = disk_size(metadata.len());
        if size <= budget.saturating_sub(kept) || std::fs::remove_file(path).is_err() {
            kept += size;
        }
    }
    kept
}
