#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json.h"
#include "support/progress.h"

namespace fusewright {

enum class OptionKind {
  kFlag,
  kText,
  kInteger,
  kNumber,
  kChoice,
  // Paths say which way they travel, so that a job can carry them to and from another machine.
  kInputPath,
  kOutputPath,
  kUpdatedPath,  // Read if it exists, then written.
};

struct Option {
  std::string name;  // "gpu-id", for --gpu-id and for the key in a config file or request.
  OptionKind kind = OptionKind::kText;
  std::string help;
  std::string value_name;  // "FILE" in the help; the kind's own if empty.
  char short_name = 0;
  bool positional = false;
  bool required = false;
  bool repeated = false;
  bool from_settings = false;  // Also read from FUSEWRIGHT_<NAME> and config.toml.
  std::string default_value;   // As a user would type it. A flag that defaults to "true" gains --no-<name>.
  std::vector<std::string> choices;
  std::optional<double> minimum;
};

// Options that have been checked against their command, with defaults filled in.
class Arguments {
 public:
  explicit Arguments(Json values) : values_(std::move(values)) {}

  bool has(const std::string& name) const { return values_.contains(name); }
  bool flag(const std::string& name) const;
  std::string text(const std::string& name) const;
  int64_t integer(const std::string& name) const;
  double number(const std::string& name) const;
  Path path(const std::string& name) const { return text(name); }
  std::optional<Path> optional_path(const std::string& name) const;
  std::vector<std::string> texts(const std::string& name) const;  // Of a repeated option; may be empty.

  const Json& json() const { return values_; }

 private:
  const Json& at(const std::string& name) const;

  Json values_;
};

struct Report {
  Json data;           // The whole report: an object that starts with "schema_version".
  std::string text;    // The short form, for people.
  bool passed = true;  // False when the verdict is no.
};

struct Command {
  std::string name;  // "generate", or words such as "jobs list".
  std::string summary;
  std::string example;
  std::vector<Option> options;
  bool needs_hardware = false;  // Runs where the GPU is.
  bool hidden = false;          // A child process of Fusewright's own, left out of the help and of every API.
  std::function<Report(const Arguments&, Progress&)> run;
};

// Checks an object of options, whose values may be typed or text. What it lacks comes from the file named
// by a "config" option, then from settings, then from defaults. Every face calls this before Command::run.
Arguments resolve_arguments(const Command& command, const Json& given);

}  // namespace fusewright
