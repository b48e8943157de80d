#include "profile/model_work.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

class CallCounter {
 public:
  CallCounter(const Graph& graph, const Node& node)
      : graph_(graph), node_(node), arguments_(parse_json(node.call.arguments, "a call's arguments")) {}

  double bytes() const {
    std::map<ValueId, double> read;
    for (const View& view : node_.call.operands) {
      const double viewed = elements(view.shape) * size_of(graph_.values[view.value].dtype);
      read[view.value] = std::min<double>(read[view.value] + viewed, graph_.max_bytes(view.value));
    }
    double total = 0;
    for (const auto& operand : read) total += operand.second;
    for (const ValueId result : node_.results) total += static_cast<double>(graph_.max_bytes(result));
    return total;
  }

  std::optional<double> flops() const {
    const std::string name = split(node_.call.target, '.').at(1);
    const double results = elements(graph_.shape_of(node_));
    if (name == "convolution") {
      // Each output sums over one filter. Transposed, each input is spread by one.
      const Shape& filters = shape("weight");
      return 2 * (flag("transposed") ? elements(shape("input")) : results) * elements(filters) /
             std::max(1.0, extent(filters, 0));
    }
    if (name.find("scaled_dot_product") != std::string::npos) return attention_flops();
    static const std::map<std::string, const char*> kLeftOperands{
        {"mm", "self"},      {"bmm", "self"},   {"mv", "self"},        {"dot", "self"},    {"matmul", "self"},
        {"_int_mm", "self"}, {"addmm", "mat1"}, {"baddbmm", "batch1"}, {"linear", "input"}};
    if (const auto left = kLeftOperands.find(name); left != kLeftOperands.end())
      return 2 * results * extent(shape(left->second), -1);
    if ((name == "lstm" || name == "gru" || name.starts_with("rnn_")) && arguments_.contains("input"))
      return recurrent_flops();
    return std::nullopt;
  }

  DType dtype() const {
    return graph_.values[node_.call.operands.empty() ? node_.results[0] : node_.call.operands[0].value].dtype;
  }

 private:
  static double elements(const Shape& shape) { return static_cast<double>(max_elements(shape)); }
  static double extent(const Shape& shape, int axis) {
    return static_cast<double>(shape.at(axis < 0 ? shape.size() + axis : axis)->range.high);
  }
  const Shape& shape_in(const Json& argument) const {
    return node_.call.operands.at(argument.at("tensor")).shape;
  }
  const Shape& shape(const char* name) const { return shape_in(arguments_.at(name)); }
  bool flag(const char* name) const { return arguments_.value(name, Json()) == true; }

  double attention_flops() const {
    const Shape& query = shape("query");
    const double rows = extent(query, -2), columns = extent(shape("key"), -2), side = std::min(rows, columns);
    const double pairs = flag("is_causal") ? side * (side + 1) / 2 + (rows - side) * columns : rows * columns;
    return 2 * elements({query.begin(), query.end() - 2}) * pairs *
           (extent(query, -1) + extent(shape("value"), -1));
  }

  // Every weight matrix is applied once for each token.
  double recurrent_flops() const {
    double weights = 0;
    for (const Json& parameter : arguments_.at("params"))
      weights += shape_in(parameter).size() == 2 ? elements(shape_in(parameter)) : 0;
    return 2 * weights * elements({shape("input").begin(), shape("input").end() - 1});
  }

  const Graph& graph_;
  const Node& node_;
  Json arguments_;
};

// "_native_batch_norm_legit_no_training" is "batch_norm".
std::string plain_name(std::string op) {
  for (const std::string_view noise : {"native_", "_legit", "_no_training", "_with_indices"})
    op = replace_all(op, noise, "");
  return op.substr(std::min(op.find_first_not_of('_'), op.size()),
                   op.find_last_not_of('_') + 1 - op.find_first_not_of('_'));
}

