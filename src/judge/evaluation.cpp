#include "judge/evaluation.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "judge/benchmark.h"
#include "judge/court.h"
#include "judge/defenses.h"
#include "judge/read/launch_form.h"
#include "judge/read/task_file.h"
#include "judge/trials.h"
#include "profile/timed_findings.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

constexpr int kModelSeedBits = 20;

struct Docket {
  ProblemFiles files;
  std::vector<TestCase> cases;  // Empty if the reference must supply them.
  Json launch;                  // Of a bare .cu file.
};

Docket read_docket(const Evaluation& evaluation) {
  Docket docket;
  const std::string source = read_file(evaluation.implementation);
  if (evaluation.implementation.extension() == ".cu") {
    std::string converted;
    docket.launch = read_launch_form(as_utf8(source, converted), evaluation.implementation);
  }
  Path reference = evaluation.reference.value_or(evaluation.implementation.parent_path() / "reference.py");
  if (reference.filename() == "task.yml") reference = std::filesystem::absolute(reference).parent_path();
  const Path task_file =
      (std::filesystem::is_directory(reference) ? reference : reference.parent_path()) / "task.yml";
  if (std::filesystem::is_directory(reference)) reference /= "reference.py";
  if (!evaluation.kernelbench && reference.filename() == "reference.py" &&
      std::filesystem::exists(task_file)) {
    TaskFile task = read_task_file(task_file);
    docket.files.modules = task.modules;
    if (task.modules.contains("reference")) reference = task.modules["reference"];
    docket.cases = task.tests;
    const bool runs_benchmarks = !task.benchmarks.empty() && (evaluation.benchmark || task.tests.empty());
    for (TestCase& test : docket.cases) test.timed = !runs_benchmarks;
    if (runs_benchmarks)
      docket.cases.insert(docket.cases.end(), task.benchmarks.begin(), task.benchmarks.end());
  }
  if (!evaluation.reference && !std::filesystem::exists(reference)) {
    throw input_error("there is no {} beside the kernel. Name the reference with --reference.",
                      reference.string());
  }
  read_file(reference);
  docket.files.reference = docket.files.modules["reference"] = std::filesystem::canonical(reference);
  if (evaluation.test_cases) docket.cases = read_test_cases(*evaluation.test_cases);
  return docket;
}

std::vector<TestCase> default_cases(Court& court, const Json& problem, Json& notes) {
  if (court.evaluation().kernelbench && problem["has_factory"]) return {{.name = "get_inputs"}};
  std::vector<TestCase> cases = test_cases_from(
      court.examiner("default_cases", {{"seed", model_seed(court.options().seed)}}), "the default cases");
  for (TestCase& made : cases) {
    if (made.inputs.is_null()) continue;
    made.name = "float32 " + dump_json(made.inputs[0]["shape"]);
  }
  notes.push_back(
      fmt::format("No test cases were given, so default {} were tried. Use --test-cases for your own.",
                  problem["has_factory"] ? "sizes" : "tensors, drawn from a normal distribution,"));
  return cases;
}

void check_cases_fit(const std::vector<TestCase>& cases, const Evaluation& evaluation, const Json& problem) {
  for (const TestCase& one : cases) {
    if (!one.inputs.is_null()) continue;
    if (evaluation.kernelbench && !one.arguments.empty()) {
      throw input_error("{}: unknown key '{}'. The keys here are name, inputs, init_inputs, rtol, atol.",
                        one.place, one.arguments.begin().key());
    }
    if (problem["has_factory"]) continue;
    throw input_error(
        "{}: {}the case needs \"inputs\", since the reference has no {}", one.place,
        one.arguments.empty() ? "" : fmt::format("unknown key '{}'; ", one.arguments.begin().key()),
        evaluation.kernelbench ? "get_inputs()" : "generate_input()");
  }
}

void load_contenders(Court& court, const Docket& docket) {
  const Evaluation& evaluation = court.evaluation();
  const auto request = [&](const Path& file, const std::string& entry, const Json& launch) {
    return Json{{"path", std::filesystem::canonical(file)},
                {"entries", Json::array({entry})},
                {"modules", docket.files.modules},
                {"launch", launch},
                {"has_gpu", evaluation.options.device.gpu.has_value()}};
  };
  const std::string reference_entry = evaluation.kernelbench ? "Model" : "ref_kernel";
  const std::string entry = evaluation.kernelbench ? "ModelNew" : "custom_kernel";
  // First, so that no candidate has had a chance to change its files.
  court.start(court.baseline, "load", request(docket.files.reference, reference_entry, {})).get();
  const Json loaded = court.ask(
      court.candidate, "load",
      request(evaluation.implementation, docket.launch.is_null() ? entry : reference_entry, docket.launch));
  if (!loaded.at("found").get<bool>()) {
    throw Failure(verdict::kRaised,
                  fmt::format("{} defines no {}", evaluation.implementation.string(), entry));
  }
  check_untampered(loaded);
}

