//! Attention: what it leaves unread under a mask, and how it reads a long cache.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::nn;

use crate::bench::Bench;

graph! {
    /// An id may be bad, so threads that have faulted must keep step with the tensor cores.
    fn paged<T: Float>(query: T[Q, D], keys: T[P, D], values: T[P, E], ids: u32[K]) -> T[Q, E] {
        ((query * keys.gather(P, ids)).sum(D).softmax(K) * values.gather(P, ids)).sum(K)
    }
}

pub fn gathers<T: Float>(bench: &Bench) -> Result<()> {
    let (head, ids) = (bench.zeros::<T>(&[128, 64]), bench.zeros::<u32>(&[128]));
    let counts = bench.count("paged attention", || paged(&head, &head, &head, &ids))?;
    // Each vector of keys or of values comes with its id.
    assert_eq!(counts.load_requests as usize, 5 * head.len() / (32 * 8));
    Ok(())
}

pub fn tensor_cores<T: Float>(bench: &Bench) -> Result<()> {
    let length = 512;
    for (width, rows) in [(64, 128), (128, 64)] {
        let head = bench.zeros::<T>(&[1, length, width]);
        let counts = bench.count("causal_attention", || nn::causal_attention(&head, &head, &head))?;
        // The survey reads the values once. A tile reads its queries, and the keys and values up to its own.
        let tiles = length / rows;
        let lines = 2 * length + rows * tiles * (tiles + 1);
        // It also stores its own finding, and loads those of the others.
        assert_eq!((counts.launches, counts.load_requests as usize), (2, lines * width / (32 * 8) + tiles));
        assert_eq!(counts.store_requests as usize, length * width / (32 * 8) + tiles);
    }
    Ok(())
}

pub fn gradients<T: Float>(bench: &Bench) -> Result<()> {
    let work = |queries: usize, width: usize| -> Result<u64> {
        let (short, long) = (bench.zeros::<T>(&[1, queries, width]), bench.zeros::<T>(&[1, 512, width]));
        let call = || nn::causal_attention_backward(&short, &short, &long, &long);
        Ok(bench.count("causal_attention_backward", call)?.shared_requests)
    };
    // Twice the queries make twice the pairs, but only a third more of those that the mask shows.
    let (half, whole) = (work(256, 64)?, work(512, 64)?);
    assert!(whole < half * 8 / 5, "{whole} and {half}");
    work(16, 128).map(drop)
}

pub fn one_query<T: Float>(bench: &Bench) -> Result<()> {
    let (query, cache) = (bench.zeros::<T>(&[2, 1, 128]), bench.zeros::<T>(&[2, 2048, 128]));
    let call = || nn::causal_attention(&query, &cache, &cache);
    // Two heads are split into the shortest parts, whose sums are stored and read again.
    let counts = bench.moves::<T, _>("causal_attention, one query", 2 * cache.len(), 1.2, call)?;
    assert!(counts.launches == 2 && counts.load_requests as usize <= 2 * cache.len() / (32 * 4) * 6 / 5, "{counts:?}");
    let (query, cache) = (bench.zeros::<T>(&[2, 1, 50]), bench.zeros::<T>(&[2, 100, 50]));
    bench.count("causal_attention, one ragged query", || nn::causal_attention(&query, &cache, &cache)).map(drop)
}
