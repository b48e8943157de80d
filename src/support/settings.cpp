#include "support/settings.h"

#include <toml++/toml.h>
#include <unistd.h>

#include <cctype>
#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace fusewright {
namespace {

Path xdg_folder(const std::string& variable, std::string_view under_home) {
  const Path base = environment_variable(variable).value_or("");
  if (base.is_absolute()) return base / "fusewright";
  if (const auto home = environment_variable("HOME")) return Path(*home) / under_home / "fusewright";
  throw environment_error("neither HOME nor {} is set; set one of them", variable);
}

const Json& user_config() {
  static const Json config = [] {
    const Path file = config_folder() / "config.toml";
    std::error_code ignored;
    return std::filesystem::exists(file, ignored) ? read_toml(file) : Json::object();
  }();
  return config;
}

}  // namespace

std::optional<std::string> environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

Path config_folder() { return xdg_folder("XDG_CONFIG_HOME", ".config"); }
Path cache_folder() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }
Path data_folder() { return xdg_folder("XDG_DATA_HOME", ".local/share"); }

std::optional<std::string> setting(std::string_view name) {
  const std::string snake_case = replace_all(name, "-", "_");
  std::string variable = "FUSEWRIGHT_" + snake_case;
  for (char& c : variable) c = static_cast<char>(std::toupper(c));
  if (auto value = environment_variable(variable)) return value;
  for (const std::string& key : {std::string(name), snake_case}) {
    if (const auto found = user_config().find(key); found != user_config().end()) {
      return found->is_string() ? found->get<std::string>() : dump_json(*found);
    }
  }
  return std::nullopt;
}

Json read_toml(const Path& path) {
  const std::string text = read_file(path);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw input_error("{} is saved as UTF-16; save it as UTF-8", path.string());
  }
  try {
    std::ostringstream json;
    json << toml::json_formatter(toml::parse(text));
    return parse_json(json.str(), path.string());
  } catch (const toml::parse_error& error) {
    throw input_error("{}:{}:{}: not valid TOML: {}", path.string(), error.source().begin.line,
                      error.source().begin.column, error.description());
  }
}

Path own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::optional<Path> find_program(const std::string& name) {
  const auto runnable = [](const Path& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) {
    return runnable(name) ? std::optional(std::filesystem::absolute(name)) : std::nullopt;
  }
  for (const std::string& folder : split(environment_variable("PATH").value_or("/usr/bin:/bin"), ':')) {
    if (!folder.empty() && runnable(Path(folder) / name))
      return std::filesystem::absolute(Path(folder) / name);
  }
  return std::nullopt;
}

}  // namespace fusewright
