#include "judge/kernel_template.h"

#include "base/embedded.h"
#include "base/error.h"

namespace fusewright {

std::span<const EmbeddedFile> kernel_template_files();

std::vector<Path> write_kernel_template(const Path& folder, const std::string& language, bool overwrite) {
  const auto contents = [](const std::string& name) {
    return std::string(embedded_contents(kernel_template_files(), name));
  };
  const std::vector<std::pair<Path, std::string>> files = {
      {folder / "kernel.py", contents(language + "_kernel.py.in") + "\n\n" + contents("benchmark.py.in")},
      {folder / "reference.py", contents("reference.py.in")},
      {folder / "test_cases.json", contents("test_cases.json")}};
  for (const auto& [path, text] : files) {
    if (!overwrite && std::filesystem::exists(std::filesystem::symlink_status(path))) {
      throw input_error("{} exists, so nothing was written. Use --force to overwrite it.", path.string());
    }
  }
  for (const auto& [path, text] : files) check_writable(path);
  std::vector<Path> written;
  for (const auto& [path, text] : files) {
    write_file(path, text);
    written.push_back(path);
  }
  return written;
}

}  // namespace fusewright
