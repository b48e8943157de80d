// bin/fusewright_inference_demo of every engine. `compile` runs it too, to capture what `verify` shows.

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <numeric>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "import/npz/npz.h"
#include "measure/latency.h"
#include "measure/timer.h"
#include "package/engine_archive.h"
#include "runtime/engine.h"
#include "support/table.h"

namespace fusewright {
namespace {

constexpr const char* kUsage = R"(Runs the Fusewright engine in the folder above this program.

  --input FILE.npz    The inputs, by name (default: the sample that it was compiled with)
  --output FILE.npz   Write the outputs
  --benchmark         Time whole runs, with the inputs already on the device
  --profile-layers    Time each kernel
  --runs N            How many runs to time (default: 3 to 200, for about a second)
  --engine FOLDER     Run another unpacked engine
  --gpu-id N          Which GPU to use
  --json              Print the report as JSON
)";

using DemoOptions = std::map<std::string, std::string>;

DemoOptions parse_options(std::span<char*> words) {
  DemoOptions options;
  for (size_t next = 0; next < words.size(); ++next) {
    const std::string word = words[next];
    const std::string name = word.substr(0, word.find('='));
    if (word == "--benchmark" || word == "--profile-layers" || word == "--json" || word == "--help") {
      options[word];
    } else if (std::ranges::count(split("--input --output --runs --engine --gpu-id", ' '), name) == 0) {
      throw input_error("there is no option {}. See --help.", word);
    } else if (name == word && next + 1 == words.size()) {
      throw input_error("{} needs a value", name);
    } else {
      options[name] = name != word ? word.substr(name.size() + 1) : words[++next];
    }
  }
  return options;
}

int number_option(const DemoOptions& options, const std::string& name, int least) {
  if (!options.contains(name)) return least;
  const std::string& text = options.at(name);
  int number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc() || end != text.data() + text.size() || number < least)
    throw input_error("{} needs a whole number of at least {}", name, least);
  return number;
}

Json profile_layers(Engine& engine, const TimingEffort& effort) {
  const EngineProgram& program = engine.program();
  std::vector<double> seconds;
  const size_t runs = CpuTimer().time([&] { engine.run(&seconds); }, effort).samples_us.size();
  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  Json layers = Json::array();
  for (size_t step = 0; step < program.layers.size(); ++step) {
    double own = 0;
    for (size_t run = 0; run < runs; ++run) own += seconds[run * program.layers.size() + step];
    layers.push_back({{"layer", program.layers[step]},
                      {"kernel", program.plan.kernels[program.plan.run[step].kernel].name},
                      {"mean_ms", 1e3 * own / static_cast<double>(runs)},
                      {"share", own / total}});
  }
  return layers;
}

std::string report_text(const Json& report) {
  Table table;
  for (const Json& output : report["outputs"])
    table.add({output["name"], output["dtype"], dump_json(output["shape"])});
  std::string text = table.render();
  if (report.contains("benchmark")) {
    text += "\n";
    for (const auto& [name, value] : report["benchmark"].items())
      text += fmt::format("{} {:.4g}{}", name, value.get<double>(), name == "max_ms" ? "\n" : "  ");
  }
  if (!report.contains("layers")) return text;
  table = {};
  for (const Json& layer : report["layers"]) {
    table.add({fmt::format("{:.1f}%", 100 * layer["share"].get<double>()),
               fmt::format("{:.4f} ms", layer["mean_ms"].get<double>()), layer["kernel"], layer["layer"]});
  }
  return text + "\n" + table.render();
}

std::string run_demo(const DemoOptions& options) {
  if (options.contains("--help")) return kUsage;
  // The run that gives the outputs is the warm-up.
  TimingEffort effort{.warm_up_runs = 0, .min_runs = 3, .max_runs = 200, .seconds = 1};
  if (options.contains("--runs")) effort.min_runs = effort.max_runs = number_option(options, "--runs", 1);
  const Path folder = options.contains("--engine")
                          ? Path(options.at("--engine"))
                          : std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  if (options.contains("--output")) check_writable(options.at("--output"));
  const Stopwatch loading;
  const std::unique_ptr<Engine> engine = Engine::open(folder, number_option(options, "--gpu-id", 0));
  Json report = {{"schema_version", 1}, {"load_seconds", loading.seconds()}, {"outputs", Json::array()}};

  std::vector<std::string> names;
  for (const Engine::Tensor& input : engine->inputs()) names.push_back(*input.name);
  const Path input = options.contains("--input") ? Path(options.at("--input")) : folder / kSampleInputsFile;
  const bool is_missing = !options.contains("--input") && !std::filesystem::exists(input);
  if (is_missing && !names.empty()) throw input_error("this engine holds no sample. Give --input FILE.npz.");
  std::vector<Arrays> frames = split_frames(is_missing ? Arrays() : read_arrays(input));
  // The first frame goes last, so that it is the one that is timed.
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame)
    *frame = engine->run(with_names(std::move(*frame), names));
  for (const Engine::Tensor& output : engine->outputs()) {
    report["outputs"].push_back(
        {{"name", *output.name}, {"dtype", name_of(output.dtype)}, {"shape", frames[0][*output.name].shape}});
  }
  if (options.contains("--output"))
    write_file(options.at("--output"), npz_bytes(join_frames(std::move(frames))));
  if (engine->program().plan.is_for_gpu()) engine->run();  // The second run records the launches.
  if (options.contains("--benchmark"))
    report["benchmark"] = latency_summary(CpuTimer().time([&] { engine->run(); }, effort).samples_us);
  if (options.contains("--profile-layers")) report["layers"] = profile_layers(*engine, effort);
  return options.contains("--json") ? dump_json(report, 2) + "\n" : report_text(report);
}

}  // namespace
}  // namespace fusewright

int main(int argc, char** argv) {
  using namespace fusewright;
  try {
    std::fputs(run_demo(parse_options({argv + 1, argv + argc})).c_str(), stdout);
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "error: %s\n", failure.what());
    const auto* error = dynamic_cast<const Error*>(&failure);
    return error != nullptr && error->fault() == Fault::kInput ? 2 : 3;
  }
}
