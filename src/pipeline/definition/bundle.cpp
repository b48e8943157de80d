#include "pipeline/definition/bundle.h"

#include <algorithm>

#include "base/embedded.h"
#include "base/json.h"
#include "base/text.h"
#include "base/version.h"
#include "package/python_syntax.h"
#include "support/archive_writer.h"

namespace fusewright {

std::span<const EmbeddedFile> definition_template_files();

namespace {

// Fills each @NAME@ in one pass, so that a value's own text is never taken for another.
std::string filled(const std::string& file, const std::map<std::string, std::string>& values) {
  std::string text;
  std::string_view rest = embedded_contents(definition_template_files(), file + ".in");
  for (size_t open = rest.find('@'); open != std::string_view::npos; open = rest.find('@')) {
    const auto value = values.find(std::string(rest.substr(open + 1, rest.find('@', open + 1) - open - 1)));
    text.append(rest.substr(0, open)).append(value == values.end() ? "@" : value->second);
    rest.remove_prefix(open + (value == values.end() ? 1 : value->first.size() + 2));
  }
  return text.append(rest);
}

std::string shape_literal(const ScenarioInput& input) { return python::json_literal(input.shape); }

std::string docstring(const Definition& definition, std::string_view rest) {
  const std::string_view about = trim(definition.description);
  return python::block_literal(
      fmt::format("{}{}{}\n\n{}\n", definition.name, about.empty() ? "" : ": ", about, rest));
}

std::string model_source(const Definition& definition) {
  if (definition.form == ReferenceForm::kModel) return definition.reference;
  const bool is_function = definition.form == ReferenceForm::kFunction;
  std::string future,
      imports = "import math\n\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n", code;
  for (const std::string& line : split(definition.reference, '\n')) {
    if (line.starts_with("from __future__")) {
      future += line + "\n\n";
    } else if (code.empty() && (line.empty() || imports.find("\n" + line + "\n") != std::string::npos)) {
      continue;
    } else {
      code += line + "\n";
    }
  }
  const std::string names = join(definition.input_names, ", ");
  const std::string result = is_function ? fmt::format("{}({})", definition.function, names)
                             : definition.reference.find('\n') == std::string::npos
                                 ? definition.reference
                                 : fmt::format("(\n{}        )", indent(code, "            "));
  return fmt::format("{}\n\n{}{}\n\n{}class Model(nn.Module):\n    def forward(self, {}):\n        return {}",
                     docstring(definition, "The PyTorch reference, which the kernel must match."), future,
                     imports, is_function ? code + "\n\n" : "", names, result);
}

std::string scenario_entry(const Scenario& scenario) {
  std::vector<std::string> inputs;
  for (const ScenarioInput& input : scenario.inputs) {
    std::vector<std::string> parts = {shape_literal(input), python::dtype_literal(input.dtype)};
    if (input.range) parts.push_back(fmt::format("{}, {}", input.range->first, input.range->second));
    inputs.push_back(python::tuple_of(parts));
  }
  return "    " + python::bracketed(python::string_literal(scenario.name) + ": [", inputs, "],", 4);
}

std::string test_cases_text(const Definition& definition) {
  Json cases = Json::array();
  for (const Scenario& scenario : definition.scenarios) {
    Json inputs = Json::object();
    for (const ScenarioInput& input : scenario.inputs) {
      inputs[input.name] = {{"shape", input.shape}, {"dtype", name_of(input.dtype)}};
      if (input.range)
        inputs[input.name].update({{"low", input.range->first}, {"high", input.range->second}});
    }
    cases.push_back({{"name", scenario.name}, {"inputs", inputs}});
  }
  return dump_json({{"test_cases", cases}}, 2) + "\n";
}

// Follows Python's quoting through a line. `open` is the quote of the string that is open, or empty.
void follow_quotes(std::string_view line, std::string& open) {
  for (size_t at = 0; at < line.size(); ++at) {
    if (!open.empty()) {
      if (line[at] == '\\') {
        ++at;
      } else if (line.substr(at).starts_with(open)) {
        at += std::exchange(open, "").size() - 1;
      }
    } else if (line[at] == '#') {
      return;
    } else if (line[at] == '"' || line[at] == '\'') {
      open.assign(line.substr(at).starts_with(std::string(3, line[at])) ? 3 : 1, line[at]);
      at += open.size() - 1;
    }
  }
}

struct ModulePart {
  std::string heading;
  std::string code;  // Indented by one level, except inside strings.

