#include "commands/operators.h"

#include "base/text.h"
#include "import/aten/aten_node.h"

namespace fusewright {
namespace {

constexpr size_t kLineWidth = 110;
constexpr const char* kIntroduction = R"(# Operators

This is what `fusewright operators` prints. PyTorch first rewrites a model in Core ATen, so losses, activations,
resizing, grid sampling and most other layers arrive as the operators below. Any other operator, a custom one
included, stays a PyTorch call between the generated kernels, and is an error with `--no-library`.

- Convolutions, most float32 matmuls, and 16-bit layers that feed an activation are generated in CUDA on Hopper.
  Elsewhere they are left to PyTorch, as are other large 16-bit matmuls, 16-bit `scaled_dot_product_attention`,
  `embedding_bag`, `sort` and `topk`. `--no-library` generates them all. Tied elements are then sorted stably.
- A convolution with over 1,024 taps along one dimension, or a transposed one with a stride over 16, is left to PyTorch
  on Hopper too, unless its groups have only one or two output channels.
- A recurrent layer is a matmul over all its steps, and one kernel that loops over them. It is left to PyTorch if its
  weights do not stay on chip or its batch is large. With `--no-library`, a projected LSTM is unrolled, as is any
  recurrent layer in Triton. Dropout between its layers keeps it a call.
- In CUDA kernels, dropout draws the numbers that PyTorch would from the same seed, and moves its generator on alike.
  Inside a captured CUDA graph it draws others. All other random numbers come from PyTorch.
- A scatter that multiplies stays a call. Of several writes to one element, the last wins. On a GPU a scatter that
  adds floats does so in no fixed order, as PyTorch's does.
- An operator whose result's shape depends on the data is refused.
)";

Report list_operators(const Arguments&, Progress&) {
  Report report{{{"schema_version", 1}, {"families", Json::object()}}, kIntroduction};
  for (const LoweringFamily& family : lowering_families()) {
    Lowerings table;
    family.add_to(table);
    std::vector<std::string> lines = {""};
    for (const auto& [name, lowering] : table) {
      report.data["families"][family.title].push_back(name);
      if (lines.back().size() + name.size() + 3 > kLineWidth) lines.emplace_back();
      lines.back() += fmt::format("{}`{}`", lines.back().empty() ? "" : " ", name);
    }
    report.text += fmt::format("\n## {}\n\n{}\n", family.title, join(lines, "\n"));
  }
  return report;
}

}  // namespace

Command operators_command() {
  return {.name = "operators",
          .summary = "List the PyTorch operators that kernels are generated for",
          .example = "fusewright operators",
          .run = list_operators};
}

}  // namespace fusewright
