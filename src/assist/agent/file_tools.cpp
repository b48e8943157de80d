#include "assist/agent/file_tools.h"

#include <algorithm>
#include <set>

#include "assist/tools/command_tools.h"
#include "base/error.h"
#include "base/text.h"

namespace fusewright {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestFile = 16 << 20;
constexpr size_t kPageBytes = 24 << 10;
constexpr size_t kMostListed = 500;

void check_readable_text(const Path& path) {
  if (!fs::is_regular_file(path))
    throw input_error("{} {}", path.string(), fs::exists(path) ? "is not a plain file" : "does not exist");
  if (fs::file_size(path) > kLargestFile) throw input_error("{} is larger than 16 MiB", path.string());
}

Report list_files(const Arguments& arguments, Progress& /*progress*/) {
  const Path folder = arguments.path("path");
  if (!fs::is_directory(folder)) throw input_error("{} is not a folder", folder.string());
  std::set<std::string> names;
  std::error_code broken;
  for (const auto& entry : fs::directory_iterator(folder)) {
    names.insert(entry.path().filename().string() + (entry.is_directory(broken) ? "/" : ""));
    if (names.size() > kMostListed) names.erase(std::prev(names.end()));
  }
  return {.text = names.empty()
                      ? "The folder is empty."
                      : join(names, "\n") + (names.size() == kMostListed ? "\n[There may be more.]" : "")};
}

Report read_page(const Arguments& arguments, Progress& /*progress*/) {
  const Path path = arguments.path("path");
  check_readable_text(path);
  const std::string text = read_text(path);
  if (text.find('\0') != std::string::npos) throw input_error("{} is not text", path.string());
  const std::vector<std::string> lines = split(replace_all(text, "\r\n", "\n"), '\n');
  size_t next = arguments.integer("line") - 1;
  if (text.empty()) return {.text = "The file is empty."};
  if (next >= lines.size()) throw input_error("{} has only {} lines", path.string(), lines.size());
  std::string page = lines[next++];
  while (next < lines.size() && page.size() + lines[next].size() < kPageBytes) page += "\n" + lines[next++];
  if (next < lines.size()) page += fmt::format("\n[It goes on at line {} of {}.]", next + 1, lines.size());
  return {.text = page};
}

Report write_whole(const Arguments& arguments, Progress& /*progress*/) {
  write_file(arguments.path("path"), arguments.text("contents"));
  return {.text = fmt::format("Wrote {}.", arguments.text("path"))};
}

Report edit_once(const Arguments& arguments, Progress& /*progress*/) {
  const Path path = arguments.path("path");
  check_readable_text(path);
  std::string text = read_file(path);
  if (text.find('\0') != std::string::npos) throw input_error("{} is not UTF-8 text", path.string());
  const auto with_its_line_ends = [&](const std::string& name) {
    const std::string plain = replace_all(arguments.text(name), "\r\n", "\n");
    return text.find("\r\n") == std::string::npos ? plain : replace_all(plain, "\n", "\r\n");
  };
  const std::string before = with_its_line_ends("old");
  const size_t at = text.find(before);
  if (before.empty() || at == std::string::npos)
    throw input_error("{} does not hold that text", path.string());
  if (text.find(before, at + 1) != std::string::npos)
    throw input_error("{} holds that text more than once; give more of it", path.string());
  write_file(path, text.replace(at, before.size(), with_its_line_ends("new")));
  return {.text = fmt::format("Edited {}.", path.string())};
}

}  // namespace

std::vector<Command> file_tools() {
  using enum OptionKind;
  const auto path = [](OptionKind kind) {
    return Option{.name = "path", .kind = kind, .help = "The file", .required = true};
  };
  return {
      {.name = "list_files",
       .summary = "List a folder within the working folder",
       .options = {{.name = "path", .kind = kInputPath, .help = "The folder", .default_value = "."}},
       .run = list_files},
      {.name = "read_file",
       .summary = "Read a page of a text file in the working folder",
       .options =
           {path(kInputPath),
            {.name = "line", .kind = kInteger, .help = "Where to start", .default_value = "1", .minimum = 1}},
       .run = read_page},
      {.name = "write_file",
       .summary = "Create or replace a file in the working folder",
       .options = {path(kOutputPath), {.name = "contents", .help = "All of its text", .required = true}},
       .run = write_whole},
      {.name = "edit_file",
       .summary = "Replace one piece of a file in the working folder",
       .options = {path(kUpdatedPath),
                   {.name = "old", .help = "Text that occurs exactly once", .required = true},
                   {.name = "new", .help = "What replaces it", .required = true}},
       .run = edit_once}};
}

bool is_file_tool(const Command& tool) {
  static const std::vector<Command> tools = file_tools();
  return std::ranges::count(tools, tool.name, &Command::name) > 0;
}

}  // namespace fusewright
