#include "commands/definitions.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "commands/common_options.h"
#include "judge/read/test_cases.h"
#include "pipeline/definition/bundle.h"
#include "pipeline/definition/generate_scenarios.h"

namespace fusewright {
namespace {

void check_definition_options(const Arguments& arguments) {
  for (const char* option : {"dynamic", "mode", "dump-ir"}) {
    if (arguments.has(option)) throw input_error("--{} is for model files, not for a definition", option);
  }
  std::set<Path> taken = {std::filesystem::weakly_canonical(arguments.path("model"))};
  for (const char* option : {"output", "report", "bundle", "tuning"}) {
    if (!arguments.has(option)) continue;
    check_writable(arguments.path(option));
    if (!taken.insert(std::filesystem::weakly_canonical(arguments.path(option))).second)
      throw input_error("--{} would overwrite {}. Give each file its own name.", option,
                        arguments.text(option));
  }
}

JudgingOptions judging_for(const Definition& definition, const Arguments& arguments) {
  const auto gpu = arguments.has("gpu-id") ? std::optional(arguments.integer("gpu-id")) : std::nullopt;
  return {.device = definition.backend == "cpu" ? LocalDevice{.name = cpu_facts().name} : local_device(gpu),
          .mode = "eval",
          .seed = secret_seed(),
          .limits = {.memory_bytes = usable_memory_bytes() / 2}};
}

Report run_definition(const Command& generate, const Arguments& arguments, Progress& progress) {
  const Path file = arguments.path("model");
  const Json document = with_backend(read_handwritten_json(file), arguments.text("backend"));
  const Definition definition = definition_from(document, file.string());
  check_definition_options(arguments);

  // The judge times the joined file, so its parts need not be.
  Json options = arguments.json();
  options.update({{"backend", definition.backend}, {"benchmark", false}});
  for (const char* option : {"report", "bundle", "include"}) options.erase(option);
  const auto generate_one = [&](const Path& model, const Path& module) {
    options.update({{"model", model}, {"output", module}});
    return generate.run(resolve_arguments(generate, options), progress).data;
  };
  std::string kernel;
  Json report = generate_scenarios(
      {definition, file.string(), judging_for(definition, arguments), arguments.flag("benchmark")},
      generate_one, kernel, progress);
  const bool passed = report["passed"];
  report["module"] = passed ? Json(arguments.text("output")) : Json();
  if (passed) write_file(arguments.path("output"), kernel);
  if (passed && arguments.has("bundle"))
    write_file(arguments.path("bundle"), bundle_zip(definition, document, kernel));
  if (arguments.has("report")) write_file(arguments.path("report"), dump_json(report, 2) + "\n");
  const std::string ending = passed ? fmt::format("Wrote {} in {:.0f} s.\n", arguments.text("output"),
                                                  report["seconds"].get<double>())
                                    : "The kernel is wrong, so it was not written. Please report this.\n";
  return {report, scenarios_summary(report) + ending, passed};
}

Report run_evaluate_definition(const Arguments& arguments, Progress& progress) {
  const std::string file = arguments.text("definition");
  const Definition definition = definition_from(read_handwritten_json(file), file);
  read_file(arguments.path("impl"));
  const Json report =
      judge_scenarios({definition, file, judging_for(definition, arguments), arguments.flag("benchmark")},
                      arguments.path("impl"), progress);
  return {report, scenarios_summary(report), report["passed"]};
}

}  // namespace

bool is_definition_file(const Path& path) { return to_lower(path.extension().string()) == ".json"; }

Json with_backend(Json document, const std::string& backend) {
  if (backend != "auto" && document.is_object()) document["backend"] = backend;
  return document;
}

ChallengeSubject definition_subject(const Definition& definition, const Path& scratch, Challenge& challenge) {
  const Path folder = scratch / "definition";
  for (const auto& [name, text] : companion_files(definition)) write_file(folder / name, text);
  challenge.passages.insert(challenge.passages.end(), definition.examples.begin(), definition.examples.end());
  challenge.goal = fmt::format("One ModelNew must serve every scenario of the reference. {}", challenge.goal);
  return model_subject(folder / "reference.py", "eval", 0, scratch, challenge);
}

Command accepting_definitions(Command generate) {
  Command command = generate;
  std::ranges::find(command.options, "model", &Option::name)->help +=
      ", or a .json definition of an operator";
  command.options.insert(
      std::ranges::find(command.options, "backend", &Option::name),
      {.name = "bundle",
       .kind = OptionKind::kOutputPath,
       .help = "With a definition, also write a zip with the kernel, reference, tests and benchmark",
       .value_name = "FILE.zip"});
  command.run = [generate = std::move(generate)](const Arguments& arguments, Progress& progress) {
    if (is_definition_file(arguments.path("model"))) return run_definition(generate, arguments, progress);
    if (arguments.has("bundle")) throw input_error("--bundle needs a definition, which is a .json file");
    return generate.run(arguments, progress);
  };
  return command;
}

Command evaluate_definition_command() {
  return {.name = "evaluate definition",
          .summary = "Judge a kernel on every scenario of a definition",
          .example = "fusewright evaluate definition rms_norm.json --impl kernel.py --benchmark",
          .options = {{.name = "definition",
                       .kind = OptionKind::kInputPath,
                       .help = "The operator's definition",
                       .value_name = "DEFINITION.json",
                       .positional = true,
                       .required = true},
                      {.name = "impl",
                       .kind = OptionKind::kInputPath,
                       .help = "The kernel: a Python file with ModelNew",
                       .value_name = "FILE",
                       .short_name = 'i',
                       .required = true},
                      {.name = "benchmark",
                       .kind = OptionKind::kFlag,
                       .help = "Time it beside eager and torch.compile"},
                      gpu_id_option()},
          .needs_hardware = true,
          .run = run_evaluate_definition};
}

}  // namespace fusewright
