//! Which blocks must run before which.

use crate::llvm::{Block, Value};
use petgraph::algo::dominators;
use petgraph::graph::DiGraph;
use petgraph::visit::{DfsEvent, depth_first_search};
use rustc_hash::FxHashMap;

/// Each block's first and last number in a walk of the dominator tree.
pub struct Dominators(FxHashMap<Block, (usize, usize)>);

impl Dominators {
    pub fn of(function: Value) -> Self {
        let blocks = function.blocks();
        let index: FxHashMap<_, u32> = blocks.iter().copied().zip(0..).collect();
        let edges = blocks.iter().flat_map(|block| {
            block
                .successors()
                .into_iter()
                .map(|next| (index[block], index[&next]))
                .collect::<Vec<_>>()
        });
        let graph = DiGraph::<(), ()>::from_edges(edges.chain([(0, 0)]));
        let found = dominators::simple_fast(&graph, 0.into());
        let below =
            graph.node_indices().filter_map(|node| Some((found.immediate_dominator(node)?, node)));
        let tree = DiGraph::<(), ()>::from_edges(below.chain([(0.into(), 0.into())]));
        let mut numbers = FxHashMap::<_, (usize, usize)>::default();
        depth_first_search(&tree, [0.into()], |event| match event {
            DfsEvent::Discover(node, time) => {
                numbers.entry(blocks[node.index()]).or_default().0 = time.0
            }
            DfsEvent::Finish(node, time) => {
                numbers.entry(blocks[node.index()]).or_default().1 = time.0
            }
            _ => {}
        });
        Self(numbers)
    }

    /// Whether every path to `later` passes `earlier`.
    pub fn holds(&self, earlier: Block, later: Block) -> bool {
        let later = self.0.get(&later);
        later.is_none_or(|later| {
            self.0.get(&earlier).is_some_and(|earlier| earlier.0 <= later.0 && later.1 <= earlier.1)
        })
    }
}
