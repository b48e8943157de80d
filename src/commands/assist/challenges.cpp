#include <algorithm>

#include "assist/challenge/challenge.h"
#include "assist/challenge/subjects.h"
#include "assist/tools/command_tools.h"
#include "base/error.h"
#include "base/text.h"
#include "commands/assist/assist.h"
#include "commands/assist/parts.h"
#include "commands/definitions.h"
#include "jobs/job.h"
#include "judge/evaluation.h"
#include "judge/read/test_cases.h"
#include "support/scratch.h"

namespace fusewright {
namespace {

constexpr int64_t kUsualRounds = 5;
constexpr std::array kJudgeOptions = {"test-cases", "mode",      "timeout", "memory-limit",
                                      "bubblewrap", "include",   "target",  "gpu-name",
                                      "gpu-id",     "arch-spec", "tag"};

std::vector<Option> challenge_options() {
  return {{.name = "max-iterations",
           .kind = OptionKind::kInteger,
           .help = fmt::format("How many proposals the model may make (default: {})", kUsualRounds),
           .minimum = 1},
          {.name = "goal", .help = "What the model should aim for or try"},
          {.name = "notes",
           .kind = OptionKind::kInputPath,
           .help = "Show the model this file, in place of what a search of the corpus finds",
           .value_name = "FILE",
           .repeated = true}};
}

Challenge challenge_from(const Arguments& arguments) {
  Challenge challenge{
      .rounds = arguments.has("max-iterations") ? arguments.integer("max-iterations") : kUsualRounds,
      .goal = arguments.has("goal") ? arguments.text("goal") : ""};
  for (const std::string& file : arguments.texts("notes")) challenge.passages.push_back(read_text(file));
  return challenge;
}

// Each kernel is judged on inputs of a new secret seed, and the model's usual weights.
std::function<Report(const Path&)> judge_for(const std::vector<Command>& table,
                                             const ChallengeSubject& subject, const Arguments& arguments,
                                             Progress& progress) {
  Json options = {
      {"reference", subject.reference}, {"benchmark", true}, {"torch-compile", false}, {"profile", true}};
  for (const char* name : kJudgeOptions) {
    if (arguments.has(name)) options[name] = arguments.json()[name];
  }
  if (subject.mode) options["mode"] = *subject.mode;
  const Command& evaluate =
      command_named(table, subject.is_kernelbench ? "evaluate kernelbench" : "evaluate gpumode");
  return [&evaluate, &progress, options, seed = model_seed(subject.seed)](const Path& kernel) mutable {
    options["impl"] = kernel;
    options["seed"] = secret_seed() + seed;
    return evaluate.run(resolve_arguments(evaluate, options), progress);
  };
}

void save_report(const Arguments& arguments, const Json& report) {
  if (arguments.has("report")) write_file(arguments.path("report"), dump_json(report, 2) + "\n");
}

void throw_if_stopped(const Json& record, const std::string& summary) {
  if (record["stopped"].is_null()) return;
  throw_result_error(
      {{"kind", record["stopped_kind"]},
       {"message", fmt::format("{}\n\n{}", trim(record["stopped"].get<std::string>()), trim(summary))}});
}

// `written` must not be any of the files that the options name.
void check_spare(const Path& written, const Arguments& arguments, std::initializer_list<const char*> names) {
  check_writable(written);
  for (const char* name : names) {
    if (arguments.has(name) &&
        std::filesystem::weakly_canonical(arguments.path(name)) == std::filesystem::weakly_canonical(written))
      throw input_error("{} is named twice, and would be overwritten. Give each file its own name.",
                        written.string());
  }
}

void check_llm_fits(const Arguments& arguments) {
  const auto refuse = [](std::string_view option, std::string_view why) {
    throw input_error("--llm cannot go with {}: {}", option, why);
  };
  if (arguments.flag("detach")) refuse("--detach", "the model is called from this machine");
  if (arguments.has("bundle")) refuse("--bundle", "it would hold the compiler's kernel");
  if (arguments.has("dynamic")) refuse("--dynamic", "the judge tries a proposal at the example's sizes only");
  if (arguments.flag("no-library")) refuse("--no-library", "a proposal may call PyTorch");
  if (arguments.text("peak-memory") == "least")
    refuse("--peak-memory least", "a proposal is chosen by its speed alone");
  if (arguments.text("precision") == "ieee") refuse("--precision ieee", "the judge cannot see roundings");
}

ChallengeSubject subject_of_generate(const Arguments& arguments, const Path& scratch, Challenge& challenge,
                                     Json& judging) {
  const Path file = arguments.path("model");
  if (!is_definition_file(file))
    return model_subject(file, arguments.has("mode") ? arguments.text("mode") : "eval",
                         arguments.integer("seed"), scratch, challenge);
  const Definition definition = definition_from(read_handwritten_json(file), file.string());
  if (!arguments.has("max-iterations")) challenge.rounds = definition.max_iterations;
  ChallengeSubject subject = definition_subject(definition, scratch, challenge);
  if (!definition.makes_own_inputs())
    judging["test-cases"] = subject.reference.parent_path() / "test_cases.json";
  return subject;
}

Report run_generate_with_llm(const std::vector<Command>& table, const Arguments& arguments,
                             Progress& progress) {
  const Command& generate = command_named(table, "generate");
  Json plain = arguments.json();
  for (const Option& option : generate_llm_options()) {
    if (plain.erase(option.name) > 0 && option.name != "llm" && !arguments.flag("llm"))
      throw input_error("--{} is for --llm", option.name);
  }
  if (!arguments.flag("llm")) return generate.run(Arguments(plain), progress);

  check_llm_fits(arguments);
  LanguageModel model(ModelSettings::require());
  const ScratchFolder scratch;
  const Path output = arguments.path("output"), fallback = Path(output).replace_extension(".compiler.py");
  check_spare(fallback, arguments, {"model", "report", "tuning"});
  Challenge challenge = challenge_from(arguments);
  Json judging = arguments.json();
  const ChallengeSubject subject = subject_of_generate(arguments, scratch.path(), challenge, judging);

  Report report = generate.run(Arguments(plain), progress);
  if (!report.passed) return report;
  const std::string compiled = read_file(output);
  challenge.kernel = challenge.folder / "compiler.py";
  write_file(challenge.kernel, compiled);
  challenge.kernel_text = without_support_code(compiled);
  challenge.analysis = "\nThe compiler's own report:\n" + report.text;
  challenge.judge = judge_for(table, subject, Arguments(judging), progress);
  challenge.keep = [&](const std::string& source) {
    write_file(fallback, compiled);
    write_file(output, source);
    report.data["compiler_module"] = fallback;
  };
  challenge.save = [&](const Json& record) {
    report.data["llm"] = record;
    save_report(arguments, report.data);
  };
  const Json record = run_challenge(challenge, model, progress);
  const std::string summary =
      challenge_table(record) +
      (record["kept_round"].is_null()
           ? fmt::format("No proposal won, so {} is the compiler's.\n", output.string())
           : fmt::format("{} is now the proposal of round {}. The compiler's module is {}.\n",
                         output.string(), record["kept_round"].get<int64_t>(), fallback.string()));
  throw_if_stopped(record, summary);
  report.text += "\n" + summary;
  return report;
}

Report run_optimize(const std::vector<Command>& table, const Arguments& arguments, Progress& progress) {
  LanguageModel model(ModelSettings::require());
  const Path kernel = arguments.path("kernel");
  const Path output = arguments.optional_path("output").value_or(
      Path(kernel).replace_extension(".optimized" + kernel.extension().string()));
  const ScratchFolder scratch;
  Challenge challenge = challenge_from(arguments);
  const ChallengeSubject subject = kernel_subject({.kernel = kernel,
                                                   .reference = arguments.optional_path("reference"),
                                                   .test_cases = arguments.optional_path("test-cases"),
                                                   .outputs = arguments.text("outputs")},
                                                  scratch.path(), challenge);
  check_spare(output, arguments, {"kernel", "reference", "test-cases", "report"});
  if (arguments.has("report"))
    check_spare(arguments.path("report"), arguments, {"kernel", "reference", "test-cases"});

  Json report = {{"schema_version", 1}, {"kernel", kernel}, {"output", nullptr}};
  challenge.judge = judge_for(table, subject, arguments, progress);
  challenge.keep = [&](const std::string& source) {
    write_file(output, source);
    report["output"] = output;
  };
  challenge.save = [&](const Json& record) {
    report["llm"] = record;
    save_report(arguments, report);
  };
  const Json record = run_challenge(challenge, model, progress);
  if (record["start"].is_object() && record["start"]["passed"] == false)
    return {report, record["stopped"], false};
  const std::string summary =
      challenge_table(record) + (record["kept_round"].is_null()
                                     ? "No proposal won, so no kernel was written.\n"
                                     : fmt::format("Wrote {}, the proposal of round {}.\n", output.string(),
                                                   record["kept_round"].get<int64_t>()));
  throw_if_stopped(record, summary);
  return {report, summary};
}

}  // namespace

std::vector<Option> generate_llm_options() {
  std::vector<Option> options = challenge_options();
  options.insert(options.begin(),
                 {.name = "llm",
                  .kind = OptionKind::kFlag,
                  .help = "Then let a language model try to beat the compiler, before the judge"});
  return options;
}

Command generate_with_llm(const std::vector<Command>& table) {
  Command command = command_named(table, "generate");
  for (const Option& option : generate_llm_options()) command.options.push_back(option);
  command.run = std::bind_front(run_generate_with_llm, table);
  return command;
}

Command optimize_command(const std::vector<Command>& table) {
  using enum OptionKind;
  std::vector<Option> options = {
      {.name = "kernel",
       .kind = kInputPath,
       .help = "A Python file with custom_kernel or ModelNew, or a .cu file",
       .positional = true,
       .required = true},
      {.name = "output",
       .kind = kOutputPath,
       .help = "Where a faster kernel goes (default: NAME.optimized.py or .cu, beside it)",
       .value_name = "FILE",
       .short_name = 'o'},
      {.name = "report",
       .kind = kOutputPath,
       .help = "Also write the whole report",
       .value_name = "REPORT.json"},
      {.name = "reference",
       .kind = kInputPath,
       .help = "Says what is right (default: reference.py beside the kernel, or else the kernel itself)",
       .value_name = "FILE"},
      {.name = "outputs",
       .help = "Allocates the outputs of a .cu file that is its own reference",
       .value_name = "PYTHON",
       .default_value = "torch.empty_like(inputs[0])"}};
  for (const Option& option : challenge_options()) options.push_back(option);
  for (const Option& option : command_named(table, "evaluate gpumode").options) {
    if (std::ranges::count(kJudgeOptions, option.name) > 0) options.push_back(option);
  }
  return {.name = "optimize",
          .summary = "Let a language model try to beat a kernel, and keep only what is right and faster",
          .example = "fusewright optimize kernel.py --test-cases test_cases.json --goal 'Use fewer loads'",
          .options = options,
          .run = std::bind_front(run_optimize, table)};
}

}  // namespace fusewright
