//! Where work runs: the instruction set and the threads.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fearless_simd::Level;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// Below this many cells, waking a thread costs more than it saves.
const PARALLEL_CELLS: usize = 1 << 19;

#[derive(Clone)]
pub struct Runtime {
    pub(crate) level: Level,
    pool: Option<Arc<ThreadPool>>,
}

/// The instruction sets that this machine has, best first.
pub fn instruction_sets() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let sets = [
        ("avx512", best.as_avx512().map(Level::Avx512)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("sse2", best.as_sse2().map(Level::Sse2)),
    ];
    #[cfg(target_arch = "aarch64")]
    let sets = [("neon", Some(best))];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let sets = [("portable", Some(best))];
    sets.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

impl Runtime {
    pub fn new(level: Level, threads: usize) -> Result<Self> {
        let pool = (threads > 1).then(|| pool(threads)).transpose()?;
        Ok(Self { level, pool })
    }

    /// Honours `THRESHOLDOUT_SIMD`, and `OMP_NUM_THREADS`, which joblib and Dask set in workers.
    pub fn from_environment() -> Result<Self> {
        static CORES: OnceLock<usize> = OnceLock::new();
        let cores =
            *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from));
        let asked = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| outermost(&text));
        let level = match std::env::var("THRESHOLDOUT_SIMD") {
            Ok(name) => named_level(&name)?,
            Err(_) => Level::new(),
        };
        Self::new(level, asked.unwrap_or(cores).min(cores))
    }

    pub fn threads(&self) -> usize {
        self.pool.as_ref().map_or(1, |pool| pool.current_num_threads())
    }

    /// Maps `tasks` in order, on the threads if they cover enough `cells` to repay it.
    pub(crate) fn map<T: Send, R: Send>(
        &self,
        cells: usize,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> R + Sync + Send,
    ) -> Vec<R> {
        match &self.pool {
            Some(pool) if cells >= PARALLEL_CELLS => {
                let tasks: Vec<T> = tasks.into_iter().collect();
                pool.install(|| tasks.into_par_iter().with_max_len(1).map(work).collect())
            }
            _ => tasks.into_iter().map(work).collect(),
        }
    }
}

/// OpenMP takes a positive count for each level of nesting, with commas and any white space.
fn outermost(counts: &str) -> Option<usize> {
    counts.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
}

fn named_level(name: &str) -> Result<Level> {
    let sets = instruction_sets();
    let found = sets.iter().find(|set| set.0.eq_ignore_ascii_case(name));
    found.map(|set| set.1).ok_or_else(|| {
        let names: Vec<_> = sets.iter().map(|set| set.0).collect();
        Error::Input(format!(
            "THRESHOLDOUT_SIMD is {name:?}, but this machine has {}",
            names.join(", ")
        ))
    })
}

/// A private pool, keyed by process id: a forked child inherits a pool but none of its threads.
fn pool(threads: usize) -> Result<Arc<ThreadPool>> {
    type Key = (u32, usize);
    static POOLS: Mutex<Vec<(Key, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    let key = (std::process::id(), threads);
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = pools.iter().find(|entry| entry.0 == key) {
        return Ok(pool.clone());
    }
    let built = ThreadPoolBuilder::new().num_threads(threads).build();
    let pool = Arc::new(built.map_err(|error| Error::System(error.to_string()))?);
    pools.push((key, pool.clone()));
    Ok(pool)
}

/// Cuts `0..len` into consecutive ranges of at most `step`.
pub(crate) fn ranges(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

#[cfg(test)]
mod tests {
    #[test]
    fn thread_counts_are_read_as_openmp_reads_them() {
        let counts = ["1,1", " 1", "4, 2\n", "", "0"].map(super::outermost);
        assert_eq!(counts, [Some(1), Some(1), Some(4), None, None]);
    }
}
