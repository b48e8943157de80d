#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "passes/group.h"

namespace fusewright {

struct Region {
  std::variant<Group, Node> work;  // The node is a call.
  bool prepares_weights = false;   // It runs when the weights change, rather than at each call.
  std::string refusal;             // Why it is not part of the kernel that feeds it, if one does.
  bool summarises_tiles = false;   // It began with such a node.
  bool overwrites = false;         // It changes a value in place, so no earlier kernel may move past it.
};

// Those that it reads or writes.
std::vector<ValueId> values_of(const Region& region);

using ContractionFinder = std::function<std::optional<Contraction>(const Node&)>;

using MatrixFinder = std::function<std::optional<MatrixForm>(const Node&)>;

// Gathers the nodes into regions, each after those that it reads. A node joins the latest group that feeds
// it, or a later one that reads the same data, if some way of laying its axes over the group's has it read
// only what the same row and column have just made.
std::vector<Region> fuse(const Graph& graph, const ContractionFinder& find_contraction,
                         const MatrixFinder& find_matrix, const TiledFinder& find_tiled);

}  // namespace fusewright
