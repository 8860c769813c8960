//! Statics are shared with the rest of the program.
use cases::*;
use enzyme_autodiff::gradient;
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

static CALLS: AtomicUsize = AtomicUsize::new(0);
static mut PLAIN: u32 = 0;
static WEIGHTS: [f64; 5] = [1.0, 2.0, 3.0, 4.0, 5.0];
static TABLE: LazyLock<Vec<f64>> = LazyLock::new(|| (0..5).map(f64::from).collect());
static SCALE: Mutex<f64> = Mutex::new(1.0);

thread_local! {
    static LAST: Cell<f64> = const { Cell::new(0.0) };
    static SCRATCH: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}

fn counted(x: &[f64]) -> f64 {
    CALLS.fetch_add(1, Relaxed);
    unsafe { PLAIN += 1 };
    x[0] * x[0] * f64::from(unsafe { PLAIN })
}

fn main() {
    counted(&[1.0]);
    assert_eq!(gradient(counted, &[3.0]), [12.0]);
    assert_eq!(gradient(counted, &[3.0]), [18.0]);
    assert_eq!((CALLS.load(Relaxed), unsafe { PLAIN }), (3, 3));
    *SCALE.lock().unwrap() = 2.5;
    both_modes(|x| {
        (0..5).map(|i| x[i] * x[i] * WEIGHTS[i] + TABLE[i] * x[i]).sum::<f64>()
            * *SCALE.lock().unwrap()
    });
    both_modes(|x| {
        LAST.set(norm(x));
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.clear();
            scratch.extend(x.iter().map(|x| x * LAST.get()));
        });
        SCRATCH.with_borrow(|scratch| norm(scratch))
    });
}
