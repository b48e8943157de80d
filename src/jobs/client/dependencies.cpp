#include "jobs/client/dependencies.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace fusewright {
namespace {

bool is_existing_file(const Path& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent);
}

bool is_source_file(const Path& path) {
  static const std::set<std::string> suffixes = {".py", ".cu", ".cuh", ".h",   ".hpp",
                                                 ".c",  ".cc", ".cpp", ".inl", ".ptx"};
  return suffixes.contains(path.extension());
}

bool is_module_character(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c == '.' || c >= 0x80;
}

// Where the Python string that opens at `start` ends.
size_t end_of_string(std::string_view source, size_t start) {
  const std::string triple(3, source[start]);
  const std::string quote = source.substr(start).starts_with(triple) ? triple : triple.substr(2);
  for (size_t i = start + quote.size(); i < source.size(); ++i) {
    if (source[i] == '\\') {
      ++i;
    } else if (source.substr(i).starts_with(quote) || (quote.size() == 1 && source[i] == '\n')) {
      return i + quote.size();
    }
  }
  return source.size();
}

// The dotted names of each statement, with strings and comments left out.
std::vector<std::vector<std::string>> python_statements(std::string_view source) {
  std::vector<std::vector<std::string>> statements(1);
  int depth = 0;
  for (size_t i = 0; i < source.size();) {
    const char c = source[i];
    if (c == '#') {
      i = std::min(source.find('\n', i), source.size());
    } else if (c == '"' || c == '\'') {
      i = end_of_string(source, i);
    } else if (is_module_character(c)) {
      const size_t end =
          std::find_if_not(source.begin() + i, source.end(), is_module_character) - source.begin();
      statements.back().emplace_back(source.substr(i, end - i));
      i = end;
    } else {
      depth += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
      if (depth <= 0 && (c == '\n' || c == ';' || c == ':')) statements.emplace_back();
      i += c == '\\' ? 2 : 1;
    }
  }
  return statements;
}

// Each module on the way to `name` runs too, and a package's __init__.py with it.
void add_module_files(Path folder, std::string_view name, std::vector<Path>& found) {
  for (const std::string& part : split(name, '.')) {
    if (!part.empty()) folder /= part;
    if (is_existing_file(folder / "__init__.py")) found.push_back(folder / "__init__.py");
    if (!part.empty() && is_existing_file(folder.string() + ".py"))
      found.emplace_back(folder.string() + ".py");
  }
}

void add_named_sources(std::string_view text, const char* delimiters, const std::vector<Path>& folders,
                       std::vector<Path>& found) {
  for (size_t open = text.find_first_of(delimiters); open != std::string_view::npos;) {
    const size_t close = text.find_first_of(delimiters, open + 1);
    const Path name = text.substr(open + 1, std::min<size_t>(close - open - 1, 300));
    open = close;
    if (name.is_absolute() || !is_source_file(name)) continue;
    for (const Path& folder : folders) {
      if (is_existing_file(folder / name)) found.push_back((folder / name).lexically_normal());
    }
  }
}

enum class OnnxMessage { kModel, kFunction, kGraph, kNode, kAttribute, kSparseTensor, kTensor, kEntry };

