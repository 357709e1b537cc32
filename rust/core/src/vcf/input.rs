//! The bytes of a file that is plain, gzipped or in blocks (BGZF).

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::num::NonZero;

use flate2::read::MultiGzDecoder;
use noodles_bgzf::io::MultithreadedReader;

use crate::{Error, Result, ensure};

const BUFFER: usize = 1 << 18;
/// The empty block that ends a whole file: section 4.1.2 of the SAM specification.
const LAST_BLOCK: &[u8; 28] =
    b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0\x1b\0\x03\0\0\0\0\0\0\0\0\0";

pub enum Input {
    Stream(Box<dyn BufRead + Send>),
    Blocks(MultithreadedReader<Box<dyn Read + Send>>),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Input(format!("it is truncated or damaged: {error}"))
    }
}

impl Input {
    pub fn new(mut file: impl Read + Seek + Send + 'static, threads: usize) -> Result<Self> {
        let (size, mut first, mut last) = (file.seek(SeekFrom::End(0))?, Vec::new(), Vec::new());
        file.seek(SeekFrom::Start(size.saturating_sub(LAST_BLOCK.len() as u64)))?;
        file.read_to_end(&mut last)?;
        file.rewind()?;
        file.by_ref().take(14).read_to_end(&mut first)?;
        file.rewind()?;
        let file = BufReader::with_capacity(BUFFER, file);
        Ok(if first.starts_with(&LAST_BLOCK[..4]) && first.ends_with(b"BC") {
            // A file that is cut between two blocks would otherwise pass for a shorter one.
            ensure!(last == LAST_BLOCK, "it is truncated: the block that marks its end is missing");
            let workers = NonZero::new(threads).unwrap_or(NonZero::<usize>::MIN);
            Self::Blocks(MultithreadedReader::with_worker_count(workers, Box::new(file)))
        } else if first.starts_with(&LAST_BLOCK[..2]) {
            Self::Stream(Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(file))))
        } else {
            Self::Stream(Box::new(file))
        })
    }

    pub fn bytes(&mut self) -> &mut dyn BufRead {
        match self {
            Self::Stream(stream) => stream,
            Self::Blocks(blocks) => blocks,
        }
    }

    /// Stops reading. A damaged block looks like the end of the file until then.
    pub fn finish(&mut self) -> Result<()> {
        if let Self::Blocks(mut blocks) =
            std::mem::replace(self, Self::Stream(Box::new(io::empty())))
        {
            blocks.finish()?;
        }
        Ok(())
    }

    /// Returns the damage that caused an error, or else that error.
    pub fn explain<T>(&mut self, error: Error) -> Result<T> {
        self.finish().and(Err(error))
    }
}
