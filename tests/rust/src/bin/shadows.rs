//! A shadow of the wrong shape is a panic, and nothing is written.
use cases::*;
use enzyme_autodiff::{autodiff_forward, autodiff_reverse};
use nalgebra::DMatrix;
use ndarray::{Array2, array};

enum Tree {
    Leaf(f64),
    Fork(Box<[Tree; 2]>),
}

#[autodiff_reverse(d_product, Duplicated, Active)]
fn product(tree: &Tree) -> f64 {
    match tree {
        Tree::Leaf(x) => *x,
        Tree::Fork(both) => product(&both[0]) * product(&both[1]),
    }
}

#[autodiff_reverse(d_total, Const, Duplicated, Active)]
#[autodiff_forward(total_along, Const, Dual, DualOnly)]
fn total(scale: f64, rows: &[Vec<f64>]) -> f64 {
    scale * rows.iter().flatten().map(|x| x * x).sum::<f64>()
}

#[autodiff_reverse(d_extend, Duplicated)]
fn extend(x: &mut Vec<f64>) {
    x.extend([x[0]; 100]);
}

#[autodiff_reverse(d_sort, Duplicated)]
fn sort(pairs: &mut [(u16, f64)]) {
    pairs.swap(0, 2);
    pairs[1].1 *= pairs[0].1;
}

#[autodiff_reverse(d_corner, Duplicated, Duplicated, Active)]
fn corner(a: &DMatrix<f64>, b: &Array2<f64>) -> f64 {
    a[(0, 1)] * b[(1, 0)]
}

#[autodiff_reverse(d_raw, Duplicated, Const, Active)]
unsafe fn raw(x: *const f64, length: usize) -> f64 {
    norm(unsafe { std::slice::from_raw_parts(x, length) })
}

#[autodiff_reverse(d_fill, Active, DuplicatedOnly)]
fn fill(x: f64, y: &mut [f64]) {
    y.fill(x * x);
}

#[autodiff_reverse(d_mixed, Duplicated, Duplicated, Active)]
fn mixed(a: &[f64], b: &[f64]) -> f64 {
    let pairs: Vec<_> = a.iter().zip(b).zip(0u8..).map(|((a, b), tag)| (tag, a * b * b)).collect();
    pairs.clone().iter().map(|&(tag, x)| x + f64::from(tag)).sum()
}

fn main() {
    let mut guarded = [0.0; 3];
    let message = panic_of(|| d_length(&[1.0; 3], &mut guarded[..2], 1.0));
    assert_eq!(
        (&*message, guarded),
        ("the shadow of `x` has length 2 where `x` has length 3", [0.0; 3])
    );

    let rows = [vec![1.0], vec![2.0, 3.0]];
    let mut shadow = [vec![0.0], vec![0.0]];
    assert!(
        panic_of(|| d_total(1.0, &rows, &mut shadow, 1.0)).contains("`rows` has length 1 where")
    );
    assert!(panic_of(|| total_along(1.0, &rows, &shadow)).contains("`rows` has length 1 where"));
    shadow[1].push(0.0);
    assert_eq!((d_total(0.5, &rows, &mut shadow, 1.0), &shadow), (7.0, &rows));

    let fork = |a, b| Tree::Fork(Box::new([Tree::Leaf(a), Tree::Leaf(b)]));
    let mut shadow = fork(0.0, 0.0);
    assert_eq!(
        panic_of(|| d_product(&fork(2.0, 3.0), &mut Tree::Leaf(0.0), 1.0)),
        "the shadow of `tree` does not have the shape of `tree`"
    );
    d_product(&fork(2.0, 3.0), &mut shadow, 1.0);
    assert!(
        matches!(shadow, Tree::Fork(both) if matches!(*both, [Tree::Leaf(3.0), Tree::Leaf(2.0)]))
    );

    let mut roomy = Vec::with_capacity(200);
    roomy.push(1.0);
    assert!(
        panic_of(|| d_extend(&mut roomy, &mut vec![0.0]))
            .starts_with("the function changed the shape of `x`")
    );

    let mut seeds = [(9, 1.0), (9, 10.0), (9, 100.0)];
    d_sort(&mut [(0, 2.0), (1, 3.0), (2, 5.0)], &mut seeds);
    assert_eq!(seeds, [(9, 100.0), (9, 50.0), (9, 31.0)]);

    let (a, b) = (DMatrix::from_row_slice(1, 2, &[1.0, 2.0]), array![[3.0], [4.0]]);
    let (mut da, mut db) = (DMatrix::zeros(1, 2), Array2::zeros((2, 1)));
    assert!(
        panic_of(|| d_corner(&a, &mut DMatrix::zeros(2, 1), &b, &mut db, 1.0))
            .ends_with("shape of `a`")
    );
    assert!(
        panic_of(|| d_corner(&a, &mut da, &b, &mut Array2::zeros((1, 2)), 1.0))
            .ends_with("shape of `b`")
    );
    d_corner(&a, &mut da, &b, &mut db, 1.0);
    assert_eq!((da.as_slice(), db), (&[0.0, 4.0][..], array![[0.0], [2.0]]));

    let (mut dx, mut other) = ([0.0; 2], [0.0; 2]);
    unsafe { d_raw([3.0, 4.0].as_ptr(), dx.as_mut_ptr(), 2, 5.0) };
    assert_close(&dx, &[3.0, 4.0]);
    assert_eq!(unsafe { d_fill(3.0, &mut [0.0; 2], &mut [1.0, 2.0]) }, 18.0);

    // One slice as two arguments has two gradients, or none.
    let (x, mut dx) = ([2.0, 3.0], [0.0; 2]);
    assert_eq!(
        panic_of(|| d_mixed(&x, &mut dx, &x, &mut other, 1.0)),
        "`a` overlaps another argument; pass a copy"
    );
    d_mixed(&x, &mut dx, &x.clone(), &mut other, 1.0);
    assert_eq!([dx, other], [[4.0, 9.0], [8.0, 18.0]]);
}