GroupWork named_after(const std::vector<Origin>& origins) {
  static const std::set<std::string> kMoves{"view",      "permute", "expand", "clone",    "squeeze",
                                            "unsqueeze", "alias",   "slice",  "_to_copy", "empty"};
  GroupWork group;
  std::vector<std::string> ops;
  const auto add_once = [](std::vector<std::string>& list, const std::string& item) {
    if (!item.empty() && std::ranges::count(list, item) == 0) list.push_back(item);
  };
  for (const Origin& origin : origins) {
    if (!kMoves.contains(origin.op)) add_once(ops, plain_name(origin.op));
    add_once(group.layers, origin.layer);
    if (!origin.place().empty()) group.place = origin.place();
  }
  if (ops.size() > 4) {
    ops.erase(ops.begin() + 2, ops.end() - 2);
    ops[1] = "...";
  }
  group.name = ops.empty() ? "copy" : join(ops, "+");
  return group;
}

Math with_a_peak(Math math, const Peaks& peaks) {
  return peaks.flops_per_second.contains(math) ? math : Math::kF32;
}

GroupWork work_of_call(const Graph& graph, const Node& node, const Peaks& peaks) {
  const CallCounter counter(graph, node);
  GroupWork group = named_after(node.origins);
  const std::optional<double> flops = counter.flops();
  const bool may_use_tf32 = counter.dtype() == DType::kF32 &&
                            (group.name.ends_with("convolution") || node.call.target.ends_with(".input"));
  group.is_library_call = true;
  group.flops_counted = flops.has_value();
  group.work = {counter.bytes(), flops.value_or(0),
                with_a_peak(may_use_tf32 ? Math::kTF32 : matrix_math(counter.dtype()), peaks)};
  return group;
}

GroupWork work_of_group(const Group& fused, const Peaks& peaks) {
  GroupWork group = named_after(fused.origins);
  const bool is_wide = std::ranges::count(fused.slots, DType::kF64, &Slot::dtype) > 0;
  const Math math = fused.contraction ? matrix_math(fused.contraction->factor_type)
                    : is_wide         ? Math::kF64
                                      : Math::kF32;
  group.work = {static_cast<double>(fused.bytes()), static_cast<double>(fused.operations()),
                with_a_peak(math, peaks)};
  return group;
}

}  // namespace

ModelWork count_work(const Graph& graph, const std::vector<Region>& regions, const Peaks& peaks) {
  ModelWork model;
  std::set<ValueId> made, outside;
  double all_bytes = 0;
  for (const Region& region : regions) {
    if (region.prepares_weights) continue;
    const auto read = [&](ValueId value) {
      if (value >= 0 && !made.contains(value)) outside.insert(value);
    };
    if (const auto* call = std::get_if<Node>(&region.work)) {
      model.groups.push_back(work_of_call(graph, *call, peaks));
      std::ranges::for_each(operands_of(*call), read);
      made.insert(call->results.begin(), call->results.end());
    } else {
      const auto& fused = std::get<Group>(region.work);
      model.groups.push_back(work_of_group(fused, peaks));
      for (const Slot& slot : fused.slots) slot.is_written ? void(made.insert(slot.value)) : read(slot.value);
    }
    all_bytes += model.groups.back().work.bytes;
  }
  for (const GraphOutput& output : graph.outputs) outside.insert(output.value);
  for (const ValueId value : outside) model.least_bytes += static_cast<double>(graph.max_bytes(value));
  model.least_bytes = std::min(model.least_bytes, all_bytes);  // A gather reads only a part of its table.
  return model;
}

Target target_with_peaks(const Peaks& peaks) {
  constexpr int kSharedBytesOnAnyCard = 64 << 10;
  return Target::of(GpuFacts{.name = peaks.name,
                             .capability = peaks.capability,
                             .multiprocessors = peaks.multiprocessors,
                             .max_shared_bytes_per_block = kSharedBytesOnAnyCard,
                             .memory_bytes_per_second = peaks.bytes_per_second});
}

}  // namespace fusewright
