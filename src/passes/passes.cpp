#include "passes/passes.h"

#include "ir/verifier.h"
#include "passes/attention.h"
#include "passes/channels_last.h"
#include "passes/inline_maps.h"
#include "passes/scans.h"
#include "passes/simplify.h"
#include "passes/split_reductions.h"
#include "passes/tile_epilogues.h"

namespace fusewright {

std::vector<Region> run_passes(Graph& graph, const PassOptions& options) {
  const auto stage = [&](std::string_view name, const std::function<void(Graph&)>& pass) {
    pass(graph);
    verify(graph, name);
    if (options.after_each) options.after_each(name, graph);
  };
  // Holds for the graph as it is now, and for those of its nodes that a later pass leaves alone.
  const auto contraction_finder = [&]() -> ContractionFinder {
    return [&, fixed = fixed_values(graph)](const Node& node) {
      return find_contraction(graph, node, fixed, options.keeps_roundings);
    };
  };

  const bool is_cuda = options.target.is_gpu && !options.target.is_triton;
  const TiledFinder find_tiled = [&](const Node& node) {
    return is_cuda ? find_tiled_form(graph, node, !options.keeps_roundings) : std::nullopt;
  };
  const MatrixFinder find_matrix = [&](const Node& node) {
    return is_cuda ? std::nullopt
                   : find_matrix_form(graph, node, options.target.is_triton, !options.keeps_roundings);
  };

  stage("import", remove_dead_nodes);
  if (is_cuda) stage("attention", [&](Graph&) { find_attention(graph, options.keeps_roundings); });
  stage("algebra", [&](Graph&) {
    if (options.keeps_roundings) return;
    const std::vector<AlgebraicRewrite> rewrites = apply_algebra(graph, options.target);
    if (options.rewrites != nullptr) *options.rewrites = rewrites;
  });
  stage("unroll", [&](Graph&) {
    unroll_small_reductions(graph, [&](const Node& node) { return find_matrix(node) || find_tiled(node); });
  });
  stage("merge", merge_duplicate_nodes);
  stage("views", see_through_views);
  stage("outputs", give_outputs_their_own_values);
  const auto is_tiled = [&](const Node& node) { return find_tiled(node).has_value(); };
  stage("inline", [&](Graph&) {
    inline_maps(graph, options.target, is_tiled);
    simplify_functions(graph);
  });
  if (is_cuda) stage("layout", [&](Graph&) { put_channels_last(graph, is_tiled); });
  stage("split", [&](Graph&) {
    split_reductions(graph, options.target, [&, find = contraction_finder()](const Node& node) {
      return find(node) || find_matrix(node) || find_tiled(node);
    });
  });
  stage("scans", [&](Graph&) {
    align_scans(graph);
    if (!options.target.is_gpu) widen_scans(graph);
  });
  std::vector<Region> regions = fuse(graph, contraction_finder(), find_matrix, find_tiled);
  join_tile_epilogues(graph, regions);
  return regions;
}

}  // namespace fusewright