// The length-delimited fields of a protobuf message, by number. It stops at damage, which the importer
// reports.
std::multimap<uint64_t, std::string_view> protobuf_fields(std::string_view bytes) {
  const auto varint = [&] {
    uint64_t value = 0;
    for (int shift = 0; !bytes.empty() && shift < 64; shift += 7) {
      const unsigned char byte = bytes.front();
      bytes.remove_prefix(1);
      value |= uint64_t{byte & 0x7Fu} << shift;
      if (byte < 0x80) break;
    }
    return value;
  };
  std::multimap<uint64_t, std::string_view> fields;
  while (!bytes.empty()) {
    const uint64_t key = varint(), type = key & 7;
    if (type == 0) varint();
    const uint64_t size = type == 2 ? varint() : type == 1 ? 8 : type == 5 ? 4 : 0;
    if (size > bytes.size()) break;
    if (type == 2) fields.emplace(key >> 3, bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return fields;
}

void add_onnx_locations(std::string_view bytes, OnnxMessage kind, int depth,
                        std::set<std::string>& locations) {
  using enum OnnxMessage;
  // The field numbers of onnx.proto that lead to a tensor's external_data.
  static const std::map<std::pair<OnnxMessage, uint64_t>, OnnxMessage> nested = {
      {{kModel, 7}, kGraph},         {{kModel, 25}, kFunction},
      {{kFunction, 7}, kNode},       {{kGraph, 1}, kNode},
      {{kGraph, 5}, kTensor},        {{kGraph, 15}, kSparseTensor},
      {{kNode, 5}, kAttribute},      {{kAttribute, 5}, kTensor},
      {{kAttribute, 6}, kGraph},     {{kAttribute, 10}, kTensor},
      {{kAttribute, 11}, kGraph},    {{kAttribute, 22}, kSparseTensor},
      {{kSparseTensor, 1}, kTensor}, {{kAttribute, 23}, kSparseTensor},
      {{kSparseTensor, 2}, kTensor}, {{kTensor, 13}, kEntry}};
  if (depth > 200) return;
  const auto fields = protobuf_fields(bytes);
  if (kind == kEntry && fields.contains(1) && fields.contains(2) && fields.find(1)->second == "location") {
    locations.emplace(fields.find(2)->second);
  }
  for (const auto& [number, value] : fields) {
    if (const auto inner = nested.find({kind, number}); inner != nested.end())
      add_onnx_locations(value, inner->second, depth + 1, locations);
  }
}

}  // namespace

std::vector<std::string> python_imports(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  const std::string text = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  std::vector<std::string> modules;
  for (const std::vector<std::string>& words : python_statements(text)) {
    const bool is_from = words.size() >= 3 && words[0] == "from" && words[2] == "import";
    if (!is_from && (words.empty() || words[0] != "import")) continue;
    if (is_from) modules.push_back(words[1]);
    const std::string package = !is_from ? "" : words[1].ends_with('.') ? words[1] : words[1] + ".";
    for (size_t i = is_from ? 3 : 1; i < words.size(); ++i) {
      if (words[i] != "as" && words[i - 1] != "as") modules.push_back(package + words[i]);
    }
  }
  return modules;
}

std::vector<std::string> onnx_external_files(std::string_view model) {
  std::set<std::string> locations;
  add_onnx_locations(model, OnnxMessage::kModel, 0, locations);
  return {locations.begin(), locations.end()};
}

std::vector<Path> direct_dependencies(const Path& file, const std::vector<Path>& roots) {
  std::vector<Path> found;
  if (file.extension() == ".onnx") {
    for (const std::string& location : onnx_external_files(MappedFile(file).bytes())) {
      // ONNX forbids these, and a downloaded model must not make us send any file it likes.
      const Path name = Path(location).lexically_normal();
      if (name.empty() || name.is_absolute() || *name.begin() == "..") {
        throw input_error("{}: its external data '{}' lies outside the model's folder", file.string(),
                          location);
      }
      found.push_back(file.parent_path() / name);
    }
  }
  if (file.extension() == ".yml")
    add_named_sources(read_file(file), "\"' ,{}[]\r\n", {file.parent_path()}, found);
  if (!is_source_file(file)) return found;

  const std::string text = read_file(file);
  std::vector<Path> folders = roots;
  folders.push_back(file.parent_path());
  add_named_sources(text, "\"'", folders, found);
  if (file.extension() != ".py") return found;
  for (const std::string& module : python_imports(text)) {
    const size_t dots = std::min(module.find_first_not_of('.'), module.size());
    Path package = file;
    for (size_t i = 0; i < dots; ++i) package = package.parent_path();
    if (dots > 0) add_module_files(package, std::string_view(module).substr(dots - 1), found);
    for (const Path& folder : dots == 0 ? folders : std::vector<Path>())
      add_module_files(folder, module, found);
  }
  return found;
}

}  // namespace fusewright