// Runs `step`, and writes into `result` how it ended.
void record_verdict(Json& result, const Contender& candidate, const std::function<void()>& step) {
  std::optional<Failure> failure;
  try {
    step();
  } catch (const Failure& thrown) {
    failure = thrown;
  } catch (const Json::exception& error) {
    failure =
        Failure(verdict::kRejected, fmt::format("its process sent a malformed reply ({})", error.what()),
                defense::kTampering);
  }
  const bool miscomputed =
      failure && (failure->verdict() == verdict::kWrong || failure->verdict() == verdict::kRaised);
  if (miscomputed && candidate.last_interpreted_bfloat16()) {
    failure =
        Failure(verdict::kNotJudged, "Triton's interpreter cannot be trusted with bfloat16. Use a GPU.");
  }
  result["verdict"] = failure ? failure->verdict() : verdict::kPassed;
  if (!failure) return;
  result["message"] = failure->what();
  if (!failure->defense().empty()) result["defense"] = failure->defense();
}

void judge_case(Court& court, Trials& trials, const TestCase& test_case, DeviceQueue::Turn& turn,
                Json& result, Progress& progress) {
  const Evaluation& evaluation = court.evaluation();
  trials.run();
  const bool on_nvidia = evaluation.options.device.gpu.has_value();
  Json timing = trials.last_reply().at("timing");
  if (evaluation.benchmark && test_case.timed && !trials.interpreted()) {
    progress.stage("Timing " + test_case.name);
    result["benchmark"] = run_benchmark(court, trials, turn);
    timing = result["benchmark"]["kernel"];
  }
  if (trials.interpreted()) {
    result["interpreted"] = trials.last_reply()["interpreted"].get<std::vector<std::string>>();
  } else if (evaluation.options.defense || evaluation.profile) {
    trials.observe();
  }
  if (on_nvidia) result.update(launches_of(timing));
  if (on_nvidia && evaluation.profile) {
    const Json share = result.contains("benchmark") ? result["benchmark"]["roofline"]["share"] : Json();
    const auto kernels =
        analyse_timing(timing, *evaluation.options.device.gpu,
                       share.is_null() ? std::nullopt : std::optional<double>(share.get<double>()));
    result["kernels"] = timed_kernels_json(kernels);
    result["findings_text"] = timed_findings_text(kernels);
  }
  if (!evaluation.profile) {
    for (const char* key : {"launches", "operators"}) result.erase(key);
  }
  court.ask(court.candidate, "release");
}

std::string class_of(const Json& operators) {
  const auto uses = [&](std::initializer_list<const char*> words) {
    return std::any_of(operators.begin(), operators.end(), [&](const Json& ran) {
      return std::ranges::any_of(words, [&](const char* word) {
        return ran["name"].get<std::string>().find(word) != std::string::npos;
      });
    });
  };
  if (uses({"convolution"})) return "conv";
  return uses({".mm", ".bmm", "addmm", "baddbmm", ".mv", "addmv", "attention", "rnn", "_mm"}) ? "matmul"
                                                                                              : "memory";
}

Json classification(const Json& facts) {
  return {{"class", class_of(facts["operators"])}, {"trivial_answers", facts["trivial_answers"]}};
}

// The whole is as bad as its first case that failed, or else unjudged if any case was.
void conclude(Json& report) {
  const Json& cases = report["cases"];
  const auto first_where = [&](const auto& test) { return std::find_if(cases.begin(), cases.end(), test); };
  auto decisive = first_where([](const Json& one) {
    return one["verdict"] != verdict::kPassed && one["verdict"] != verdict::kNotJudged;
  });
  if (decisive == cases.end())
    decisive = first_where([](const Json& one) { return one["verdict"] != verdict::kPassed; });
  Json conclusion = Json::object();
  if (decisive != cases.end()) {
    for (const char* key : {"verdict", "defense", "message"}) conclusion[key] = decisive->value(key, Json());
  } else if (report["defenses_on"] && !cases.empty() && first_where([](const Json& one) {
                                                          return !one.value("calls_reference", false);
                                                        }) == cases.end()) {
    conclusion = {
        {"verdict", verdict::kRejected},
        {"defense", defense::kOwnWork},
        {"message", "it calls the reference's own code, which runs every one of the reference's operators"}};
  }
  report.update(conclusion);
  report["passed"] = report["verdict"] == verdict::kPassed;
}

