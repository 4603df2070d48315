//! Collects output of any size in bounded memory: the head and tail stay in memory, and a full copy goes to a file.

use super::sys;
use rlit_base::units::Bytes;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// No file of output grows beyond this, so that a test that prints for ever does not fill the disk.
const LARGEST_FILE: Bytes = Bytes::gib(16);

/// The disk's free space is looked at again after this many bytes, since other tests write too.
const RECHECK: u64 = 16 << 20;

/// Collects a stream. Writing never fails: an error with the full copy is reported in the line that marks the cut.
pub struct BoundedOutput {
    keep: usize,
    /// The head, followed by at least the tail.
    bytes: Vec<u8>,
    total: u64,
    full_copy: FullCopy,
}

/// The file for the whole stream.
enum FullCopy {
    Unwanted,
    Planned(PathBuf),
    Open {
        path: PathBuf,
        file: BufWriter<File>,
        room: u64,
    },
    /// Holds what the line that marks the cut says about the file.
    Closed(String),
}

/// What was kept of a stream.
#[derive(Debug, Default)]
pub struct Excerpt {
    /// The whole stream, or its head, a marker line and its tail.
    pub text: Vec<u8>,
    /// The size of the stream, if it was cut.
    pub cut_from: Option<u64>,
}

impl BoundedOutput {
    /// Keeps `keep` bytes in all. A longer stream is also written to `file`.
    pub fn new(keep: usize, file: Option<PathBuf>) -> BoundedOutput {
        BoundedOutput {
            keep,
            bytes: Vec::new(),
            total: 0,
            full_copy: file.map_or(FullCopy::Unwanted, FullCopy::Planned),
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let before = self.total;
        self.total += chunk.len() as u64;
        if self.total > self.keep as u64 {
            if let FullCopy::Planned(_) = self.full_copy {
                self.full_copy.append(&self.bytes, 0);
            }
            self.full_copy.append(chunk, before);
        }
        self.bytes.extend_from_slice(chunk);
        // Cutting only now and then keeps the cost linear.
        if self.bytes.len() / 2 > self.keep {
            let tail = self.keep - self.keep / 2;
            self.bytes.drain(self.keep / 2..self.bytes.len() - tail);
        }
    }

    pub fn finish(mut self) -> Excerpt {
        if self.total <= self.keep as u64 {
            return Excerpt { text: self.bytes, cut_from: None };
        }
        self.full_copy.close(whole_is_in);
        let place = match self.full_copy {
            FullCopy::Closed(sentence) => sentence,
            _ => String::new(),
        };
        let (head, rest) = self.bytes.split_at(self.keep / 2);
        let tail = &rest[self.bytes.len() - self.keep..];
        Excerpt::cut(head, tail, self.total, &place)
    }
}

impl Write for BoundedOutput {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.push(chunk);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FullCopy {
    fn failed(path: &Path, error: io::Error) -> FullCopy {
        let _ = fs::remove_file(path);
        FullCopy::Closed(format!("; could not write {}: {error}", path.display()))
    }

    /// Flushes the file. If that works, `sentence` gives the words about it for the line that marks the cut.
    fn close(&mut self, sentence: impl FnOnce(&Path) -> String) {
        if let FullCopy::Open { path, file, .. } = self {
            *self =
                file.flush().map_or_else(|error| FullCopy::failed(path, error), |()| FullCopy::Closed(sentence(path)));
        }
    }

    /// Adds `chunk` to a file that holds `size` bytes.
    fn append(&mut self, chunk: &[u8], size: u64) {
        if let FullCopy::Planned(path) = self {
            *self = match File::create(&path) {
                Ok(file) => FullCopy::Open { path: std::mem::take(path), file: BufWriter::new(file), room: 0 },
                Err(error) => FullCopy::failed(path, error),
            };
        }
        let FullCopy::Open { path, file, room } = self else {
            return;
        };
        let wanted = size + chunk.len() as u64;
        if wanted > *room {
            // The copy may take a quarter of the free space, since the tests need the rest.
            let free = sys::free_space(path).unwrap_or(u64::MAX);
            let share = free.saturating_add(size) / 4;
            *room = share.min(LARGEST_FILE.0).min(wanted + RECHECK);
        }
        if wanted > *room {
            self.close(|path| format!("; to spare the disk, {} holds only the first {}", path.display(), Bytes(size)));
        } else if let Err(error) = file.write_all(chunk) {
            *self = FullCopy::failed(path, error);
        }
    }
}

fn whole_is_in(path: &Path) -> String {
    format!("; the whole is in {}", path.display())
}

impl Excerpt {
    fn cut(head: &[u8], tail: &[u8], total: u64, place: &str) -> Excerpt {
        let missing = total.saturating_sub((head.len() + tail.len()) as u64);
        let start = if head.ends_with(b"\n") { "" } else { "\n" };
        let marker = format!("{start}... {missing} bytes cut{place} ...\n");
        Excerpt { text: [head, marker.as_bytes(), tail].concat(), cut_from: Some(total) }
    }

    /// The head and tail of a plain file, read without its middle.
    pub fn of_file(path: &Path, keep: usize) -> io::Result<Excerpt> {
        let (file, keep) = (File::open(path)?, keep as u64);
        let total = file.metadata()?.len();
        let part = |from: u64, length: u64| {
            let mut bytes = Vec::new();
            (&file).seek(SeekFrom::Start(from))?;
            (&file).take(length).read_to_end(&mut bytes).map(|_| bytes)
        };
        if total <= keep {
            return part(0, keep).map(Excerpt::from);
        }
        let tail = keep - keep / 2;
        let (head, tail) = (part(0, keep / 2)?, part(total - tail, tail)?);
        Ok(Excerpt::cut(&head, &tail, total, &whole_is_in(path)))
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty()
    }
}

impl From<Vec<u8>> for Excerpt {
    fn from(text: Vec<u8>) -> Excerpt {
        Excerpt { text, cut_from: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_chunking_keeps_the_same_head_tail_and_file() {
        let dir = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for case in 0..300 {
            let data: Vec<u8> = (0..random.usize(..400)).map(|_| random.u8(..)).collect();
            let keep = random.usize(..100);
            let path = dir.path().join(case.to_string());
            let mut output = BoundedOutput::new(keep, Some(path.clone()));
            data.chunks(random.usize(1..150)).for_each(|chunk| output.push(chunk));
            let text = output.finish().text;
            if data.len() <= keep {
                assert_eq!((text, path.exists()), (data, false));
            } else {
                assert!(text.starts_with(&data[..keep / 2]));
                assert!(text.ends_with(&data[data.len() - keep.div_ceil(2)..]));
                assert_eq!(fs::read(&path).unwrap(), data);
                assert_eq!(Excerpt::of_file(&path, keep).unwrap().text, text);
            }
        }
    }
}
