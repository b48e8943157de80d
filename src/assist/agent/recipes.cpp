#include "assist/agent/recipes.h"

#include <algorithm>

#include "base/embedded.h"
#include "base/error.h"
#include "base/text.h"
#include "support/encoding.h"
#include "support/settings.h"

namespace fusewright {

std::span<const EmbeddedFile> agent_files();

namespace {

constexpr size_t kMaxRecipeBytes = 256 << 10;

std::vector<std::string> listed_words(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string& part : split(text, ',')) {
    if (!trim(part).empty() && trim(part) != "none") words.emplace_back(trim(part));
  }
  return words;
}

void read_field(std::string_view line, const std::string& place, Recipe& recipe) {
  const size_t colon = std::min(line.find(':'), line.size());
  const std::string key = to_lower(trim(line.substr(0, colon)));
  const std::string_view value = trim(line.substr(std::min(colon + 1, line.size())));
  if (key == "description") {
    recipe.description = value;
  } else if (key == "arguments") {
    recipe.arguments = listed_words(value);
  } else if (key == "tools") {
    recipe.tools = listed_words(value);
  } else if (key == "search" && (value == "true" || value == "false")) {
    recipe.searches = value == "true";
  } else if (key != "version") {
    throw input_error(
        "{}: cannot read '{}'. The keys are description, arguments, tools, search (true or false) and "
        "version.",
        place, printable(shortened(line, 60)));
  } else if (value != "1") {
    throw input_error("{}: this Fusewright reads version 1, not '{}'", place,
                      printable(shortened(value, 20)));
  }
}

Recipe read_recipe(const Path& file) { return parse_recipe(file.stem(), read_file(file), file.string()); }

bool takes(const Recipe& recipe, const std::string& key) {
  return std::ranges::count(recipe.arguments, key) + std::ranges::count(recipe.arguments, key + "?") > 0;
}

}  // namespace

Recipe parse_recipe(const std::string& name, std::string_view text, const std::string& origin) {
  if (text.size() > kMaxRecipeBytes) throw input_error("{} is larger than 256 KiB", origin);
  std::string converted;
  const std::vector<std::string> lines =
      split(replace_all(replace_all(as_utf8(text, converted), "\r\n", "\n"), "\r", "\n"), '\n');
  Recipe recipe{.name = name};
  auto line = std::ranges::find_if(lines, [](const std::string& one) { return !trim(one).empty(); });
  if (line != lines.end() && trim(*line) == "---") {
    for (++line; line != lines.end() && trim(*line) != "---"; ++line) {
      if (!trim(*line).empty() && !trim(*line).starts_with('#'))
        read_field(*line, fmt::format("{}:{}", origin, line - lines.begin() + 1), recipe);
    }
    if (line == lines.end()) throw input_error("{}: the header needs a closing ---", origin);
    ++line;
  }
  recipe.body = trim(join(std::span(line, lines.end()), "\n"));
  if (recipe.body.empty()) throw input_error("{} holds no instructions", origin);
  return recipe;
}

std::vector<Recipe> recipes_of(const std::string& kind) {
  std::map<std::string, Recipe> by_name;
  for (const EmbeddedFile& file : agent_files()) {
    const Path path = file.name;
    if (path.parent_path() == kind) by_name[path.stem()] = parse_recipe(path.stem(), file.contents, path);
  }
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(config_folder() / kind, absent)) {
    const Path& path = entry.path();
    if (path.extension() == ".md" && !path.filename().string().starts_with('.'))
      by_name[path.stem()] = read_recipe(path);
  }
  std::vector<Recipe> recipes;
  for (auto& [name, recipe] : by_name) recipes.push_back(std::move(recipe));
  return recipes;
}

Recipe recipe_named(const std::string& kind, const std::string& name) {
  if (kind == "templates" && name.ends_with(".md")) return read_recipe(name);
  const std::vector<Recipe> recipes = recipes_of(kind);
  if (const auto found = std::ranges::find(recipes, name, &Recipe::name); found != recipes.end())
    return *found;
  throw input_error("'{}' is not among the {}: {}. Add your own to {}", name, kind,
                    join(recipes, ", ", [](const Recipe& one) { return one.name; }),
                    (config_folder() / kind).string());
}

std::map<std::string, std::string> template_values(const Recipe& recipe,
                                                   const std::vector<std::string>& pairs) {
  std::map<std::string, std::string> values;
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos) throw input_error("--args takes KEY=VALUE, not '{}'", pair);
    const std::string key = replace_all(pair.substr(0, equals), "_", "-");
    if (!takes(recipe, key) && !takes(recipe, pair.substr(0, equals))) {
      throw input_error("{} takes no '{}'; it takes {}", recipe.name, pair.substr(0, equals),
                        recipe.arguments.empty() ? "nothing" : join(recipe.arguments, ", "));
    }
    values[takes(recipe, key) ? key : pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  for (const std::string& key : recipe.arguments) {
    if (!key.ends_with('?') && !values.contains(key))
      throw input_error("{} needs --args {}=...", recipe.name, key);
  }
  return values;
}

std::string filled_template(const Recipe& recipe, std::map<std::string, std::string> values,
                            const std::string& prompt) {
  if (!prompt.empty()) values["prompt"] = prompt;
  const bool places_prompt = recipe.body.find("{{prompt}}") != std::string::npos;
  std::string text;
  for (const std::string& line : split(recipe.body + (places_prompt ? "" : "\n\n{{prompt}}"), '\n')) {
    std::string filled;
    bool is_whole = true;
    for (size_t at = 0; at < line.size();) {
      const size_t end = line.compare(at, 2, "{{") == 0 ? line.find("}}", at) : std::string::npos;
      const std::string key = end == std::string::npos ? "" : line.substr(at + 2, end - at - 2);
      if (key != "prompt" && !takes(recipe, key)) {
        filled += line[at++];
        continue;
      }
      is_whole &= values.contains(key);
      if (is_whole) filled += values[key];
      at = end + 2;
    }
    if (is_whole) text += filled + "\n";
  }
  return std::string(trim(text));
}

}  // namespace fusewright