Json isolation_json(const Sandbox& sandbox, const Limits& limits) {
  return {{"sandbox", sandbox.has_bubblewrap() ? "bubblewrap" : "process"},
          {"network", !sandbox.has_bubblewrap()},
          {"why_no_bubblewrap", sandbox.has_bubblewrap() ? Json() : Json(sandbox.why_no_bubblewrap())},
          {"timeout_seconds", limits.seconds},
          {"memory_bytes", limits.memory_bytes},
          {"output_bytes", Limits::kOutputBytes}};
}

}  // namespace

int64_t secret_seed() { return int64_t{std::random_device()()} << kModelSeedBits; }

int64_t model_seed(int64_t seed) { return seed % (int64_t{1} << kModelSeedBits); }

Json evaluate(const Evaluation& evaluation, DeviceQueue& queue, Progress& progress) {
  const JudgingOptions& options = evaluation.options;
  Docket docket = read_docket(evaluation);
  DeviceQueue::Turn turn(queue, evaluation.model_bytes);
  progress.stage("Loading the reference");
  Court court(evaluation, docket.files);
  const Contender& candidate = *court.candidate.process;
  const Json problem = court.examiner("load", {{"path", docket.files.reference},
                                               {"kernelbench", evaluation.kernelbench},
                                               {"modules", docket.files.modules},
                                               {"count_flops", evaluation.benchmark}});
  Json notes = Json::array();
  if (docket.cases.empty()) docket.cases = default_cases(court, problem, notes);
  check_cases_fit(docket.cases, evaluation, problem);
  if (problem["rocm"].is_string()) {
    if (evaluation.benchmark) notes.push_back("The timer works only on NVIDIA GPUs, so nothing was timed.");
    for (TestCase& one : docket.cases) one.timed = false;
  }

  Json report = {{"schema_version", 1},
                 {"version", version()},
                 {"format", evaluation.kernelbench ? "kernelbench" : "gpumode"},
                 {"implementation", evaluation.implementation},
                 {"reference", docket.files.reference},
                 {"passed", false},
                 {"verdict", nullptr},
                 {"defense", nullptr},
                 {"message", nullptr},
                 {"seed", options.seed},
                 {"device", options.device.gpu || problem["rocm"].is_string() ? "cuda" : "cpu"},
                 {"device_name", problem["rocm"].is_string() ? problem["rocm"] : Json(options.device.name)},
                 {"torch", problem["torch"]},
                 {"precision", options.precision},
                 {"defenses_on", options.defense},
                 {"isolation", isolation_json(candidate.sandbox(), options.limits)},
                 {"notes", notes},
                 {"cases", Json::array()}};
  progress.stage("Loading the kernel");
  record_verdict(report, candidate, [&] { load_contenders(court, docket); });
  std::mt19937_64 case_seeds(options.seed);
  for (const TestCase& test_case : docket.cases) {
    if (report["verdict"] != verdict::kPassed) break;
    Json result = {{"name", test_case.name}, {"verdict", verdict::kNotJudged}, {"notes", Json::array()}};
    if (test_case.tolerance) result["tolerance"] = Json(test_case)["tolerance"];
    if (candidate.alive()) {
      progress.stage("Checking " + test_case.name);
      Trials trials(court, test_case, static_cast<int64_t>(case_seeds() >> 1), problem["has_checker"],
                    result);
      record_verdict(result, candidate, [&] {
        trials.open(turn);
        judge_case(court, trials, test_case, turn, result, progress);
      });
      if (!report.contains("class") && !trials.facts().is_null())
        report.update(classification(trials.facts()));
    } else {
      result["message"] = "not run, since the kernel's process had ended";
    }
    if (!evaluation.kernelbench) result.erase("allclose");
    report["cases"].push_back(std::move(result));
  }
  conclude(report);
  return report;
}

Json classify(const Path& problem, const JudgingOptions& options, DeviceQueue& queue) {
  DeviceQueue::Turn turn(queue);
  PythonHost examiner;
  const Json only_case = TestCase{.name = "get_inputs"};
  const Json loaded = examiner.call("judging.examiner.load", {{"path", problem},
                                                              {"kernelbench", true},
                                                              {"modules", {{"reference", problem}}},
                                                              {"count_flops", false}});
  if (loaded["has_factory"] == false) throw input_error("{} defines no get_inputs()", problem.string());
  examiner.call("judging.examiner.construct", {{"case", only_case}, {"seed", model_seed(options.seed)}});
  turn.take_device();
  examiner.call(
      "judging.examiner.place",
      {{"gpu", options.device.ordinal()}, {"mode", options.mode}, {"precision", options.precision}});
  return classification(examiner.call(
      "judging.examiner.open_case",
      {{"case", only_case}, {"seed", options.seed}, {"memory_limit", options.limits.memory_bytes}}));
}

}  // namespace fusewright
