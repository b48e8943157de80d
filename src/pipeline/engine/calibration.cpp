#include "pipeline/engine/calibration.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/json.h"
#include "passes/quantise.h"
#include "pipeline/engine/accuracy.h"
#include "pipeline/engine/histogram.h"
#include "runtime/engine.h"

namespace fusewright {
namespace {

constexpr const char* kChoicesInput = "int8:choices";
constexpr size_t kFramesCompared = 4;

using Int8Ranges = std::vector<std::optional<Int8Range>>;

std::string activation_output(const Int8Layer& layer) {
  return fmt::format("int8:{}", layer.activation->payload);
}

// The float model, with each layer's activation as an output and its rounding as an input.
std::unique_ptr<Engine> simulator_for(onnx::ImportedModel model, std::span<const Int8Layer> layers,
                                      const EngineTarget& target, TuningRecords& records,
                                      Progress& progress) {
  Graph& graph = model.graph;
  for (const Int8Layer& layer : layers) {
    if (std::ranges::count(model.outputs, activation_output(layer), &std::pair<std::string, int>::first) > 0)
      continue;
    const auto value = static_cast<ValueId>(layer.activation->payload);
    model.outputs.emplace_back(activation_output(layer), graph.outputs.size());
    graph.outputs.push_back({value, graph.values[value].shape});
  }
  simulate_int8_layers(graph, layers, kChoicesInput);
  BuiltEngine built = build_engine(std::move(model), target, 0, records, progress);
  return std::make_unique<Engine>(std::move(built.program), built.binaries, built.weights,
                                  target.device.gpu.value_or(0));
}

class Calibrator {
 public:
  Calibrator(Engine& simulator, std::span<const Int8Layer> layers, std::span<const Arrays> frames)
      : simulator_(simulator), layers_(layers), frames_(frames) {}

  // Gives no range for an activation that was always zero, or was not finite.
  Int8Ranges observe(const CalibrationOptions& options, Progress& progress) {
    std::map<std::string, MagnitudeHistogram> histograms;
    for (const Int8Layer& layer : layers_) histograms[activation_output(layer)];
    for (size_t frame = 0; frame < frames_.size(); ++frame) {
      progress.advance(static_cast<int64_t>(frame), std::ssize(frames_));
      Arrays outputs = run(frame, Int8Ranges(layers_.size()));
      for (auto& [name, histogram] : histograms) histogram.add(outputs.extract(name).mapped());
      std::erase_if(outputs, [](const auto& output) {
        return !is_float(output.second.dtype) || output.first.starts_with(onnx::kTapPrefix);
      });
      if (frame < kFramesCompared) exact_.push_back(std::move(outputs));
    }
    Int8Ranges ranges;
    for (const Int8Layer& layer : layers_) {
      const MagnitudeHistogram& seen = histograms[activation_output(layer)];
      const float largest = options.method == "minmax" ? seen.largest()
                            : options.method == "percentile"
                                ? seen.percentile(options.percentile)
                                : seen.least_divergent(seen.has_negatives() ? 128 : 256);
      ranges.push_back(largest > 1e-30F && seen.is_finite()
                           ? std::optional(Int8Range{largest, seen.has_negatives()})
                           : std::nullopt);
    }
    return ranges;
  }

  // Of the worst output. One whose rows changed, as a detector's may, cannot be compared and counts as 0.
  double cosine(const Int8Ranges& ranges, size_t frames = kFramesCompared) {
    std::map<std::string, Accuracy> accuracies;
    for (size_t frame = 0; frame < std::min(frames, exact_.size()); ++frame) {
      const Arrays outputs = run(frame, ranges);
      for (const auto& [name, exact] : exact_[frame]) {
        if (outputs.at(name).shape != exact.shape) return 0;
        accuracies[name].add(outputs.at(name), exact);
      }
    }
    double worst = 1;
    for (const auto& [name, accuracy] : accuracies) worst = std::min(worst, accuracy.cosine());
    return worst;
  }

  // Drops the fewest ranges that reach the cosine, the most harmful first.
  Int8Ranges pruned(const Int8Ranges& ranges, double min_cosine, Progress& progress) {
    std::vector<std::pair<double, size_t>> by_harm;
    for (size_t each = 0; each < ranges.size(); ++each) {
      progress.advance(static_cast<int64_t>(each), std::ssize(ranges));
      Int8Ranges alone(ranges.size());
      alone[each] = ranges[each];
      if (ranges[each]) by_harm.emplace_back(cosine(alone, 1), each);
    }
    std::ranges::sort(by_harm);
    const auto without_worst = [&](size_t count) {
      Int8Ranges kept = ranges;
      for (size_t each = 0; each < count; ++each) kept[by_harm[each].second].reset();
      return kept;
    };
    size_t enough = by_harm.size();
    for (size_t too_few = 0; too_few + 1 < enough;) {
      const size_t middle = std::midpoint(too_few, enough);
      (cosine(without_worst(middle)) >= min_cosine ? enough : too_few) = middle;
    }
    return without_worst(enough);
  }

 private:
  Arrays run(size_t frame, const Int8Ranges& ranges) {
    std::vector<float> choices;
    for (const std::optional<Int8Range>& range : ranges)
      choices.insert(choices.end(), {range ? range->scale() : 0, range && range->is_signed ? 1.0F : 0.0F});
    Arrays inputs = frames_[frame];
    inputs[kChoicesInput] = {
        DType::kF32,
        {std::ssize(ranges), 2},
        std::string(reinterpret_cast<const char*>(choices.data()), choices.size() * sizeof(float))};
    try {
      return simulator_.run(inputs);
    } catch (const Error& error) {
      throw Error(error.fault(), fmt::format("in calibration frame {}, {}", frame, error.what()));
    }
  }

  Engine& simulator_;
  std::span<const Int8Layer> layers_;
  std::span<const Arrays> frames_;
  std::vector<Arrays> exact_;
};

}  // namespace

Json calibrate_to_int8(onnx::ImportedModel& model, std::span<const Arrays> frames,
                       const CalibrationOptions& options, const EngineTarget& target, TuningRecords& records,
                       Progress& progress) {
  const std::vector<Int8Layer> layers = find_int8_layers(model.graph);
  Json report = {{"method", options.method},
                 {"frames", frames.size()},
                 {"int8_layers", Json::array()},
                 {"fp16_layers", Json::array()}};
  if (layers.empty()) return report;
  const std::unique_ptr<Engine> simulator = simulator_for(model, layers, target, records, progress);
  Calibrator calibrator(*simulator, layers, frames);
  progress.stage(fmt::format("Calibrating on {} frames", frames.size()));
  Int8Ranges ranges = calibrator.observe(options, progress);
  double cosine = calibrator.cosine(ranges);
  if (cosine < options.min_cosine) {
    progress.stage("Finding the layers that lose too much");
    ranges = calibrator.pruned(ranges, options.min_cosine, progress);
    cosine = calibrator.cosine(ranges);
  }
  report["cosine"] = cosine;
  for (size_t each = 0; each < layers.size(); ++each)
    report[ranges[each] ? "int8_layers" : "fp16_layers"].push_back(layers[each].name);
  quantise_layers(model.graph, layers, ranges);
  return report;
}

}  // namespace fusewright
