#include "pipeline/suite.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <map>

#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "base/version.h"
#include "judge/suite/problem_list.h"
#include "judge/suite/summary.h"
#include "tune/records.h"

namespace fusewright {
namespace {

constexpr int kResultFormat = 1;

// A result: {"format_version", "id", "device_name", "conditions", "seconds", "evaluation"}.
using Results = std::map<std::string, Json, decltype(&in_natural_order)>;

// A file that cannot be read as a result is only a problem still to be done.
Results earlier_results(const Suite& suite) {
  Results results(in_natural_order);
  std::error_code none;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(suite.output / "results", none)) {
    if (entry.path().extension() != ".json") continue;
    Json result;
    try {
      result = parse_json(read_file(entry.path()), entry.path().string());
      if (result.at("format_version") <= kResultFormat) suite_entry(result.at("id"), result.at("evaluation"));
    } catch (const std::exception&) {
      continue;
    }
    if (result["format_version"] > kResultFormat) {
      throw input_error("{} was written by a newer Fusewright. Upgrade to resume it.", entry.path().string());
    }
    const std::string card = result.value("device_name", ""), here = suite.options.device.name;
    if (card != here) {
      throw input_error(
          "{} was measured on {}, but this is {}. Resume on the same model, or use another --output.",
          entry.path().string(), card, here);
    }
    results[result["id"]] = result;
  }
  return results;
}

// What the summary needs of `generate`'s report.
Json facts_of_module(const Json& report) {
  Json facts = {{"kernels", Json::array()}, {"library_calls", 0}, {"collapsed", false}};
  for (const Json& step : report["steps"]) {
    for (const Json& name : step.value("launches", Json::array())) facts["kernels"].push_back(name);
    if (step["kind"] == "pytorch_call") facts["library_calls"] = facts["library_calls"].get<int>() + 1;
  }
  for (const Json& rewrite : report["rewrites"]) {
    if (rewrite.value("collapses", false)) facts["collapsed"] = true;
  }
  return facts;
}

bool mentions_memory(std::string_view text) {
  return std::ranges::any_of(std::array{"out of memory", "OutOfMemory", "memory ran out", "ALLOC_FAILED"},
                             [&](const char* words) { return text.find(words) != std::string_view::npos; });
}

bool may_have_lacked_memory(const Json& report) {
  const auto lacks_float64 = [](const Json& one) { return one.value("basis", "") == "eager alone"; };
  return mentions_memory(dump_json(report)) ||
         std::any_of(report["cases"].begin(), report["cases"].end(), lacks_float64);
}

class SuiteRun {
 public:
  explicit SuiteRun(const Suite& suite) : suite_(suite), queue_(suite.options.device.gpu) {}

  // What must be unchanged for an earlier result to stand.
  Json conditions_of(const SuiteProblem& problem) const {
    const auto solution = suite_.solutions ? find_solution(problem, *suite_.solutions) : std::nullopt;
    Json conditions = {{"problem", checksum(read_file(problem.file))},
                       {"solution", solution           ? checksum(read_file(*solution))
                                    : suite_.solutions ? "missing"
                                                       : "generated"},
                       {"mode", suite_.options.mode},
                       {"defense", suite_.options.defense}};
    // Defaults are left out, so that results from before an option existed still stand.
    const GenerateOptions& generating = suite_.generating;
    if (!suite_.solutions && generating.backend == "triton") conditions["backend"] = generating.backend;
    if (generating.precision != "match") conditions["precision"] = generating.precision;
    if (!generating.may_call_library) conditions["library"] = false;
    if (generating.peak_memory != "eager") conditions["peak_memory"] = generating.peak_memory;
    if (suite_.options.times_cudnn_benchmark) conditions["cudnn_benchmark"] = true;
    return conditions;
  }

  Json result_for(const SuiteProblem& problem) {
    const Stopwatch watch;
    Json result = {{"format_version", kResultFormat},
                   {"id", problem.id()},
                   {"device_name", suite_.options.device.name},
                   {"conditions", conditions_of(problem)}};
    try {
      result["evaluation"] = judge(problem);
    } catch (const Error& error) {
      result["evaluation"] = {{"verdict", verdict::kNotJudged}, {"message", error.what()}};
    }
    result["seconds"] = watch.seconds();
    write_file(suite_.output / "results" / (problem.id() + ".json"), dump_json(result, 1) + "\n");
    return result;
  }

 private:
  Json judge(const SuiteProblem& problem) {
    Evaluation evaluation{
        .kernelbench = true, .reference = problem.file, .benchmark = true, .options = suite_.options};
    const Path module = suite_.output / "modules" / (problem.id() + ".py");
    Json generated;
    const std::optional<std::string> why_none =
        suite_.solutions ? std::nullopt : make_module(problem, module, generated);
    const auto solution = suite_.solutions ? find_solution(problem, *suite_.solutions)
                          : why_none       ? std::nullopt
                                           : std::optional(module);
    Json report = {{"verdict", suite_.solutions ? "missing" : "not_generated"},
                   {"message", why_none.value_or("there is no solution for it")}};
    evaluation.implementation = solution.value_or("");
    try {
      if (solution) report = evaluate_in_company(evaluation, generated);
    } catch (const Error& error) {
      if (error.fault() == Fault::kInput) throw;
      report = {{"verdict", verdict::kNotJudged}, {"message", error.what()}};
    }
    if (!generated.is_null()) report["generated"] = facts_of_module(generated);
    // A failure must still be counted in its class.
    if (!report.contains("class")) report.update(classify(problem.file, suite_.options, queue_));
    return report;
  }

