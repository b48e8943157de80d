#include "judge/read/task_file.h"

#include <yaml.h>

#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace fusewright {
namespace {

class YamlReader {
 public:
  YamlReader(std::string text, std::string origin) : text_(std::move(text)), origin_(std::move(origin)) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text_.data()),
                                 text_.size());
  }
  ~YamlReader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }
  YamlReader(const YamlReader&) = delete;
  YamlReader& operator=(const YamlReader&) = delete;

  Json document() {
    next();
    if (next() != YAML_DOCUMENT_START_EVENT) return {};
    next();
    return value(0);
  }

 private:
  Error fault(const yaml_mark_t& mark, std::string_view cause) const {
    return input_error("{}:{}:{}: {}", origin_, mark.line + 1, mark.column + 1, cause);
  }

  yaml_event_type_t next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) == 0) {
      throw fault(parser_.problem_mark, fmt::format("not valid YAML: {}", parser_.problem));
    }
    return event_.type;
  }

  // Numbers stay text here: a case's reader takes them out of their quotes.
  Json scalar() const {
    std::string text(reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length);
    if (event_.data.scalar.style != YAML_PLAIN_SCALAR_STYLE) return text;
    const std::string word = to_lower(text);
    if (word == "true" || word == "false") return word == "true";
    return word == "null" || word == "~" || word.empty() ? Json() : Json(text);
  }

  Json value(int depth) {
    if (depth > kMaxJsonDepth) throw fault(event_.start_mark, "nested too deeply");
    if (event_.type == YAML_SCALAR_EVENT) return scalar();
    if (event_.type == YAML_ALIAS_EVENT)
      throw fault(event_.start_mark, "aliases are not read; write the value out");
    const bool is_list = event_.type == YAML_SEQUENCE_START_EVENT;
    Json items = is_list ? Json::array() : Json::object();
    while (next() != (is_list ? YAML_SEQUENCE_END_EVENT : YAML_MAPPING_END_EVENT)) {
      const Json item = value(depth + 1);
      if (is_list) {
        items.push_back(item);
        continue;
      }
      next();
      items[item.is_string() ? item.get<std::string>() : dump_json(item)] = value(depth + 1);
    }
    return items;
  }

  std::string text_;
  std::string origin_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
};

}  // namespace

TaskFile read_task_file(const Path& path) {
  const Json document = YamlReader(read_small_text(path), path.string()).document();
  if (!document.is_object()) throw input_error("{} must list files, tests and benchmarks", path.string());
  TaskFile task;
  for (const Json& file : document.value("files", Json::array())) {
    if (!file.is_object() || !file.value("name", Json()).is_string() ||
        !file.value("source", Json()).is_string()) {
      throw input_error("{}: each of `files` needs a name and a source, but one is {}", path.string(),
                        dump_json(file));
    }
    const Path name = file["name"].get<std::string>(), source = file["source"].get<std::string>();
    if (source == "@SUBMISSION@" || name.extension() != ".py" || name == "eval.py") continue;
    const Path found =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path).parent_path() / source);
    if (!std::filesystem::is_regular_file(found)) {
      throw input_error("{} lists {}, but {} does not exist. Check out the whole competition's folder.",
                        path.string(), source.string(), found.string());
    }
    task.modules[name.stem()] = found;
  }
  const auto cases_under = [&](const char* key) {
    const Json list = document.value(key, Json());
    return list.empty() ? std::vector<TestCase>() : test_cases_from(list, path.string() + ", " + key);
  };
  task.tests = cases_under("tests");
  task.benchmarks = cases_under("benchmarks");
  return task;
}

}  // namespace fusewright
