#pragma once

#include <optional>
#include <string>
#include <vector>

#include "registry/command.h"
#include "support/settings.h"

namespace fusewright {

inline Option target_option() {
  return {.name = "target",
          .help = "A target's name or URL, in place of the default",
          .value_name = "NAME",
          .short_name = 't'};
}

inline Option tag_option(std::string help) {
  return {.name = "tag", .help = std::move(help), .value_name = "KEY=VALUE", .repeated = true};
}

inline Option required_word(std::string name, std::string value_name, std::string help) {
  return {.name = std::move(name),
          .help = std::move(help),
          .value_name = std::move(value_name),
          .positional = true,
          .required = true};
}

inline Option authorities_option() {
  return {.name = "ca-file",
          .kind = OptionKind::kInputPath,
          .help = "The router's certificate or its authority's, in PEM"};
}

inline Option sandbox_option() {
  return {.name = "sandbox",
          .kind = OptionKind::kFlag,
          .help = "Run jobs under bubblewrap where it works",
          .default_value = "true"};
}

inline Option database_option() {
  return {.name = "database",
          .help = "A postgresql:// URL, in place of SQLite",
          .value_name = "URL",
          .from_settings = true};
}

inline Option router_folder_option() {
  return {.name = "data-dir",
          .kind = OptionKind::kOutputPath,
          .help = "The router's folder",
          .value_name = "DIR",
          .from_settings = true};
}

inline Path router_folder(const Arguments& arguments) {
  return std::filesystem::absolute(arguments.has("data-dir") ? arguments.path("data-dir")
                                                             : data_folder() / "router");
}

inline std::optional<std::string> optional_text(const Arguments& arguments, const std::string& name) {
  return arguments.has(name) ? std::optional(arguments.text(name)) : std::nullopt;
}

}  // namespace fusewright
