#include "package/plan_cases.h"

#include <algorithm>

#include "base/text.h"

namespace fusewright {
namespace {

bool is_given(const Buffer& buffer) {
  return buffer.role == BufferRole::kInput || buffer.role == BufferRole::kWeight ||
         buffer.role == BufferRole::kConstant;
}

class CaseMerger {
 public:
  CaseMerger(Plan& plan, const Plan& narrow)
      : plan_(plan),
        narrow_(narrow),
        buffers_(narrow.buffers.size(), -1),
        kernels_(narrow.kernels.size(), -1) {
    for (size_t each = 0; each < buffers_.size(); ++each) {
      const Buffer& own = narrow.buffers[each];
      const auto is_same = [&](const Buffer& other) {
        return other.role == own.role && other.name == own.name;
      };
      const auto found = std::ranges::find_if(plan.buffers, is_same);
      if (is_given(own) && found != plan.buffers.end())
        buffers_[each] = static_cast<int>(found - plan.buffers.begin());
    }
  }

  PlanCase merge() {
    plan_.headers.insert(narrow_.headers.begin(), narrow_.headers.end());
    for (const Step& step : narrow_.prepare) {
      if (!shares_preparation(step)) plan_.prepare.push_back(adopted(step));
    }
    PlanCase merged{.outputs = narrow_.outputs};
    for (const PlanSymbol& symbol : narrow_.symbols) merged.limits.push_back(symbol.high);
    for (const Step& step : narrow_.run) merged.run.push_back(adopted(step));
    for (PlanOutput& output : merged.outputs) output.buffer = buffer_for(output.buffer);
    return merged;
  }

 private:
  static std::string renamed(const Kernel& kernel, const std::string& name) {
    return replace_all(kernel.source, kernel.name, name);
  }

  // Whether the plan already runs this kernel on the same data. If so, its results serve.
  bool shares_preparation(const Step& step) {
    const auto is_same = [&](const Step& other) {
      const auto agree = [&](int own, int theirs) {
        return buffers_[own] >= 0 || is_given(narrow_.buffers[own])
                   ? buffers_[own] == theirs
                   : narrow_.buffers[own].role == plan_.buffers[theirs].role;
      };
      return other.kernel >= 0 && std::ranges::equal(step.buffers, other.buffers, agree) &&
             step.blocks.kind == Size::Kind::kConstant && step.blocks.value == other.blocks.value &&
             renamed(narrow_.kernels[step.kernel], "") == renamed(plan_.kernels[other.kernel], "");
    };
    const auto found = step.kernel < 0 ? plan_.prepare.end() : std::ranges::find_if(plan_.prepare, is_same);
    for (size_t each = 0; found != plan_.prepare.end() && each < step.buffers.size(); ++each)
      buffers_[step.buffers[each]] = found->buffers[each];
    return found != plan_.prepare.end();
  }

  int buffer_for(int own) {
    if (buffers_[own] < 0) {
      buffers_[own] = static_cast<int>(plan_.buffers.size());
      plan_.buffers.push_back(narrow_.buffers[own]);
    }
    return buffers_[own];
  }

  Step adopted(Step step) {
    for (int& buffer : step.buffers) buffer = buffer_for(buffer);
    if (step.kernel < 0) return step;
    if (kernels_[step.kernel] < 0) {
      const Kernel& kernel = narrow_.kernels[step.kernel];
      const std::string name =
          fmt::format("{}_k{}", kernel.name.substr(0, kernel.name.rfind("_k")), plan_.kernels.size());
      kernels_[step.kernel] = static_cast<int>(plan_.kernels.size());
      plan_.kernels.push_back({name, kernel.headers, renamed(kernel, name)});
    }
    step.kernel = kernels_[step.kernel];
    return step;
  }

  Plan& plan_;
  const Plan& narrow_;
  std::vector<int> buffers_;  // These two give the plan's number for each of the narrow plan's.
  std::vector<int> kernels_;
};

}  // namespace

PlanCase add_case(Plan& plan, const Plan& narrow) { return CaseMerger(plan, narrow).merge(); }

}  // namespace fusewright
