//! The one search that most analyses here are made of.

use rustc_hash::FxHashSet;
use std::hash::Hash;

/// `starts`, and all that `next` leads to from them.
pub fn closure<T: Copy + Eq + Hash, Next: IntoIterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    mut next: impl FnMut(T) -> Next,
) -> FxHashSet<T> {
    let (mut pending, mut found) = (Vec::from_iter(starts), FxHashSet::default());
    while let Some(item) = pending.pop() {
        if found.insert(item) {
            pending.extend(next(item));
        }
    }
    found
}
