//! Which blocks must run before which.

use crate::llvm::{Block, Value};
use petgraph::algo::dominators;
use petgraph::graph::DiGraph;
use petgraph::visit::{DfsEvent, DfsPostOrder, Walker, depth_first_search};
use rustc_hash::FxHashMap;

/// Each node is the block with its index.
fn graph(blocks: &[Block]) -> DiGraph<(), ()> {
    let index: FxHashMap<_, u32> = blocks.iter().copied().zip(0..).collect();
    let edges = blocks
        .iter()
        .flat_map(|&block| block.successors().into_iter().map(move |next| (block, next)));
    DiGraph::from_edges(edges.map(|(block, next)| (index[&block], index[&next])).chain([(0, 0)]))
}

/// The blocks that can run, each after all that lead to it other than by a loop's back edge.
pub fn forward_order(function: Value) -> Vec<Block> {
    let blocks = function.blocks();
    let graph = graph(&blocks);
    let mut order: Vec<_> =
        DfsPostOrder::new(&graph, 0.into()).iter(&graph).map(|node| blocks[node.index()]).collect();
    order.reverse();
    order
}

#[derive(Default)]
struct Place {
    /// Its first and last number in a walk of the tree.
    first: usize,
    last: usize,
    parent: Option<Block>,
}

pub struct Dominators(FxHashMap<Block, Place>);

impl Dominators {
    pub fn of(function: Value) -> Self {
        let blocks = function.blocks();
        let graph = graph(&blocks);
        let found = dominators::simple_fast(&graph, 0.into());
        let below =
            graph.node_indices().filter_map(|node| Some((found.immediate_dominator(node)?, node)));
        let tree = DiGraph::<(), ()>::from_edges(below.chain([(0.into(), 0.into())]));
        let mut places = FxHashMap::<_, Place>::default();
        depth_first_search(&tree, [0.into()], |event| match event {
            DfsEvent::Discover(node, time) => {
                places.entry(blocks[node.index()]).or_default().first = time.0
            }
            DfsEvent::Finish(node, time) => {
                places.entry(blocks[node.index()]).or_default().last = time.0
            }
            DfsEvent::TreeEdge(parent, node) => {
                places.entry(blocks[node.index()]).or_default().parent =
                    Some(blocks[parent.index()])
            }
            _ => {}
        });
        Self(places)
    }

    /// The last block that every path to `block` passes.
    pub fn nearest(&self, block: Block) -> Option<Block> {
        self.0.get(&block)?.parent
    }

    /// Whether every path to `later` passes `earlier`.
    pub fn holds(&self, earlier: Block, later: Block) -> bool {
        self.0.get(&later).is_none_or(|later| {
            self.0
                .get(&earlier)
                .is_some_and(|earlier| earlier.first <= later.first && later.last <= earlier.last)
        })
    }
}
