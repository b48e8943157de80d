#include "pipeline/definition/generate_scenarios.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "judge/evaluation_text.h"
#include "judge/failure.h"
#include "measure/host/python_host.h"
#include "measure/timer.h"
#include "pipeline/definition/bundle.h"
#include "support/partial_results.h"
#include "support/table.h"

namespace fusewright {
namespace {

// The geometric mean over the scenarios, or null unless all of them were timed beside that baseline.
Json overall_speedup(const Json& evaluation) {
  Json overall = Json::object();
  for (const char* baseline : {"eager", "compile", "faster"}) {
    double logarithms = 0;
    for (const Json& one : evaluation["cases"]) {
      const bool is_timed = one.contains("benchmark") && one["benchmark"]["speedup"][baseline].is_object();
      logarithms += is_timed ? std::log(one["benchmark"]["speedup"][baseline]["ratio"].get<double>()) : NAN;
    }
    const double mean = std::exp(logarithms / static_cast<double>(evaluation["cases"].size()));
    overall[baseline] = std::isfinite(mean) ? Json(mean) : Json();
  }
  return overall["eager"].is_null() ? Json() : overall;
}

// One run, over a scratch folder that holds the companions and a model file for each scenario.
class ScenarioStages {
 public:
  ScenarioStages(const ScenarioRun& run, Progress& progress)
      : run_(run), scenarios_(run.definition.scenarios), progress_(progress) {
    for (const auto& [name, text] : companion_files(run.definition)) write_file(folder_ / name, text);
    for (size_t each = 0; each < scenarios_.size(); ++each)
      write_file(model_file(each), reference_source(run.definition, each));
  }

  Json report_after(const std::function<void()>& stages) {
    const Stopwatch watch;
    report_ = {{"schema_version", 1},          {"passed", false},
               {"name", run_.definition.name}, {"backend", run_.definition.backend},
               {"evaluation", nullptr},        {"speedup", nullptr}};
    try {
      check_reference();
      stages();
    } catch (const Error& error) {
      throw Error(error.fault(), without_folder(error.what()));
    }
    report_["seconds"] = watch.seconds();
    return report_;
  }

  // Nothing if a scenario's module was wrong.
  std::optional<Path> generate(const ModuleGenerator& generate_one, std::string& kernel) {
    std::vector<std::string> modules;
    for (size_t each = 0; each < scenarios_.size(); ++each) {
      progress_.note(
          fmt::format("Scenario {} of {}: {}", each + 1, scenarios_.size(), scenarios_[each].name));
      const Path module = model_file(each).replace_filename("module.py");
      const Json generated = tidied(generate_one(model_file(each), module));
      report_["scenarios"].push_back({{"name", scenarios_[each].name}, {"generated", generated}});
      show_partial_result(progress_, "scenario", report_["scenarios"].back());
      if (generated["passed"] == false) return std::nullopt;
      modules.push_back(without_folder(read_file(module)));
    }
    kernel = kernel_file(run_.definition, modules);
    write_file(folder_ / "kernel.py", kernel);
    // A larger one would be too much for an event, and is still an output.
    show_partial_result(progress_, "kernel", kernel.size() < (4 << 20) ? Json(kernel) : Json());
    return folder_ / "kernel.py";
  }

  void judge(const Path& kernel) {
    Evaluation evaluation{.kernelbench = true,
                          .implementation = kernel,
                          .reference = folder_ / "reference.py",
                          .benchmark = run_.benchmark,
                          .options = run_.judging};
    if (!run_.definition.makes_own_inputs()) evaluation.test_cases = folder_ / "test_cases.json";
    DeviceQueue queue(run_.judging.device.gpu);
    const Json judged = tidied(evaluate(evaluation, queue, progress_));
    if (judged["verdict"] == verdict::kNotJudged)
      throw environment_error("{}", trim(evaluation_text(judged)));
    report_.update(
        {{"passed", judged["passed"]}, {"evaluation", judged}, {"speedup", overall_speedup(judged)}});
  }

