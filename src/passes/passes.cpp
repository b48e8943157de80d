#include "passes/passes.h"

#include "ir/verifier.h"
#include "passes/attention.h"
#include "passes/channels_last.h"
#include "passes/concatenations.h"
#include "passes/inline_maps.h"
#include "passes/moments.h"
#include "passes/overwrites.h"
#include "passes/paired_products.h"
#include "passes/scans.h"
#include "passes/simplify.h"
#include "passes/spare_memory.h"
#include "passes/split_reductions.h"
#include "passes/summaries.h"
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
      // Triton decodes quantised weights in the same way for any number of rows.
      const bool takes_many = options.target.is_triton && node.reduced.size() == 1;
      auto found = find_contraction(graph, node, fixed, options.keeps_roundings,
                                    takes_many ? INT64_MAX : kMostSkinnyRows);
      if (found && found->rows > kMostSkinnyRows && found->coding == Coding::kFloat) found.reset();
      return found;
    };
  };

  const bool is_cuda = options.target.is_gpu && !options.target.is_triton;
  const TiledFinder find_tiled = [&](const Node& node) {
    return is_cuda ? find_tiled_form(graph, node, !options.keeps_roundings, options.target.capability == 90)
                   : std::nullopt;
  };
  const MatrixFinder find_matrix = [&](const Node& node) {
    return is_cuda ? std::nullopt
                   : find_matrix_form(graph, node, options.target.is_triton, !options.keeps_roundings);
  };

  stage("import", remove_dead_nodes);
  if (is_cuda) stage("attention", [&](Graph&) { find_attention(graph, options.keeps_roundings); });
  stage("algebra", [&](Graph&) {
    if (options.keeps_roundings) return;
    const int64_t most_bytes = options.target.is_gpu ? options.peak_bytes.value_or(INT64_MAX) : INT64_MAX;
    const std::vector<AlgebraicRewrite> rewrites = apply_algebra(graph, options.target, most_bytes);
    if (options.rewrites != nullptr) *options.rewrites = rewrites;
  });
  stage("unroll", [&](Graph&) {
    unroll_small_reductions(graph, [&](const Node& node) { return find_matrix(node) || find_tiled(node); });
  });
  stage("merge", merge_duplicate_nodes);
  stage("views", see_through_views);
  stage("outputs", give_outputs_their_own_values);
  stage("statistics", [&](Graph&) {
    keep_concatenations(graph);
    choose_summaries(graph, options.target, find_tiled);
    fold_normalisations(graph);
    distribute_moments(graph);
    merge_duplicate_nodes(graph);
    choose_summaries(graph, options.target, find_tiled);
    chain_moments(graph, options.target);
    merge_duplicate_nodes(graph);
    keep_concatenations(graph);
  });
  const auto is_tiled = [&](const Node& node) { return find_tiled(node).has_value(); };
  stage("inline", [&](Graph&) {
    inline_maps(graph, options.target, find_tiled);
    simplify_functions(graph);
  });
  if (is_cuda) stage("pairs", [&](Graph&) { pair_gated_products(graph, find_tiled); });
  stage("repeat", [&](Graph&) {
    repeat_cheap_products(graph, options.target, find_tiled);
    choose_summaries(graph, options.target, find_tiled);
  });
  if (is_cuda) stage("layout", [&](Graph&) { put_channels_last(graph, is_tiled); });
  stage("split", [&](Graph&) {
    split_reductions(graph, options.target, [&, find = contraction_finder()](const Node& node) {
      return node.summarises_tiles || find(node) || find_matrix(node) || find_tiled(node);
    });
  });
  stage("scans", [&](Graph&) {
    align_scans(graph);
    if (!options.target.is_gpu) widen_scans(graph);
  });
  stage("places", [&](Graph&) {
    place_concatenations(graph);
    place_overwrites(graph);
  });
  const TiledFinder find_coded_or_tiled = [&, fixed = fixed_values(graph)](const Node& node) {
    std::optional<TiledForm> form = find_tiled(node);
    if (form) use_coded_weights(*form, graph, node, fixed, options.keeps_roundings);
    return form;
  };
  std::vector<Region> regions = fuse(graph, contraction_finder(), find_matrix, find_coded_or_tiled);
  join_tile_epilogues(graph, regions);
  if (options.peak_bytes) share_out_spare_memory(graph, regions, *options.peak_bytes);
  return regions;
}

}  // namespace fusewright