  // The need for memory is only a guess, so whatever a lack of it can cause is looked at again, alone.
  Json evaluate_in_company(Evaluation evaluation, const Json& generated) {
    Progress quiet;
    if (generated.is_null() || !suite_.options.device.gpu) return evaluate(evaluation, queue_, quiet);
    evaluation.model_bytes = generated["memory"]["model_bytes"];
    try {
      if (Json report = evaluate(evaluation, queue_, quiet); !may_have_lacked_memory(report)) return report;
    } catch (const Error& error) {
      if (!mentions_memory(error.what())) throw;
    }
    evaluation.model_bytes.reset();
    return evaluate(evaluation, queue_, quiet);
  }

  // Nothing, or why there is no module.
  std::optional<std::string> make_module(const SuiteProblem& problem, const Path& module, Json& report) {
    GenerateOptions options = suite_.generating;
    options.model = problem.file;
    options.output = module;
    options.report = Path(module).replace_extension(".json");
    if (suite_.options.device.gpu) options.gpu = suite_.options.device.gpu->ordinal;
    options.checks_the_module = options.times_the_module = false;
    options.trace.mode = suite_.options.mode;
    options.trace.seed = model_seed(suite_.options.seed);
    DeviceQueue::Turn turn(queue_);
    options.with_device = [&](const std::function<void()>& work) {
      turn.take_device();
      work();
      turn.prepare();
    };
    try {
      Progress quiet;
      report = generate(options, quiet);
      return std::nullopt;
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  const Suite& suite_;
  DeviceQueue queue_;
};

// Some folders wait mostly for the GPU and others for compilers, so each is spread evenly over the run.
void interleave_folders(std::vector<SuiteProblem>& problems) {
  std::map<std::string, double> sizes, places;
  for (const SuiteProblem& problem : problems) places[problem.id()] = sizes[problem.level]++;
  std::ranges::stable_sort(
      problems, {}, [&](const SuiteProblem& problem) { return places[problem.id()] / sizes[problem.level]; });
}

Json write_report(const Suite& suite, const Results& results, size_t judged_now, double seconds) {
  Json entries = Json::array();
  for (const auto& [id, result] : results) entries.push_back(suite_entry(id, result["evaluation"]));
  Json report = {{"schema_version", 1},
                 {"version", version()},
                 {"device_name", suite.options.device.name},
                 {"mode", suite.options.mode},
                 {"precision", suite.options.precision},
                 {"judged_now", judged_now},
                 {"seconds", seconds}};
  report.update(summarise_suite(entries));
  report["problems"] = entries;
  write_file(suite.output / "suite.json", dump_json(report, 1) + "\n");
  write_file(suite.output / "suite.txt", suite_table(report));
  write_file(suite.output / "fast_p.svg", suite_plot_svg(report));
  return report;
}

}  // namespace

Json run_suite(const Suite& suite, Progress& progress) {
  const Stopwatch watch;
  std::vector<SuiteProblem> problems = find_problems(suite.places);
  if (suite.solutions && !std::filesystem::is_directory(*suite.solutions)) {
    throw input_error("--solutions: {} is not a folder", suite.solutions->string());
  }
  check_writable(suite.output / "suite.json");
  if (!suite.solutions)
    TuningRecords{suite.generating.tuning_file};  // Refuses a bad file once, not for each problem.
  SuiteRun run(suite);
  Results results = suite.resume ? earlier_results(suite) : Results(in_natural_order);
  std::erase_if(problems, [&](const SuiteProblem& problem) {
    const auto earlier = results.find(problem.id());
    return earlier != results.end() && earlier->second["conditions"] == run.conditions_of(problem) &&
           earlier->second["evaluation"]["verdict"] != verdict::kNotJudged;
  });
  interleave_folders(problems);

  progress.stage(fmt::format("Judging {} problems", problems.size()));
  std::mutex mutex;
  std::atomic<size_t> next = 0;
  int64_t done = 0;
  const auto work = [&] {
    for (size_t index = next++; index < problems.size(); index = next++) {
      const Json result = run.result_for(problems[index]);
      const std::lock_guard lock(mutex);
      results[result["id"]] = result;
      progress.note(
          fmt::format("{}: {}", problems[index].id(), result["evaluation"]["verdict"].get<std::string>()));
      progress.advance(++done, std::ssize(problems));
    }
  };
  std::vector<std::future<void>> lanes(std::min<size_t>(suite.jobs, problems.size()));
  for (auto& lane : lanes) lane = std::async(std::launch::async, work);
  for (auto& lane : lanes) lane.get();
  return write_report(suite, results, problems.size(), watch.seconds());
}

}  // namespace fusewright