 private:
  Path model_file(size_t scenario) const { return folder_ / std::to_string(scenario + 1) / "reference.py"; }

  // These files are gone by the time that a message is read, so it names them as the bundle does.
  std::string without_folder(std::string text) const {
    for (size_t each = 0; each < scenarios_.size(); ++each)
      text = replace_all(text, model_file(each).string(), "reference.py");
    return replace_all(text, folder_.path().string() + "/", "");
  }

  Json tidied(const Json& report) const { return Json::parse(without_folder(dump_json(report))); }

  void check_reference() {
    progress_.stage("Running the reference");
    const auto& gpu = run_.judging.device.gpu;
    const std::string device = gpu ? fmt::format("cuda:{}", gpu->ordinal) : "cpu";
    PythonHost host;
    Json& outputs = report_["outputs"] = Json::array();
    for (const Scenario& scenario : scenarios_) {
      try {
        outputs.push_back(host.call("reference_outputs.describe",
                                    {{"path", model_file(outputs.size())}, {"device", device}}));
      } catch (const Error& error) {
        if (error.fault() != Fault::kInput) throw;
        refuse("reference", fmt::format("fails on ({}): {}", scenario.name, error.what()));
      }
      check_outputs(scenario, outputs.back());
    }
    show_partial_result(progress_, "reference", outputs);
  }

  void check_outputs(const Scenario& scenario, const Json& found) const {
    const auto& declared = scenario.output_shapes;
    if (!declared.empty() && declared.size() != found.size())
      refuse("outputs", fmt::format("lists {}, but the reference returns {}", declared.size(), found.size()));
    for (size_t each = 0; each < declared.size(); ++each) {
      if (!declared[each] || found[each]["shape"] == Json(*declared[each])) continue;
      refuse(fmt::format("outputs[{}].shape", each),
             fmt::format("is {} on ({}), but the reference gives {}", dump_json(*declared[each]),
                         scenario.name, dump_json(found[each]["shape"])));
    }
  }

  [[noreturn]] void refuse(const std::string& field, const std::string& message) const {
    refuse_definition({{field, message}}, run_.origin);
  }

  const ScenarioRun& run_;
  const std::vector<Scenario>& scenarios_;
  Progress& progress_;
  ScratchFolder folder_;
  Json report_;
};

std::string step_label(const Json& step) {
  return step["name"].get<std::string>() + (step["kind"] == "pytorch_call" ? " (a PyTorch call)" : "");
}

}  // namespace

Json generate_scenarios(const ScenarioRun& run, const ModuleGenerator& generate_one, std::string& kernel,
                        Progress& progress) {
  ScenarioStages stages(run, progress);
  return stages.report_after([&] {
    if (const std::optional<Path> file = stages.generate(generate_one, kernel)) stages.judge(*file);
  });
}

Json judge_scenarios(const ScenarioRun& run, const Path& kernel, Progress& progress) {
  ScenarioStages stages(run, progress);
  return stages.report_after([&] { stages.judge(kernel); });
}

std::string scenarios_summary(const Json& report) {
  Table table;
  for (const Json& scenario : report.value("scenarios", Json::array())) {
    const Json& generated = scenario["generated"];
    table.add({scenario["name"].get<std::string>(),
               generated["passed"] == false ? "WRONG" : join(generated["steps"], ", ", step_label)});
  }
  std::string text = report.contains("scenarios") ? table.render() + "\n" : "";
  if (!report["evaluation"].is_null()) text += evaluation_text(report["evaluation"]) + "\n";
  if (report["passed"] == false) return text;
  if (report["speedup"].is_null()) return text + "Speed was not measured.\n";
  return text +
         fmt::format(
             "Overall it runs at {:.2f}x the speed of eager, and {:.2f}x that of the faster baseline.\n",
             report["speedup"]["eager"].get<double>(), report["speedup"]["faster"].get<double>());
}

}  // namespace fusewright
