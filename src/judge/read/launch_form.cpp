#include "judge/read/launch_form.h"

#include "base/error.h"
#include "base/text.h"

namespace fusewright {

LaunchForm read_launch_form(std::string_view source, const std::string& origin) {
  constexpr std::string_view kMark = "fusewright ";
  LaunchForm form = {{"entry", ""}, {"arguments", ""}, {"grid", ""}, {"block", ""}, {"shared", "0"}};
  int number = 0;
  for (const std::string& line : split(source, '\n')) {
    ++number;
    if (!trim(line).starts_with("//")) continue;
    const std::string_view comment = trim(trim(line).substr(2));
    const size_t colon = comment.find(':');
    if (!comment.starts_with(kMark) || colon == std::string_view::npos) continue;
    const std::string key(trim(comment.substr(kMark.size(), colon - kMark.size())));
    if (key.find(' ') != std::string::npos) continue;  // Prose, or a command line.
    if (!form.contains(key)) {
      throw input_error("{}:{}: unknown key '{}'. The keys are entry, arguments, grid, block and shared.",
                        origin, number, key);
    }
    form[key] = trim(comment.substr(colon + 1));
  }
  for (const char* key : {"entry", "arguments", "grid", "block"}) {
    if (!form[key].empty()) continue;
    throw input_error(
        "{} does not declare its '{}'. A .cu file says how to launch it in comments such as:\n"
        "  // fusewright entry: scale\n"
        "  // fusewright arguments: inputs[0], outputs[0], outputs[0].numel()\n"
        "  // fusewright grid: cdiv(outputs[0].numel(), 256)\n"
        "  // fusewright block: 256",
        origin, key);
  }
  return form;
}

}  // namespace fusewright
