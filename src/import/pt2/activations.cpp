#include "import/pt2/activations.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace fusewright::pt2 {

std::set<std::string> activated_tensors(const Program& program) {
  static constexpr std::string_view kActivations[] = {"relu", "leaky_relu", "elu",      "gelu", "sigmoid",
                                                      "tanh", "clamp",      "hardtanh", "mul"};
  static constexpr std::string_view kOnTheWay[] = {"view", "alias", "slice", "split_with_sizes", "_to_copy"};
  std::set<std::string> activated;
  const auto is_activated = [&](const Argument& result) { return activated.contains(result.text); };
  for (const Operation& operation : std::views::reverse(program.operations)) {
    const std::vector<std::string> words = split(operation.target, '.');
    if (words.size() != 3 || words[0] != "aten") continue;
    const bool leads_to_one =
        std::ranges::count(kOnTheWay, words[1]) > 0 && std::ranges::any_of(operation.results, is_activated);
    if (!leads_to_one && std::ranges::count(kActivations, words[1]) == 0) continue;
    for (const auto& [name, argument] : operation.arguments) {
      if (argument.kind == Argument::Kind::kTensor) activated.insert(argument.text);
    }
  }
  return activated;
}

}  // namespace fusewright::pt2
