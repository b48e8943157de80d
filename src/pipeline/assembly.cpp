#include "pipeline/assembly.h"

#include "emit/loop_kernel.h"
#include "emit/plan_builder.h"
#include "import/ops/random.h"
#include "ir/shape.h"
#include "schedule/candidates.h"

namespace fusewright {
namespace {

bool has_work(const Group& group) {
  return group.sweeps.rows->range.high > 0 && !group.sweeps.stores.empty();
}

class Assembler {
 public:
  Assembler(const Graph& graph, const std::vector<Region>& regions, const std::string& architecture)
      : graph_(graph),
        builder_(architecture, graph.symbols),
        roles_(graph.values.size(), BufferRole::kTemporary),
        buffers_(graph.values.size(), -1) {
    std::vector<bool> is_prepared(graph.values.size());
    for (const Region& region : regions) {
      for (const ValueId value : values_of(region)) {
        if (region.prepares_weights) is_prepared[value] = true;
        if (!region.prepares_weights && is_prepared[value]) roles_[value] = BufferRole::kPrepared;
      }
    }
    for (const GraphOutput& output : graph.outputs)
      roles_[graph.owner_of(output.value)] = BufferRole::kOutput;
    for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
      const ValueKind kind = graph.values[value].kind;
      if (kind == ValueKind::kWeight || kind == ValueKind::kConstant)
        roles_[value] = kind == ValueKind::kWeight ? BufferRole::kWeight : BufferRole::kConstant;
      if (kind != ValueKind::kInput && kind != ValueKind::kState) continue;
      roles_[value] = BufferRole::kInput;
      buffer_of(value);  // Even an unused input is checked.
    }
  }

  std::vector<std::string> add_group(const Region& region, const Candidate& candidate,
                                     const std::string& identity) {
    const auto& group = std::get<Group>(region.work);
    PlanBuilder::Placement placement{{}, group.origins, region.prepares_weights, identity};
    for (const Slot& slot : group.slots) {
      if (slot.value >= 0) placement.buffers.push_back(buffer_of(slot.value));
    }
    return builder_.add(candidate, std::move(placement));
  }

  Assembly::Part add_loop(const Region& region, const Target& target) {
    const Node& node = std::get<Node>(region.work);
    std::vector<int> buffers;
    for (const View& view : node.call.operands) buffers.push_back(buffer_of(view.value));
    for (const ValueId result : node.results) buffers.push_back(buffer_of(result));
    const Recurrence loop = recurrence_of(graph_, node);
    const LoopSchedule schedule = loop_schedule(loop, target);
    Plan& plan = builder_.plan();
    const Step step = add_loop_kernel(plan, graph_, node, schedule, buffers);
    (region.prepares_weights ? plan.prepare : plan.run).push_back(step);
    Assembly::Loop facts{describe(schedule), 0, 2 * loop.multiplications_per_step() * loop.steps->range.high};
    for (const ValueId value : concatenated(operands_of(node), node.results))
      facts.bytes += graph_.max_bytes(value);
    return {&region, nullptr, {plan.kernels[step.kernel].name}, facts};
  }

  void add_call(const Region& region) {
    const Node& node = std::get<Node>(region.work);
    Step step{.call = {node.call.target,
                       node.call.arguments,
                       {},
                       sizes_from(node.call.sizes),
                       node.call.result_positions}};
    for (const View& view : node.call.operands) {
      step.buffers.push_back(buffer_of(view.value));
      step.call.operands.push_back(
          {sizes_from(view.shape), sizes_from(view.strides), size_from(view.offset)});
    }
    for (const ValueId result : node.results) step.buffers.push_back(buffer_of(result));
    (region.prepares_weights ? builder_.plan().prepare : builder_.plan().run).push_back(std::move(step));
  }

  Plan finish() {
    for (const GraphOutput& output : graph_.outputs) {
      const PlanOutput planned{buffer_of(output.value), sizes_from(output.shape),
                               output.updates ? buffer_of(*output.updates) : -1};
      builder_.plan().outputs.push_back(planned);
    }
    return std::move(builder_.plan());
  }

 private:
  int buffer_of(ValueId part) {
    const ValueId id = graph_.owner_of(part);
    const Value& value = graph_.values[id];
    if (buffers_[id] < 0)
      buffers_[id] =
          builder_.add_buffer({value.name, roles_[id], value.dtype, sizes_from(value.shape), value.data});
    return buffers_[id];
  }

  const Graph& graph_;
  PlanBuilder builder_;
  std::vector<BufferRole> roles_;
  std::vector<int> buffers_;
};

}  // namespace

std::vector<const Group*> groups_to_tune(const std::vector<Region>& regions) {
  std::vector<const Group*> groups;
  for (const Region& region : regions) {
    const Group* group = std::get_if<Group>(&region.work);
    if (group != nullptr && !region.prepares_weights && has_work(*group)) groups.push_back(group);
  }
  return groups;
}

Assembly assemble(const Graph& graph, const std::vector<Region>& regions, const std::vector<Tuned>& tuned,
                  const Target& target, const std::string& architecture) {
  Assembler assembler(graph, regions, architecture);
  Assembly assembly;
  auto next = tuned.begin();
  for (const Region& region : regions) {
    const Group* group = std::get_if<Group>(&region.work);
    if (group == nullptr && is_recurrence(std::get<Node>(region.work))) {
      const Assembly::Part part = assembler.add_loop(region, target);
      if (!region.prepares_weights) assembly.parts.push_back(part);
    } else if (group == nullptr) {
      assembler.add_call(region);
      const bool computes = std::get<Node>(region.work).call.target != kReserveDraws;
      if (!region.prepares_weights && computes) assembly.parts.push_back({&region, nullptr});
    } else if (has_work(*group) && region.prepares_weights) {
      assembler.add_group(region, candidates_for(*group, target)[0], to_string(*group, false));
    } else if (has_work(*group)) {
      assembly.parts.push_back({&region, &*next, assembler.add_group(region, next->winner, next->key)});
      ++next;
    }
  }
  assembly.plan = assembler.finish();
  return assembly;
}

}  // namespace fusewright