  bool operator==(const ModulePart&) const = default;
};

// Cuts a module at its headings, and drops its docstring. Lines that must come first go to `future`.
std::vector<ModulePart> parts_of(const std::string& module, std::string& future) {
  std::vector<ModulePart> parts(1);
  std::string open;
  bool in_docstring = module.starts_with(R"(""")") || module.starts_with(R"(r""")");
  for (const std::string& line : split(module, '\n')) {
    const bool in_string = !open.empty();
    follow_quotes(line, open);
    if (in_docstring) {
      in_docstring = !open.empty();
    } else if (!in_string && line.starts_with("# ---- ")) {
      parts.push_back({line + "\n\n"});
    } else if (!in_string && line.starts_with("from __future__")) {
      if (future.find(line) == std::string::npos) future += line + "\n\n";
    } else if (!line.empty() || !parts.back().code.empty()) {
      parts.back().code += (in_string || line.empty() ? "" : "    ") + line + "\n";
    }
  }
  return parts;
}

// Each part stands once, under the scenarios that have it. Every scenario keeps its own order.
std::string guarded_parts(const Definition& definition, const std::vector<std::vector<ModulePart>>& modules) {
  std::string text;
  const size_t longest = std::ranges::max(modules, {}, &std::vector<ModulePart>::size).size();
  for (size_t place = 0; place < longest; ++place) {
    std::string heading;
    std::vector<bool> written(modules.size());
    for (size_t first = 0; first < modules.size(); ++first) {
      if (written[first] || place >= modules[first].size() || modules[first][place].code.empty()) continue;
      const ModulePart& part = modules[first][place];
      std::vector<std::string> sharing;
      for (size_t each = first; each < modules.size(); ++each) {
        if (place >= modules[each].size() || modules[each][place] != part) continue;
        written[each] = true;
        sharing.push_back(python::string_literal(definition.scenarios[each].name));
      }
      const std::string condition = sharing.size() == modules.size() ? "if SCENARIO is not None:"
                                    : sharing.size() == 1
                                        ? "if SCENARIO == " + sharing[0] + ":"
                                        : python::bracketed("if SCENARIO in (", sharing, "):", 0);
      if (std::exchange(heading, part.heading) != part.heading) text += heading;
      text +=
          fmt::format("{}\n{}\n\n\n", condition, part.code.substr(0, part.code.find_last_not_of('\n') + 1));
    }
  }
  return text;
}

}  // namespace

std::string reference_source(const Definition& definition, size_t scenario) {
  if (definition.makes_own_inputs()) return definition.reference + "\n";
  return filled("reference.py",
                {{"MODEL", model_source(definition)},
                 {"IMPORT", definition.form == ReferenceForm::kModel ? "import torch\n\n" : ""},
                 {"SCENARIOS", join(definition.scenarios, "\n", scenario_entry)},
                 {"EXAMPLE", python::string_literal(definition.scenarios[scenario].name)}});
}

std::map<std::string, std::string> companion_files(const Definition& definition) {
  std::string setup = filled("setup.py", {{"BACKEND", python::string_literal(definition.backend)}});
  std::map<std::string, std::string> files = {{"reference.py", reference_source(definition)}};
  for (const char* file : {"test_kernel.py", "benchmark.py"}) files[file] = filled(file, {{"SETUP", setup}});
  if (!definition.makes_own_inputs()) files["test_cases.json"] = test_cases_text(definition);
  return files;
}

std::string kernel_file(const Definition& definition, const std::vector<std::string>& modules) {
  if (definition.makes_own_inputs()) return modules[0];
  std::string future;
  std::vector<std::vector<ModulePart>> parts;
  for (const std::string& module : modules) parts.push_back(parts_of(module, future));
  const std::string names = join(definition.input_names, ", ");
  const bool is_model = definition.form == ReferenceForm::kModel;
  const std::string usage =
      is_model ? "Construct ModelNew, and load weights into it, as you would the model."
               : fmt::format("    from kernel import {0}\n    result = {0}({1})", definition.name, names);
  const auto signature = [](const Scenario& scenario) {
    return fmt::format(
        "        {}: {},", python::tuple_of([&] {
          std::vector<std::string> inputs;
          for (const ScenarioInput& input : scenario.inputs)
            inputs.push_back(python::tuple_of({shape_literal(input), python::dtype_literal(input.dtype)}));
          return inputs;
        }()),
        python::string_literal(scenario.name));
  };
  return filled(
      "kernel.py",
      {{"DOCSTRING",
        docstring(
            definition,
            fmt::format("{}\n\nGenerated by Fusewright {}, which it does not need. It has no backward pass.",
                        usage, version()))},
       {"FUTURE", future},
       {"PARTS", guarded_parts(definition, parts)},
       {"SIGNATURES", join(definition.scenarios, "\n", signature)},
       {"NAMES", names},
       {"FUNCTION", is_model ? "" : fmt::format("\n    {} = ModelNew().eval()\n", definition.name)}});
}

std::string bundle_zip(const Definition& definition, const Json& document, const std::string& kernel) {
  std::map<std::string, std::string> files = companion_files(definition);
  files["kernel.py"] = kernel;
  files["definition.json"] = dump_json(document, 2) + "\n";
  ArchiveWriter zip(ArchiveWriter::Format::kZip);
  for (const auto& [name, text] : files) zip.add(definition.name + "/" + name, text);
  return zip.finish();
}

}  // namespace fusewright
