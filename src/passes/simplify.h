#pragma once

#include "ir/graph.h"

namespace fusewright {

void remove_dead_nodes(Graph& graph);
void merge_duplicate_nodes(Graph& graph);

// Turns small windows, and reductions of one or two elements, into Maps, which fuse with anything.
void unroll_small_reductions(Graph& graph, const std::function<bool(const Node&)>& stays_whole);

// Hands calls strided views, and returns reshapings, in place of the copies that those Maps would make.
void see_through_views(Graph& graph);

// Copies each output that is an input, a weight or another output, so that a caller owns what it gets.
void give_outputs_their_own_values(Graph& graph);

// Replaces compositions of functions by cheaper ones that are as accurate.
void simplify_functions(Graph& graph);

// Drops the last branch of a chain of selects whose conditions between them cover an axis, as the slice
// assignments that fill a zeroed tensor do.
Expr without_unreachable_branches(Expr expr);

}  // namespace fusewright
