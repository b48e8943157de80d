#include "base/text.h"
#include "emit/kernel.h"

namespace fusewright {

EmittedKernel wrap_as_triton_kernel(const CodeWriter& body, const std::string& functions,
                                    const KernelContext& context) {
  EmittedKernel emitted{.kernel = {.name = context.name, .headers = {"triton/device/platform.py"}}};
  std::vector<std::string> parameters;
  for (const auto& [slot, pointer] : body.used_pointers()) {
    parameters.push_back(pointer);
    emitted.slots.push_back(slot);
  }
  std::vector<std::string> sizes;
  for (int symbol = 0; symbol < context.symbol_count; ++symbol)
    sizes.push_back("\"" + parameters.emplace_back(fmt::format("size{}", symbol)) + "\"");
  const auto calls = [&](std::string_view helper) { return body.text().find(helper) != std::string::npos; };
  if (calls("_div(") || calls("_rem(") || calls("_mod("))
    emitted.kernel.headers.emplace_back("triton/device/division.py");
  if (calls("or_nan(")) emitted.kernel.headers.emplace_back("triton/device/extremes.py");
  std::string comment;
  for (const std::string& line : split(context.comment, '\n'))
    comment += line.empty() ? "" : "#" + line.substr(2) + "\n";
  emitted.kernel.source =
      fmt::format("{}{}@triton.jit{}\ndef {}({}):\n{}\n", functions, comment,
                  sizes.empty() ? "" : fmt::format("(do_not_specialize=[{}])", join(sizes, ", ")),
                  context.name, join(parameters, ", "), body.text());
  return emitted;
}

}  // namespace fusewright
