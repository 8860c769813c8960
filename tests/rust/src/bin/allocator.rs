//! A program's own allocator gets back what it gave, with the layout that it gave, and nothing leaks.
use cases::*;
use enzyme_autodiff::{autodiff_forward, gradient, hessian};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const HEADER: usize = 64;
static LIVE: AtomicUsize = AtomicUsize::new(0);

struct Strict;

unsafe impl GlobalAlloc for Strict {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size(), Relaxed);
        unsafe {
            let block =
                System.alloc(Layout::from_size_align_unchecked(layout.size() + HEADER, HEADER));
            block.cast::<Layout>().write(layout);
            block.add(HEADER)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        unsafe {
            if block.sub(HEADER).cast::<Layout>().read() != layout {
                std::process::abort();
            }
            System.dealloc(
                block.sub(HEADER),
                Layout::from_size_align_unchecked(layout.size() + HEADER, HEADER),
            );
        }
    }
}

#[global_allocator]
static ALLOCATOR: Strict = Strict;

#[repr(align(64))]
struct Wide(f64);

#[autodiff_forward(d_table, Dual, Dual, Dual)]
fn table(x: Vec<f64>, log: &mut Vec<Vec<f64>>) -> Vec<(String, Box<f64>)> {
    log.insert(0, x.clone());
    x.into_iter().map(|x| (x.to_string(), Box::new(x * x))).collect()
}

fn growing(x: &[f64]) -> f64 {
    let (mut all, mut order) = (Vec::new(), Vec::new());
    for (i, &x) in x.iter().cycle().take(30).enumerate() {
        if x > 0.0 {
            all.push(x.sqrt() * i as f64);
            order.push(all.len() - 1);
        }
    }
    let chosen = if all.len() > 20 { all } else { order.iter().map(|&i| all[i] * x[0]).collect() };
    norm(&chosen) * std::hint::black_box(Box::new(Wide(x[1]))).0
}

unsafe extern "C" {
    fn mallinfo2() -> Usage;
}

#[repr(C)]
struct Usage([usize; 10]);

fn main() {
    let work = || {
        both_modes(growing);
        hessian(growing, &POINT);
        gradient(|x| vec![(1u8, x[0]); 9].clone().iter().map(|pair| pair.1).sum(), &POINT);
        let (mut log, mut tangents) = (vec![vec![1.0]], vec![vec![7.0]]);
        let (_, slopes) = d_table(
            vec![3.0],
            Vec::from_iter([1.0].into_iter().filter(|_| true)),
            &mut log,
            &mut tangents,
        );
        assert_eq!((*slopes[0].1, tangents), (6.0, vec![vec![1.0], vec![7.0]]));
    };
    let in_use = || (LIVE.load(Relaxed), unsafe { mallinfo2() }.0[7]);
    (0..20).for_each(|_| work());
    let before = in_use();
    (0..300).for_each(|_| work());
    let after = in_use();
    assert!(
        after.0 == before.0 && after.1 < before.1 + 4000,
        "WRONG: {before:?} grew to {after:?}"
    );
}
