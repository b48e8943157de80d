#include "passes/tile_epilogues.h"

#include <algorithm>
#include <map>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

constexpr int kFirstAxisOfCells = 48;
constexpr int64_t kMostColumnsInCell = 256;
constexpr int64_t kMostPixelsInCell = 256;

// Finds the cell that the first row reads, and proves that every other row reads its own in the same way.
std::optional<TileEpilogue> as_cells(const TiledForm& form, const Sweeps& sweeps, int slot) {
  const auto offsets_in = [&](const Sweeps& reader) {
    std::vector<Expr> offsets;
    for (const Expr access : find_all(Op::kRead, reader.expressions())) {
      if (access->payload == slot) offsets.push_back(access[0]);
    }
    return offsets;
  };
  TileEpilogue epilogue{sweeps, slot, std::vector<int64_t>(form.shape.size(), 1)};
  for (const Expr offset : offsets_in(sweeps)) {
    const Index within = unflatten(substitute(offset, sweeps.row(), 0), form.shape);
    for (size_t each = 0; each < within.size(); ++each) {
      if (offset->reads_memory || offset->has_variable ||
          !within[each]->range.within({0, kMostColumnsInCell - 1}))
        return std::nullopt;
      epilogue.cell[each] = std::max(epilogue.cell[each], within[each]->range.high + 1);
    }
  }
  int64_t pixels = 1;
  for (size_t each = 0; each < form.shape.size(); ++each) {
    const TiledDimension& dimension = form.dimensions[each];
    const int64_t cell = epilogue.cell[each];
    epilogue.cells.push_back(form.shape[each] / cell);
    const bool is_row = dimension.window || dimension.rows != 1;
    const bool is_only_column = dimension.columns == form.count(&TiledDimension::columns);
    if (!is_row && dimension.columns != 1 && !is_only_column) return std::nullopt;
    if (!is_row && !divide_exactly(dimension.columns, cell)) return std::nullopt;
    pixels *= is_row ? cell : 1;
  }
  if (pixels > kMostPixelsInCell || element_count(epilogue.cells) != sweeps.rows) return std::nullopt;

  const Index axes = axes_over(epilogue.cells, kFirstAxisOfCells);
  Index corner = axes;
  for (size_t each = 0; each < corner.size(); ++each) corner[each] = axes[each] * epilogue.cell[each];
  for (const Expr offset : offsets_in(sweeps)) {
    if (substitute(offset, sweeps.row(), flatten(axes, epilogue.cells)) !=
        flatten(corner, form.shape) + substitute(offset, sweeps.row(), 0))
      return std::nullopt;
  }
  return epilogue;
}

// The product's group with the reader's work after it.
std::optional<Group> joined(Group product, const Group& reader) {
  const Store result = product.sweeps.stores[0];
  std::vector<Slot> slots;
  const auto place_of = [&](const Slot& slot) {
    const auto found = std::ranges::find(slots, slot.value, &Slot::value) - slots.begin();
    if (found == std::ssize(slots)) slots.push_back(slot);
    return static_cast<int>(found);
  };
  const Slot between = product.slots[result.slot];
  for (const Slot& slot : concatenated(product.slots, reader.slots)) {
    if (slot.value != between.value) place_of(slot);
  }
  const int between_slot = place_of(between);
  const auto renumbering = [&](const std::vector<Slot>& old) {
    return Rewriter([&](Expr expr, const std::vector<Expr>& inputs) {
      return expr.is(Op::kRead)
                 ? read(place_of(old[expr->payload]), expr->stored, inputs[0], inputs[1], expr->range)
                 : Expr();
    });
  };
  Sweeps further = reader.sweeps;
  further.rewrite(renumbering(reader.slots));
  for (Store& store : further.stores) store.slot = place_of(reader.slots[store.slot]);
  product.epilogue = as_cells(*product.tiled, further, between_slot);
  if (!product.epilogue) return std::nullopt;

  product.sweeps.rewrite(renumbering(product.slots));
  product.sweeps.stores[0].slot = between_slot;
  for (Expr* factor : {&product.tiled->left, &product.tiled->right})
    *factor = renumbering(product.slots)(*factor);
  slots.back().value = -1;
  product.slots = std::move(slots);
  merge_origins(product.origins, reader.origins);
  return product;
}

}  // namespace

void join_tile_epilogues(const Graph& graph, std::vector<Region>& regions) {
  std::vector<int> readers(graph.values.size());
  for (const GraphOutput& output : graph.outputs) ++readers[output.value];
  std::map<ValueId, size_t> last_reader;
  for (size_t each = 0; each < regions.size(); ++each) {
    const Group* group = std::get_if<Group>(&regions[each].work);
    for (const ValueId value :
         group != nullptr ? std::vector<ValueId>() : operands_of(std::get<Node>(regions[each].work)))
      readers[value] += 2;
    for (const Slot& slot : group != nullptr ? group->slots : std::vector<Slot>()) {
      readers[slot.value] += slot.is_written ? 0 : 1;
      if (!slot.is_written) last_reader[slot.value] = each;
    }
  }
  // The joined kernel takes the reader's place, by when all that either needs has been made.
  std::vector<Region> kept;
  for (Region& region : regions) {
    const Group* product = std::get_if<Group>(&region.work);
    const bool has_one_result =
        product != nullptr && product->tiled && !product->epilogue &&
        product->tiled->arithmetic != Arithmetic::kSplit && !product->tiled->columns_are_neighbours &&
        product->sweeps.stores.size() == 1 && product->sweeps.stores[0].offset == product->sweeps.row();
    const ValueId result = has_one_result ? product->slots[product->sweeps.stores[0].slot].value : -1;
    if (has_one_result && readers[result] == 1 && last_reader.contains(result)) {
      Region& next = regions[last_reader[result]];
      const auto& reader = std::get<Group>(next.work);
      const bool is_sweeps =
          !reader.tiled && !reader.contraction && !reader.sweeps.scans && !reader.sweeps.scatters;
      if (auto both = is_sweeps && next.prepares_weights == region.prepares_weights ? joined(*product, reader)
                                                                                    : std::nullopt) {
        next = {std::move(*both), region.prepares_weights, region.refusal};
        continue;
      }
    }
    kept.push_back(std::move(region));
  }
  regions = std::move(kept);
}

}  // namespace fusewright
